//! Which outputs a root reads of other workspaces, and whether those have changed.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{Digest, RootId, TeamName, Workspace, WorkspaceKey};

/// In a set of output names, this stands for every output that is not listed.
const OTHER_OUTPUTS: &str = "*";
const NAME_BYTES: usize = 64;
const HASHED_OUTPUTS: usize = 400;
const LISTED_OUTPUTS: usize = 12;

/// One of the ways in which a reader can name a state. It is a hash, so it may be an index key.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct StateAddress(Digest);

impl StateAddress {
    fn of(parts: &[&str]) -> Self {
        Self(Digest::of(parts.join("\0")))
    }

    pub fn of_workspace(WorkspaceKey { team, id }: &WorkspaceKey) -> Self {
        Self::of(&["workspace", team.as_str(), id.as_str()])
    }

    /// As the `cloud` protocol names a workspace.
    pub fn of_name(organization: &str, name: &str) -> Self {
        Self::of(&["name", &organization.to_ascii_lowercase(), name])
    }

    /// `address` is as in [`BackendState`](crate::BackendState), where an empty one says nothing.
    pub fn of_backend(kind: &str, address: &str) -> Option<Self> {
        (!address.is_empty()).then(|| Self::of(&["backend", kind, address]))
    }

    /// As a Terragrunt unit names its dependency.
    pub fn of_root(team: &TeamName, root: &RootId) -> Self {
        Self::of(&[
            "root",
            team.as_str(),
            &root.repository,
            root.dir.as_str(),
            root.cli_workspace.as_str(),
        ])
    }

    pub fn all_of(workspace: &Workspace) -> Vec<Self> {
        let mut all = vec![Self::of_workspace(&workspace.key())];
        match workspace
            .backend_state
            .as_ref()
            .filter(|_| workspace.backend.is_some() || workspace.state.is_none())
        {
            None => all.push(Self::of_name(workspace.team.as_str(), workspace.name.as_str())),
            Some(state) => {
                all.extend(Self::of_backend(&state.kind, &state.address));
                all.extend(
                    workspace.root.as_ref().map(|root| Self::of_root(&workspace.team, root)),
                );
            }
        }
        all
    }

    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }
}

/// A few output names, or all outputs if there are too many to list or they are not known.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct OutputNames(BTreeSet<String>);

impl OutputNames {
    pub fn all() -> Self {
        Self([OTHER_OUTPUTS.into()].into())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn is_all(&self) -> bool {
        self.0.contains(OTHER_OUTPUTS)
    }

    pub fn iter(&self) -> impl Iterator<Item = &String> {
        self.0.iter()
    }

    pub fn intersection(&self, other: &Self) -> Self {
        match (self.is_all(), other.is_all()) {
            (true, _) => other.clone(),
            (_, true) => self.clone(),
            _ => Self(&self.0 & &other.0),
        }
    }
}

impl FromIterator<String> for OutputNames {
    fn from_iter<I: IntoIterator<Item = String>>(names: I) -> Self {
        let names = Self(names.into_iter().collect());
        let is_name = |name: &String| {
            name.len() <= NAME_BYTES
                && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
        };
        if names.0.len() <= LISTED_OUTPUTS && names.iter().all(is_name) {
            names
        } else {
            Self::all()
        }
    }
}

impl std::fmt::Display for OutputNames {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let names: Vec<_> = self.iter().map(|name| format!("`{name}`")).collect();
        match names.len() {
            1 if !self.is_all() => write!(f, "output {}", names[0]),
            2.. => write!(f, "outputs {}", names.join(", ")),
            _ => f.write_str("outputs"),
        }
    }
}

/// A short hash of each output's value. They derive from secrets, so users never see them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct OutputHashes(BTreeMap<String, String>);

fn short_hash(text: &str) -> String {
    Digest::of(text).as_str()[..16].into()
}

impl OutputHashes {
    pub fn of<'a>(outputs: impl IntoIterator<Item = (&'a String, &'a Value)>) -> Self {
        let (mut hashes, mut others) = (BTreeMap::new(), String::new());
        for (name, value) in BTreeMap::from_iter(outputs) {
            let mut value = value.clone();
            value.sort_all_objects();
            match name.len() <= NAME_BYTES && hashes.len() < HASHED_OUTPUTS {
                _ if value.is_null() => {}
                true => drop(hashes.insert(name.clone(), short_hash(&value.to_string()))),
                false => others = short_hash(&format!("{others}{name}={value}")),
            }
        }
        hashes.extend((!others.is_empty()).then(|| (OTHER_OUTPUTS.into(), others)));
        Self(hashes)
    }

    /// One hash of the outputs in `names`.
    pub fn hash_of(&self, names: &OutputNames) -> String {
        let hash = |name| self.0.get(name).or(self.0.get(OTHER_OUTPUTS));
        let names: Vec<_> =
            if names.is_all() { self.0.keys().collect() } else { names.iter().collect() };
        short_hash(
            &serde_json::json!(
                names.into_iter().map(|name| (name, hash(name))).collect::<Vec<_>>()
            )
            .to_string(),
        )
    }

    pub fn changed_since(&self, old: &Self) -> OutputNames {
        self.0
            .keys()
            .chain(old.0.keys())
            .filter(|name| self.0.get(*name) != old.0.get(*name))
            .cloned()
            .collect()
    }
}

/// A state that a plan has read.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct OutputRead {
    pub from: StateAddress,
    /// The outputs that the configuration refers to.
    pub outputs: OutputNames,
    /// The [hash](OutputHashes::hash_of) of their values, as the plan found them.
    pub hash: String,
}

/// What a plan does to one output.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PlannedOutput {
    /// Null if the output goes away.
    pub value: Value,
    /// In the shape of `value`, `true` for each part that is unknown until the apply.
    pub unknown: Value,
    /// The type as the engines write it in JSON, or null if part of the value is unknown.
    #[serde(rename = "type")]
    pub kind: Value,
    pub sensitive: bool,
}

impl PlannedOutput {
    pub fn is_known(&self) -> bool {
        fn has_mark(marks: &Value) -> bool {
            match marks {
                Value::Array(items) => items.iter().any(has_mark),
                Value::Object(members) => members.values().any(has_mark),
                mark => *mark == true,
            }
        }
        !has_mark(&self.unknown)
    }

    pub fn is_removed(&self) -> bool {
        self.value.is_null() && self.is_known()
    }
}

/// The outputs that a plan changes, for a preview of a workspace that reads them.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct PlannedOutputs {
    pub addresses: Vec<StateAddress>,
    pub root: Option<RootId>,
    pub outputs: BTreeMap<String, PlannedOutput>,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn hashes(outputs: &Value) -> OutputHashes {
        OutputHashes::of(outputs.as_object().unwrap())
    }

    #[test]
    fn hash_changes_only_with_the_named_outputs() {
        let (old, new) =
            (hashes(&json!({"a": 1, "b": [2]})), hashes(&json!({"a": 1, "b": [3], "c": null})));
        let names = |name: &str| OutputNames::from_iter([name.to_owned()]);
        assert_eq!(new.changed_since(&old), names("b"));
        for (read, is_same) in [
            (names("a"), true),
            (names("c"), true),
            (names("b"), false),
            (OutputNames::all(), false),
        ] {
            assert_eq!(old.hash_of(&read) == new.hash_of(&read), is_same, "{read:?}");
        }
    }

    #[test]
    fn change_of_an_output_beyond_the_limit_is_still_seen() {
        let many = |last: u32| {
            hashes(
                &(0..1000).map(|n| (format!("o{n:03}"), if n == 999 { last } else { n })).collect(),
            )
        };
        let read = OutputNames::from_iter(["o999".to_owned()]);
        assert_ne!(many(1).hash_of(&read), many(2).hash_of(&read));
        assert_eq!(many(1).changed_since(&many(2)).intersection(&read), read);
    }
}
