//! Parses and validates one parameter's value.

use regex_lite::Regex;
use serde_json::Value;
use tfleet_types::{Parameter, Problem, Validation, limits, shorten};

use crate::functions::pattern;
use crate::{Result, Scope, quoted};

pub(crate) fn refuse(parameter: &Parameter, value: &str, cause: &str) -> Problem {
    let (name, value) = (quoted(&parameter.name), shorten(value, 100));
    Problem::invalid(format!("parameter {name} cannot be {value:?}: {}", shorten(cause, 1000)))
}

fn is_list_of_strings(parameter: &Parameter) -> bool {
    matches!(parameter.kind.as_str(), "list(string)" | "set(string)")
}

/// Parses `text` as the parameter's type. The error says what was expected.
pub(crate) fn typed(parameter: &Parameter, text: &str) -> std::result::Result<Value, &'static str> {
    if parameter.is_text() {
        return Ok(text.into());
    }
    let json = serde_json::from_str::<Value>(text).ok();
    match (parameter.kind.split('(').next().unwrap_or_default(), json) {
        ("number", json) => json.filter(Value::is_number).ok_or("it must be a number"),
        ("bool", json) => json.filter(Value::is_boolean).ok_or("it must be true or false"),
        (_, Some(Value::Array(items))) if is_list_of_strings(parameter) => items
            .iter()
            .all(Value::is_string)
            .then(|| items.into())
            .ok_or("each item must be a string"),
        _ if is_list_of_strings(parameter) && !text.trim_start().starts_with('[') => {
            Ok(text.split(',').map(str::trim).filter(|item| !item.is_empty()).collect())
        }
        ("list" | "set" | "tuple", json) => {
            json.filter(Value::is_array).ok_or("it must be a list in JSON")
        }
        ("map" | "object", json) => {
            json.filter(Value::is_object).ok_or("it must be an object in JSON")
        }
        (_, json) => json.ok_or("it must be written in JSON"),
    }
}

/// Converts `text` to its canonical form, so that equal values compare equal.
pub fn normalize_value(parameter: &Parameter, text: &str) -> Result<String> {
    limits::check("a parameter's value", text.len() as u64, limits::PARAMETER_VALUES_BYTES)?;
    if text.contains('\0') {
        return Err(refuse(parameter, text, "it holds a NUL"));
    }
    Ok(match typed(parameter, text).map_err(|cause| refuse(parameter, text, cause))? {
        Value::String(text) if parameter.is_text() => text,
        // `2.0` and `2e0` are `2`.
        Value::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        other => other.to_string(),
    })
}

/// Checks a value that [`normalize_value`] gave. `scope` has the other variables, if they are known.
pub fn check_value(parameter: &Parameter, text: &str, scope: &Scope) -> Result<()> {
    let value = typed(parameter, text).map_err(|cause| refuse(parameter, text, cause))?;
    let fault = outside_options(parameter, text, &value)
        .or_else(|| outside_bounds(parameter, text, &value))
        .or_else(|| against_conditions(parameter, value, scope));
    fault.map_or(Ok(()), |cause| Err(refuse(parameter, text, &cause)))
}

fn outside_options(parameter: &Parameter, text: &str, value: &Value) -> Option<String> {
    let options = || parameter.options.iter().map(|option| option.value.as_str());
    let is_whole_option =
        options().any(|it| normalize_value(parameter, it).is_ok_and(|it| it == text));
    let is_item = |item: &Value| {
        options()
            .any(|option| *item == option || option.parse::<Value>().is_ok_and(|it| it == *item))
    };
    let is_selection = value.as_array().is_some_and(|items| items.iter().all(is_item));
    let is_allowed = parameter.options.is_empty() || is_whole_option || is_selection;
    (!is_allowed).then(|| format!("the options are {}", options().collect::<Vec<_>>().join(", ")))
}

fn outside_bounds(parameter: &Parameter, text: &str, value: &Value) -> Option<String> {
    let Validation { regex, error, min, max, .. } = &parameter.validation;
    // Coder's provider checks a `coder_parameter`'s regex itself, so check it here only where we
    // match Go's behaviour. A variable's regex is checked nowhere else.
    let pattern =
        if parameter.is_variable() { Regex::new(regex).ok() } else { pattern(regex, text).ok() };
    let usual = match (value.as_f64(), *min, *max) {
        (Some(number), Some(min), _) if number < min as f64 => format!("the least is {min}"),
        (Some(number), _, Some(max)) if number > max as f64 => format!("the most is {max}"),
        _ if pattern.is_some_and(|it| !it.is_match(text)) => {
            format!("it must match {regex}")
        }
        _ => return None,
    };
    let bound = |bound: &Option<i64>| bound.map(|it| it.to_string()).unwrap_or_default();
    let own =
        error.replace("{min}", &bound(min)).replace("{max}", &bound(max)).replace("{value}", text);
    Some(if own.is_empty() { usual } else { own })
}

fn against_conditions(parameter: &Parameter, value: Value, scope: &Scope) -> Option<String> {
    // For other types, the engine first converts elements, fills in defaults or drops duplicates.
    if !matches!(parameter.kind.as_str(), "string" | "number" | "bool" | "list(string)") {
        return None;
    }
    let mut scope = scope.clone();
    scope.variables.insert(parameter.name.clone(), value);
    let mut conditions = parameter.validation.conditions.iter();
    let broken = conditions.find(|it| scope.evaluate(&it.condition) == Ok(false.into()))?;
    // A message that cannot be evaluated as a string literal is shown as its source text.
    let message =
        Some(&broken.error).filter(|it| it.starts_with('"')).and_then(|it| scope.evaluate(it).ok());
    Some(message.as_ref().and_then(Value::as_str).unwrap_or(&broken.error).to_owned())
}
