//! The builtins of OPA that the interpreter lacks and that Terraform policies use.

use ipnet::IpNet;
use regorus::unstable::{BUILTINS, Expr, Ref, must_cache};
use regorus::{Engine, Value};
use tfleet_types::{Digest, Result};

use crate::filters::{FILTER, FILTER_WALK, filter, filter_walk};
use crate::loops::{COLLECTION, collection};
use crate::program::explain;

/// A function of its arguments, which is undefined for those of a wrong type.
type Builtin = fn(&[Value]) -> Option<Value>;

/// The interpreter gets `pair := walk(x)` wrong, and finds nothing. So that becomes an iteration over what
/// this function returns.
pub(crate) const ALL_PAIRS: &str = "tfleet_walk";

const ADDED: [(&str, u8, Builtin); 7] = [
    (COLLECTION, 1, collection),
    (FILTER, 2, filter),
    (FILTER_WALK, 3, filter_walk),
    ("all", 1, |args| Some(items(args.first()?)?.iter().all(is_true).into())),
    ("any", 1, |args| Some(items(args.first()?)?.iter().any(is_true).into())),
    ("crypto.sha256", 1, |args| {
        Some(Digest::of(args.first()?.as_string().ok()?.as_bytes()).as_str().into())
    }),
    ("net.cidr_intersects", 2, |args| {
        let (a, b) = (network(args.first()?)?, network(args.get(1)?)?);
        Some((a.contains(&b) || b.contains(&a)).into())
    }),
];

fn items(collection: &Value) -> Option<Vec<Value>> {
    match collection {
        Value::Array(items) => Some(items.iter().cloned().collect()),
        Value::Set(items) => Some(items.iter().cloned().collect()),
        _ => None,
    }
}

fn is_true(value: &Value) -> bool {
    *value == Value::Bool(true)
}

fn network(value: &Value) -> Option<IpNet> {
    value.as_string().ok()?.parse().ok()
}

/// Today's name of a builtin of Rego v0.
pub(crate) fn renamed(name: &str) -> Option<String> {
    match name {
        "re_match" => Some("regex.match".into()),
        "net.cidr_overlap" => Some("net.cidr_contains".into()),
        _ => None,
    }
}

pub(crate) fn has(name: &str) -> bool {
    name == "print" || BUILTINS.contains_key(name) || ADDED.iter().any(|(added, ..)| *added == name)
}

/// What OPA makes of a call that the interpreter fails. `None` if OPA may have had an answer.
fn as_in_opa(name: &str, args: &[Value], error: &str) -> Option<Value> {
    let has_wrong_type = ["` expects ", "` requires "].iter().any(|it| error.contains(it));
    match name.split('.').next() {
        _ if has_wrong_type => Some(Value::Undefined),
        // Go formats any arguments with any verbs, so the message still stands.
        Some("sprintf") => {
            Some(format!("{} {}", args.first()?.as_string().ok()?, args.get(1)?).into())
        }
        // Go also reads leading zeros.
        Some("to_number") => {
            let number = args.first()?.as_string().ok().and_then(|it| it.parse::<i64>().ok());
            Some(number.map_or(Value::Undefined, Value::from))
        }
        Some("numbers" | "regex" | "glob") => None,
        _ => Some(Value::Undefined),
    }
}

/// As in OPA, a builtin that fails is undefined: policies rely on that for `count(null)`. The
/// interpreter's own switch for this would also hide every other error within a function.
/// `any_expression` stands in for the arguments in the errors that are dropped.
pub(crate) fn add_to(engine: &mut Engine, any_expression: &Ref<Expr>) -> Result<()> {
    for (name, arguments, builtin) in ADDED {
        let call = move |args: Vec<Value>| Ok(builtin(&args).unwrap_or(Value::Undefined));
        engine.add_extension(name.into(), arguments, Box::new(call)).map_err(explain)?;
    }
    for (&name, &(builtin, arguments)) in
        BUILTINS.iter().filter(|(name, _)| must_cache(name).is_none())
    {
        let places = vec![any_expression.clone(); arguments.into()];
        let call = move |args: Vec<Value>| {
            let span = places.first().map(|it| it.span()).ok_or(std::fmt::Error)?;
            builtin(span, &places, &args, false)
                .or_else(|error| as_in_opa(name, &args, &error.to_string()).ok_or(error))
        };
        if arguments > 0 {
            let name = if name == "walk" { ALL_PAIRS } else { name };
            engine.add_extension(name.into(), arguments, Box::new(call)).map_err(explain)?;
        }
    }
    Ok(())
}
