//! The tags that `coder_workspace_tags` gives a build.

use std::collections::BTreeSet;

use serde_json::Value;
use tfleet_types::{Blueprint, Problem, Tags, Values};

use crate::value::typed;
use crate::{Result, Scope, quoted};

/// The variables and parameters that expressions see in a build with `values`. Sensitive variables
/// are left out.
pub fn scope_of(blueprint: &Blueprint, values: &Values) -> Scope {
    let mut scope = Scope::default();
    for variable in blueprint.variables.iter().filter(|variable| !variable.sensitive) {
        scope.variables.insert(variable.name.clone(), variable.value.clone());
    }
    for parameter in &blueprint.parameters {
        let (name, value) = (parameter.name.clone(), values.get(&parameter.name));
        if let Some(block) = parameter.address.strip_prefix("data.coder_parameter.") {
            scope.parameters.insert(block.to_owned(), value.cloned().unwrap_or_default());
        } else if parameter.is_variable() {
            let value = value
                .filter(|text| !parameter.is_unset(text))
                .and_then(|text| typed(parameter, text).ok());
            scope.variables.insert(name, value.unwrap_or_default());
        }
    }
    scope
}

/// Evaluates each map in `sources`, and adds its non-empty values to `tags`, overriding them.
pub fn add_tags(tags: &mut Tags, sources: &[String], scope: &Scope) -> Result<()> {
    let refuse = |cause: String| {
        Problem::invalid(format!("the template's `coder_workspace_tags` cannot be worked out: {cause}")).hint(
            "`tags` must be a map, made from parameters, variables that are not sensitive, and pure functions",
        )
    };
    let mut seen = BTreeSet::new();
    for source in sources {
        let Value::Object(members) =
            scope.evaluate(source).map_err(|cause| refuse(cause.to_string()))?
        else {
            return Err(refuse("`tags` is not a map".into()));
        };
        for (key, value) in members {
            let value = match value {
                _ if !seen.insert(key.clone()) => {
                    return Err(refuse(format!("{} is set twice", quoted(&key))));
                }
                Value::String(text) => text,
                Value::Number(_) | Value::Bool(_) => value.to_string(),
                _ => {
                    return Err(refuse(format!(
                        "{} is not a string, number or bool",
                        quoted(&key)
                    )));
                }
            };
            tags.extend((!value.is_empty()).then_some((key, value)));
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tags(sources: &[&str]) -> std::result::Result<String, String> {
        let scope = Scope { parameters: [("zone".into(), "eu".into())].into(), ..Scope::default() };
        let mut tags = Tags::from([("zone".into(), "any".into()), ("os".into(), "linux".into())]);
        let sources: Vec<_> = sources.iter().map(|&source| source.to_owned()).collect();
        add_tags(&mut tags, &sources, &scope).map_err(|problem| problem.message)?;
        Ok(tfleet_types::describe_tags(&tags))
    }

    #[test]
    fn tags_that_are_not_empty_overrule_the_versions() {
        let source = "{\n zone = data.coder_parameter.zone.value\n \"os\" = \"\"\n gpu = 1 < 2\n}";
        assert_eq!(tags(&[source]), Ok("gpu=true, os=linux, zone=eu".into()));
        assert!(tags(&["{ a = 1 }", "{ a = 1 }"]).unwrap_err().contains("`a` is set twice"));
        assert!(tags(&["{ a = [] }"]).unwrap_err().contains("not a string"));
        assert!(tags(&["{ a = local.zone }"]).unwrap_err().contains("local"));
    }
}
