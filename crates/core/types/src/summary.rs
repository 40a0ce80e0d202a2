//! What is known about a workspace without opening its state or its files again.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{Digest, JobId, OutputHashes, OutputRead, json_texts};

const NAME_BYTES: usize = 2048;

/// What a plan found out about its root.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct RootSummary {
    pub reads: Vec<OutputRead>,
    pub uses: BTreeSet<Usage>,
}

/// A module, a provider or an engine that a root uses.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    pub kind: UsageKind,
    /// A source address. For a local module, its directory.
    pub name: String,
    pub version: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum UsageKind {
    Engine,
    Provider,
    Module,
}

/// A job's artifact.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ArtifactRef {
    pub job: JobId,
    pub digest: Digest,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct StateSummary {
    pub serial: u64,
    pub outputs: OutputHashes,
    pub resources: Vec<NamedResource>,
    /// The addresses of the tainted resources. They are not stored.
    #[serde(skip)]
    pub tainted: BTreeSet<String>,
}

/// A managed resource, with those of its identifying attributes that are not sensitive.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NamedResource {
    pub address: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub id: Option<String>,
    pub arn: Option<String>,
    /// The attribute `name`, or else the tag `Name`.
    pub name: Option<String>,
}

#[derive(Deserialize)]
struct State {
    serial: u64,
    outputs: Option<BTreeMap<String, Value>>,
    resources: Option<Vec<Block>>,
}

#[derive(Deserialize)]
struct Block {
    module: Option<String>,
    mode: String,
    #[serde(rename = "type")]
    kind: String,
    name: String,
    #[serde(default)]
    instances: Vec<Instance>,
}

/// An instance, reduced while parsing so that a large state is never held in memory.
#[derive(Deserialize)]
#[serde(from = "Value")]
struct Instance {
    key: Value,
    names: [Option<String>; 3],
    is_tainted: bool,
}

impl From<Value> for Instance {
    fn from(instance: Value) -> Self {
        let attributes = &instance["attributes"];
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let marked = |path: Value| {
            let value = items(&path).iter().fold(attributes, |value, step| {
                let key = step["value"].get("value").unwrap_or(&step["value"]);
                key.as_u64().map_or_else(
                    || &value[key.as_str().unwrap_or_default()],
                    |index| &value[index as usize],
                )
            });
            json_texts(&value.to_string()).collect::<Vec<_>>()
        };
        let secrets: Vec<_> =
            items(&instance["sensitive_attributes"]).into_iter().flat_map(marked).collect();
        // An id or an ARN is not marked, even if it is made of a name that is.
        let is_public = |text: &&str| {
            !secrets.iter().any(|it| it == text || it.len() >= 4 && text.contains(it))
        };
        let is_a_name = |text: &&str| {
            (1..=NAME_BYTES).contains(&text.len()) && !text.contains(char::is_control)
        };
        let text =
            |value: &Value| value.as_str().filter(is_public).filter(is_a_name).map(str::to_owned);
        let name = text(&attributes["name"]).or_else(|| text(&attributes["tags"]["Name"]));
        Self {
            key: instance["index_key"].clone(),
            is_tainted: instance["status"] == "tainted",
            names: [text(&attributes["id"]), text(&attributes["arn"]), name],
        }
    }
}

impl StateSummary {
    /// Returns `None` if `state` cannot be read. `is_masked` knows the secrets that it does not mark.
    pub fn of(state: impl std::io::Read, is_masked: impl Fn(&str) -> bool) -> Option<Self> {
        let State { serial, outputs, resources } = serde_json::from_reader(state).ok()?;
        // An encrypted state has neither.
        let (outputs, blocks) = (outputs.is_some() || resources.is_some())
            .then(|| (outputs.unwrap_or_default(), resources))?;
        let sensitive =
            outputs.values().filter(|it| it["sensitive"] == true).map(|it| &it["value"]);
        let secrets: BTreeSet<_> =
            json_texts(&serde_json::json!(Vec::from_iter(sensitive)).to_string()).collect();
        let (mut resources, mut tainted) = (Vec::new(), BTreeSet::new());
        for Block { module, kind, name, instances, .. } in
            blocks.into_iter().flatten().filter(|it| it.mode == "managed")
        {
            let module = module
                .map(|it| if is_masked(&it) { crate::without_indexes(&it) } else { it } + ".")
                .unwrap_or_default();
            for Instance { key, names, is_tainted } in instances {
                let index = match key {
                    Value::Null => String::new(),
                    Value::String(key) if is_masked(&key) => "[\"***\"]".into(),
                    key => format!("[{key}]"),
                };
                let address = crate::shorten(&format!("{module}{kind}.{name}{index}"), NAME_BYTES);
                tainted.extend(is_tainted.then(|| address.clone()));
                let [id, arn, name] =
                    names.map(|it| it.filter(|text| !secrets.contains(text) && !is_masked(text)));
                resources.push(NamedResource {
                    address,
                    kind: crate::shorten(&kind, NAME_BYTES),
                    id,
                    arn,
                    name,
                });
            }
        }
        Some(Self {
            serial,
            outputs: OutputHashes::of(outputs.iter().map(|(name, it)| (name, &it["value"]))),
            resources,
            tainted,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn nothing_marked_or_masked_is_kept() {
        let tag = json!([{"type": "get_attr", "value": "tags"}, {"type": "index", "value": {"value": "Name", "type": "string"}}]);
        let instances = json!([
            {"index_key": "a", "attributes": {"id": "i-1", "arn": "arn:i-1", "tags": {"Name": "web"}}},
            {"index_key": "masked", "attributes": {"id": "in-an-output", "name": "masked"}},
            {"index_key": 0, "attributes": {"id": "i-3", "arn": "arn:hunter2", "tags": {"Name": "hunter2"}}, "sensitive_attributes": [tag]},
        ]);
        let block = |mode| json!({"module": "module.m", "mode": mode, "type": "t", "name": "n", "instances": instances});
        let outputs = json!({"key": {"value": ["in-an-output"], "sensitive": true}});
        let state = json!({"serial": 1, "outputs": outputs, "resources": [block("managed"), block("data")]}).to_string();
        let found = StateSummary::of(state.as_bytes(), |text| text == "masked").unwrap().resources;
        let found: Vec<_> =
            found.into_iter().map(|it| json!([it.address, it.id, it.arn, it.name])).collect();
        assert_eq!(
            json!(found),
            json!([
                ["module.m.t.n[\"a\"]", "i-1", "arn:i-1", "web"],
                ["module.m.t.n[\"***\"]", null, null, null],
                ["module.m.t.n[0]", "i-3", null, null],
            ])
        );
    }
}
