//! The engine's pure functions that conditions and tags most use.

use hcl::Value;
use hcl::eval::{Context, FuncArgs, FuncDef, ParamType};
use regex_lite::Regex;

/// The only error that the engine is known to raise too, so that `can` and `try` may catch it.
pub(crate) const FAILS: &str = "the function fails on its argument";

/// The function that each arithmetic operator is rewritten to.
pub(crate) const CALCULATE: &str = "tfleet_calculate";

type Answer = Result<Value, String>;

fn unsupported<T>() -> Result<T, String> {
    Err("tfleet cannot work it out for these arguments".into())
}

fn text(value: &Value) -> Result<String, String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        _ => unsupported(),
    }
}

fn texts<const N: usize>(args: &FuncArgs) -> Result<[String; N], String> {
    args.iter().map(text).collect::<Result<Vec<_>, _>>()?.try_into().or_else(|_| unsupported())
}

fn number(value: &Value) -> Result<f64, String> {
    value.as_f64().map_or_else(unsupported, Ok)
}

fn whole(number: f64) -> Answer {
    if number.abs() < 2f64.powi(53) { Ok((number as i64).into()) } else { unsupported() }
}

/// Compiles a regex in Go's syntax, except for Unicode classes and Unicode case folding.
pub(crate) fn pattern(source: &str, subject: &str) -> Result<Regex, String> {
    if source.contains("(?") && !subject.is_ascii() {
        return unsupported();
    }
    Regex::new(source).or_else(|_| unsupported())
}

fn regex(args: FuncArgs) -> Answer {
    let [source, subject] = texts(&args)?;
    let pattern = pattern(&source, &subject)?;
    let found = pattern.captures(&subject).ok_or(FAILS)?;
    let group =
        |group: Option<regex_lite::Match<'_>>| group.map_or(Value::Null, |it| it.as_str().into());
    Ok(match pattern.capture_names().flatten().next() {
        Some(_) => return unsupported(),
        None if found.len() == 1 => group(found.get(0)),
        None => found.iter().skip(1).map(group).collect(),
    })
}

fn regex_all(args: FuncArgs) -> Answer {
    let [source, subject] = texts(&args)?;
    let pattern = pattern(&source, &subject)?;
    if pattern.captures_len() > 1 {
        return unsupported();
    }
    Ok(pattern.find_iter(&subject).map(|found| found.as_str()).collect())
}

fn length(args: FuncArgs) -> Answer {
    Ok(match &args[..] {
        // The engine counts grapheme clusters.
        [Value::String(text)] if text.is_ascii() && !text.contains('\r') => text.len(),
        [Value::Array(items)] => items.len(),
        [Value::Object(members)] => members.len(),
        _ => return unsupported(),
    }
    .into())
}

fn to_number(args: FuncArgs) -> Answer {
    let [written] = texts(&args)?;
    match serde_json::from_str::<Value>(&written) {
        Ok(number @ Value::Number(_)) => Ok(number),
        _ if written.parse::<f64>().is_err() && !written.contains(['p', 'P']) => Err(FAILS.into()),
        _ => unsupported(),
    }
}

/// The engine's numbers are more precise than `f64`, so only results exact in both are supported.
fn calculate(args: FuncArgs) -> Answer {
    let [Value::String(sign), left, right] = &args[..] else { return unsupported() };
    let exact = |number: f64| number.abs() < 2f64.powi(40) && (number * 1024.0).fract() == 0.0;
    let (left, right) = (number(left)?, number(right)?);
    let result = match sign.as_str() {
        "+" => left + right,
        "-" => left - right,
        "*" => left * right,
        "/" => left / right,
        _ => left % right,
    };
    if [left, right, result].into_iter().all(exact) { Ok(result.into()) } else { unsupported() }
}

fn flags(args: &FuncArgs) -> Result<Vec<bool>, String> {
    let [Value::Array(items)] = &args[..] else { return unsupported() };
    items.iter().map(|item| item.as_bool().map_or_else(unsupported, Ok)).collect()
}

fn one_number(args: &FuncArgs) -> Result<f64, String> {
    if let [only] = &args[..] { number(only) } else { unsupported() }
}

const FUNCTIONS: [(&str, hcl::eval::Func); 25] = [
    (CALCULATE, calculate),
    ("alltrue", |args| Ok(flags(&args)?.into_iter().all(|flag| flag).into())),
    ("anytrue", |args| Ok(flags(&args)?.contains(&true).into())),
    ("ceil", |args| whole(one_number(&args)?.ceil())),
    ("coalesce", |args| {
        let is_set = |value: &&Value| !value.is_null() && value.as_str() != Some("");
        args.iter().find(is_set).cloned().ok_or_else(|| FAILS.into())
    }),
    ("contains", |args| match &args[..] {
        [Value::Array(items), wanted] => Ok(items.contains(wanted).into()),
        _ => unsupported(),
    }),
    ("endswith", |args| texts(&args).map(|[text, end]| text.ends_with(&end).into())),
    ("floor", |args| whole(one_number(&args)?.floor())),
    ("format", |args| {
        let mut all = args.iter().map(text).collect::<Result<Vec<_>, _>>()?.into_iter();
        let form = all.next().unwrap_or_default().replace("%v", "%s");
        let pieces: Vec<_> = form.split("%s").collect();
        if pieces.len() != all.len() + 1 || pieces.iter().any(|piece| piece.contains('%')) {
            return unsupported();
        }
        Ok(pieces
            .iter()
            .map(|&it| it.to_owned() + &all.next().unwrap_or_default())
            .collect::<String>()
            .into())
    }),
    ("join", |args| match &args[..] {
        [Value::String(between), Value::Array(items)] => {
            Ok(items.iter().map(text).collect::<Result<Vec<_>, _>>()?.join(between).into())
        }
        _ => unsupported(),
    }),
    ("jsondecode", |args| serde_json::from_str(&texts::<1>(&args)?[0]).or_else(|_| unsupported())),
    ("keys", |args| match &args[..] {
        [Value::Object(members)] => Ok(members
            .keys()
            .cloned()
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect()),
        _ => unsupported(),
    }),
    ("length", length),
    ("lookup", |args| match &args[..] {
        [Value::Object(members), key, default] => {
            Ok(members.get(&text(key)?).unwrap_or(default).clone())
        }
        _ => unsupported(),
    }),
    ("lower", |args| texts(&args).map(|[text]| text.to_lowercase().into())),
    ("regex", regex),
    ("regexall", regex_all),
    ("replace", |args| match texts(&args)? {
        [_, old, _] if old.starts_with('/') || old.is_empty() => unsupported(),
        [text, _, new] if text.len() * new.len() > 1 << 20 => unsupported(),
        [text, old, new] => Ok(text.replace(&old, &new).into()),
    }),
    ("split", |args| match texts(&args)? {
        [between, _] if between.is_empty() => unsupported(),
        [between, text] => Ok(text.split(&between).collect()),
    }),
    ("startswith", |args| texts(&args).map(|[text, start]| text.starts_with(&start).into())),
    ("strcontains", |args| texts(&args).map(|[text, part]| text.contains(&part).into())),
    ("tonumber", to_number),
    ("tostring", |args| texts(&args).map(|[text]| text.into())),
    ("trimspace", |args| texts(&args).map(|[text]| text.trim().into())),
    ("upper", |args| texts(&args).map(|[text]| text.to_uppercase().into())),
];

pub(crate) fn declare(context: &mut Context<'_>) {
    for (name, function) in FUNCTIONS {
        context
            .declare_func(name, FuncDef::builder().variadic_param(ParamType::Any).build(function));
    }
}
