//! Finding what a plan or a state marks as sensitive.

use serde::Deserialize;
use serde_json::Value;

/// The parts of `value` that plan JSON marks as sensitive in `marks`, which has the same shape.
pub fn marked<'a>(value: &'a Value, marks: &Value) -> Vec<&'a Value> {
    match marks {
        Value::Bool(true) => vec![value],
        Value::Array(marks) => {
            (0..).zip(marks).flat_map(|(n, marks)| marked(&value[n], marks)).collect()
        }
        Value::Object(marks) => {
            marks.iter().flat_map(|(key, marks)| marked(&value[key], marks)).collect()
        }
        _ => Vec::new(),
    }
}

/// The sensitive outputs and attributes of a state file. Empty if the file cannot be read.
pub fn sensitive_in_state(state: impl std::io::Read) -> Vec<Value> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct State {
        outputs: std::collections::BTreeMap<String, Value>,
        resources: Vec<Resource>,
    }

    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Resource {
        instances: Vec<Sensitive>,
    }

    /// One instance's sensitive values, extracted while parsing so that a large state
    /// is never held in memory.
    #[derive(Deserialize)]
    #[serde(from = "Value")]
    struct Sensitive(Vec<Value>);

    impl From<Value> for Sensitive {
        fn from(instance: Value) -> Self {
            let follow = |path: &Value| {
                let step = |at, step: &Value| {
                    let key = step["value"].get("value").unwrap_or(&step["value"]);
                    match key {
                        Value::String(name) => Value::get(at, name),
                        _ => Value::get(at, usize::try_from(key.as_u64()?).ok()?),
                    }
                };
                // A path may point into a dynamic value, which the state wraps with its type.
                let unwrapping =
                    |at, next| step(at, next).or_else(|| step(Value::get(at, "value")?, next));
                let found =
                    path.as_array()?.iter().try_fold(&instance["attributes"], unwrapping)?;
                let wrapped = found.get("type").and(found.get("value"));
                Some(
                    wrapped
                        .filter(|_| found.as_object().is_some_and(|o| o.len() == 2))
                        .unwrap_or(found)
                        .clone(),
                )
            };
            let paths = instance["sensitive_attributes"].as_array();
            let of_coder = secrets_in(&instance["attributes"]).cloned();
            Self(paths.into_iter().flatten().filter_map(follow).chain(of_coder).collect())
        }
    }

    let state: State = serde_json::from_reader(std::io::BufReader::new(state)).unwrap_or_default();
    let outputs = state.outputs.into_values().filter(|output| output["sensitive"] == true);
    let instances = state.resources.into_iter().flat_map(|resource| resource.instances);
    outputs
        .map(|output| output["value"].clone())
        .chain(instances.flat_map(|found| found.0))
        .collect()
}

/// The secrets in a Coder resource's attributes: an agent's token and sensitive metadata items.
pub fn secrets_in(attributes: &Value) -> impl Iterator<Item = &Value> {
    let token = attributes.get("init_script").and(attributes.get("token"));
    let items = attributes["item"].as_array().into_iter().flatten();
    items.filter(|item| item["sensitive"] == true).map(|item| &item["value"]).chain(token)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn state_gives_only_what_it_marks() {
        let state = json!({
            "outputs": {"a": {"value": "out", "sensitive": true}, "b": {"value": "plain"}},
            "resources": [{"instances": [{
                "attributes": {"id": "plain", "input": {"value": ["plain", "deep"], "type": "x"}},
                "sensitive_attributes": [[
                    {"type": "get_attr", "value": "input"},
                    {"type": "index", "value": {"value": 1, "type": "number"}},
                ]],
            }]}],
        });
        assert_eq!(sensitive_in_state(state.to_string().as_bytes()), ["out", "deep"]);
    }
}
