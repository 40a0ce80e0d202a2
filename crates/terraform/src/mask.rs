//! Keeping known secrets out of text.

use std::collections::BTreeSet;

use aho_corasick::AhoCorasick;
use serde::Deserialize;
use serde_json::Value;

const MASK: &str = "***";
/// Masking anything shorter would blot out much of a log, and so give the value away.
const SHORTEST: usize = 4;

#[derive(Default)]
pub(crate) struct Masks {
    secrets: BTreeSet<String>,
    finder: Option<AhoCorasick>,
}

impl Masks {
    /// Adds every string and number in each of `values`.
    pub(crate) fn add<'a>(&mut self, values: impl IntoIterator<Item = &'a Value>) {
        let known = self.secrets.len();
        values.into_iter().for_each(|value| self.collect(value));
        if self.secrets.len() > known {
            self.finder = AhoCorasick::new(&self.secrets).ok().or(self.finder.take());
        }
    }

    fn collect(&mut self, value: &Value) {
        match value {
            Value::String(text) => {
                // Logs go line by line, and a diff shows a string in quotes.
                let quoted = value.to_string();
                for piece in text.lines().chain([&quoted[1..quoted.len() - 1]]) {
                    self.insert(piece.trim());
                }
            }
            Value::Number(number) => self.insert(&number.to_string()),
            Value::Array(items) => items.iter().for_each(|item| self.collect(item)),
            Value::Object(members) => members.values().for_each(|member| self.collect(member)),
            Value::Null | Value::Bool(_) => {}
        }
    }

    fn insert(&mut self, secret: &str) {
        if secret.len() >= SHORTEST && !matches!(secret, "true" | "false" | "null") {
            self.secrets.insert(secret.to_owned());
        }
    }

    pub(crate) fn apply(&self, text: &str) -> String {
        // Overlapping matches, so that one secret inside another leaves no part of either.
        let mut spans: Vec<(usize, usize)> = Vec::new();
        for found in self.finder.iter().flat_map(|finder| finder.find_overlapping_iter(text)) {
            let mut start = found.start();
            while let Some((earlier, _)) = spans.pop_if(|(_, end)| *end >= start) {
                start = start.min(earlier);
            }
            spans.push((start, found.end()));
        }
        let (mut masked, mut copied) = (String::with_capacity(text.len()), 0);
        for (start, end) in spans {
            masked.extend([&text[copied..start], MASK]);
            copied = end;
        }
        masked + &text[copied..]
    }
}

/// The parts of `value` that plan JSON marks as sensitive in `marks`, which has the same shape.
pub(crate) fn marked<'a>(value: &'a Value, marks: &Value) -> Vec<&'a Value> {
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

/// The sensitive outputs and attributes of a state file; none if it cannot be read.
pub(crate) fn sensitive_in_state(state: impl std::io::Read) -> Vec<Value> {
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

    /// Each instance is cut down as it is read, so that a large state is never held whole.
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
                // Marks may point into a dynamic value, which the state wraps with its type.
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
            Self(paths.into_iter().flatten().filter_map(follow).collect())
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn masks(value: Value) -> Masks {
        let mut masks = Masks::default();
        masks.add([&value]);
        masks
    }

    #[test]
    fn overlapping_secrets_leave_no_part_of_either() {
        let masks = masks(json!(["abcdef", "defghi", "bcde"]));
        assert_eq!(masks.apply("x abcdefghi é abcdef"), "x *** é ***");
    }

    #[test]
    fn secret_of_several_lines_is_masked_by_line_and_in_quotes() {
        let masks = masks(json!({"key": "first \"line\"\nsecond line"}));
        assert_eq!(masks.apply("> second line"), "> ***");
        assert_eq!(masks.apply(r#"key = "first \"line\"\nsecond line""#), r#"key = "***""#);
    }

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
