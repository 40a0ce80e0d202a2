//! Parses a Terragrunt file, in HCL or JSON, into a syntax tree.

use serde_json::Value;

use crate::native::ast::{Block, Body, Expression, Kind};
use crate::{json, native, syntax};

/// Returns `None` if the file does not parse.
pub fn parse_unit(name: &str, text: &str) -> Option<Body> {
    match name.ends_with(".json") {
        true => body(&json::unit(text).ok()?.body),
        false => native::parse_tree(text).ok(),
    }
}

fn body(json: &syntax::Body) -> Option<Body> {
    let mut body = attributes(json.attributes.iter().map(|(name, it)| (name, &it.value)))?;
    for written in &json.blocks {
        let block = |labels, body| Block { kind: written.kind.clone(), labels, body, offset: 0 };
        // An `include` block's label is optional. If it has one, all its members are objects.
        let members = &written.body.attributes;
        if written.kind == "include" && members.values().all(|it| it.value.is_object()) {
            for (label, include) in members {
                let inner = attributes(include.value.as_object()?)?;
                body.blocks.push(block(vec![label.clone()], inner));
            }
        } else {
            body.blocks.push(block(written.labels.clone(), self::body(&written.body)?));
        }
    }
    Some(body)
}

fn attributes<'a>(members: impl IntoIterator<Item = (&'a String, &'a Value)>) -> Option<Body> {
    let attribute = |(name, value): (&String, &Value)| Some((name.clone(), expression(value)?));
    let attributes = members.into_iter().map(attribute).collect::<Option<_>>()?;
    Some(Body { attributes, blocks: Vec::new() })
}

fn expression(value: &Value) -> Option<Expression> {
    let kind = match value {
        Value::String(text) => match native::parse_template(text)?.kind {
            // In JSON, an expression can only be written as `"${...}"`, so unwrap it.
            Kind::Template(mut pieces) if pieces.len() == 1 => pieces.pop()?.kind,
            other => other,
        },
        Value::Array(items) => Kind::Tuple(items.iter().map(expression).collect::<Option<_>>()?),
        Value::Object(fields) => {
            let field = |(key, value): (&String, &Value)| {
                Some((Kind::Literal(key.as_str().into()).into(), expression(value)?))
            };
            Kind::Object(fields.iter().map(field).collect::<Option<_>>()?)
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => Kind::Literal(value.clone()),
    };
    Some(kind.into())
}
