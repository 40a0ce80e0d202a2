//! `rego.metadata.rule` and `rego.metadata.chain`, whose values are known once a module is parsed.

use regorus::unstable::Module;
use serde_json::{Value, json};
use tfleet_types::{Problem, Result};

use crate::program::{explain, head_of};

/// The YAML of the `# METADATA` comment above `line`.
fn annotations(module: &Module, line: u32, scope: &str) -> Result<Option<Value>> {
    let source = &module.package.span.source;
    let mut above: Vec<_> =
        source.contents().lines().take(line as usize - 1).map(str::trim_start).collect();
    while above.pop_if(|line| line.is_empty()).is_some() {}
    let comments =
        &above[above.iter().rposition(|line| !line.starts_with('#')).map_or(0, |code| code + 1)..];
    let Some(start) = comments.iter().rposition(|line| line[1..].trim() == "METADATA") else {
        return Ok(None);
    };

    let yaml: Vec<_> = comments[start + 1..].iter().map(|line| &line[1..]).collect();
    let parsed = regorus::Value::from_yaml_str(&yaml.join("\n"))
        .and_then(|it| Ok(serde_json::to_value(it)?));
    let refuse = |cause: Problem| {
        Problem::invalid(format!("{}:{line}: its METADATA is not valid: {cause}", source.file()))
    };
    let Value::Object(mut all) = parsed.map_err(explain).map_err(refuse)? else { return Ok(None) };
    all.entry("scope").or_insert(scope.into());
    Ok(Some(all.into()))
}

/// The value of a call on `line`, as Rego, if `function` is one of the two.
pub(crate) fn value_of(function: &str, module: &Module, line: u32) -> Result<Option<String>> {
    let Some(kind @ ("rule" | "chain")) = function.strip_prefix("rego.metadata.") else {
        return Ok(None);
    };
    let mut heads = module.policy.iter().map(|rule| head_of(rule).0.span());
    let Some(head) = heads.rfind(|head| head.line <= line) else { return Ok(None) };
    let of_rule = annotations(module, head.line, "rule")?;
    if kind == "rule" {
        return Ok(Some(of_rule.unwrap_or(json!({})).to_string()));
    }

    let package: Vec<_> = module.package.refr.span().text().split('.').collect();
    let path: Vec<_> = package.iter().copied().chain(head.text().split('[').take(1)).collect();
    let mut chain =
        vec![of_rule.map_or(json!({"path": path}), |it| json!({"path": path, "annotations": it}))];
    let of_package = annotations(module, module.package.span.line, "package")?;
    chain.extend(of_package.map(|it| json!({"path": package, "annotations": it})));
    Ok(Some(Value::from(chain).to_string()))
}
