//! Fingerprints a plan, to tell whether two plans would make the same changes.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};
use tfleet_files::read_json;
use tfleet_types::{Digest, Result};

#[derive(Deserialize)]
struct Plan<const IS_PORTABLE: bool> {
    #[serde(default)]
    resource_changes: Vec<Effect<IS_PORTABLE>>,
    #[serde(default)]
    output_changes: BTreeMap<String, Effect<IS_PORTABLE>>,
}

/// The hash of one change, or `None` for a no-op. It is computed while parsing, so that a large
/// plan is never held in memory.
#[derive(Deserialize)]
#[serde(from = "Value")]
struct Effect<const IS_PORTABLE: bool>(Option<Digest>);

impl<const IS_PORTABLE: bool> From<Value> for Effect<IS_PORTABLE> {
    fn from(mut entry: Value) -> Self {
        let change = entry.get("change").unwrap_or(&entry);
        let does_nothing = change["actions"] == json!(["no-op"])
            && change["importing"].is_null()
            && entry["previous_address"].is_null();
        if IS_PORTABLE {
            entry = json!([entry["address"], change["actions"], new_values(change)]);
        }
        entry.sort_all_objects();
        Self((!does_nothing).then(|| Digest::of(entry.to_string())))
    }
}

/// The values that a change sets. Those that stay may differ with the provider's schema.
fn new_values(change: &Value) -> Value {
    let (before, after) = (&change["before"], &change["after"]);
    match after.as_object() {
        Some(all) => all
            .iter()
            .filter(|(name, value)| before[name] != **value)
            .map(|(name, it)| (name, it.clone()))
            .collect(),
        None => after.clone(),
    }
}

impl<const IS_PORTABLE: bool> Plan<IS_PORTABLE> {
    fn fingerprint(self) -> Digest {
        let resources = self.resource_changes.into_iter().map(|effect| (String::new(), effect));
        let effects = resources.chain(self.output_changes);
        let mut lines: Vec<_> = effects
            .filter_map(|(name, Effect(hash))| Some(format!("{name} {}\n", hash?)))
            .collect();
        lines.sort();
        Digest::of(lines.concat())
    }
}

/// Hashes all changes in the plan JSON at `path`, with their old and new values.
pub fn fingerprint(path: &Path) -> Result<Digest> {
    read_json(path).map(Plan::<false>::fingerprint)
}

/// Like [`fingerprint`], but without what differs between engines and versions of a provider.
pub fn portable_fingerprint(path: &Path) -> Result<Digest> {
    read_json(path).map(Plan::<true>::fingerprint)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(changes: &[Value], output: &str) -> Digest {
        let output = json!({"actions": ["update"], "after": output});
        let plan = json!({"resource_changes": changes, "output_changes": {"o": output}});
        serde_json::from_value::<Plan<false>>(plan).unwrap().fingerprint()
    }

    #[test]
    fn only_what_a_plan_does_counts() {
        let change = |address, action, after| json!({"address": address, "change": {"actions": [action], "after": after}});
        let (a, b) = (change("a", "create", 1), change("b", "update", 1));
        let reviewed = of(&[a.clone(), b.clone()], "x");
        assert_eq!(reviewed, of(&[b.clone(), change("c", "no-op", 1), a.clone()], "x"));

        let mut moved = change("c", "no-op", 1);
        moved["previous_address"] = json!("d");
        assert_ne!(reviewed, of(&[a.clone(), b.clone(), moved], "x"));
        assert_ne!(reviewed, of(&[a.clone(), change("b", "update", 2)], "x"));
        assert_ne!(reviewed, of(&[a, b], "y"));
    }
}
