//! Reading a managed state's resources and outputs without starting the engine.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tfleet_files::read_json;
use tfleet_types::{Output, Resource};

const FORMAT: u32 = 4;

#[derive(Deserialize)]
struct State {
    version: u32,
    outputs: BTreeMap<String, StoredOutput>,
    resources: Vec<StoredResource>,
}

#[derive(Deserialize)]
struct StoredOutput {
    value: Box<RawValue>,
    #[serde(default)]
    sensitive: bool,
}

#[derive(Deserialize)]
struct StoredResource {
    module: Option<String>,
    mode: String,
    #[serde(rename = "type")]
    kind: String,
    name: String,
    instances: Vec<Instance>,
}

#[derive(Deserialize)]
struct Instance {
    #[serde(default)]
    index_key: Value,
}

/// Returns what `show -json` would, or `None` if only the engine can read the state reliably.
pub(crate) fn read(path: &Path) -> Option<(Vec<Resource>, BTreeMap<String, Output>)> {
    let state = read_json::<State>(path).ok().filter(|state| state.version == FORMAT)?;
    let mut resources = Vec::new();
    for StoredResource { module, kind, name, instances, .. } in
        state.resources.into_iter().filter(|resource| resource.mode == "managed")
    {
        let module = module.map(|address| address + ".").unwrap_or_default();
        for instance in instances {
            let address = format!("{module}{kind}.{name}{}", index(&instance.index_key)?);
            resources.push(Resource { address, kind: kind.clone(), name: name.clone() });
        }
    }
    resources.sort();
    // A deposed object has the address of the one that replaced it.
    resources.dedup();
    let output = |(name, StoredOutput { value, sensitive }): (String, StoredOutput)| {
        let value = serde_json::from_str(&without_layout(value.get())).ok()?;
        Some((name, Output { value, sensitive }))
    };
    Some((resources, state.outputs.into_iter().map(output).collect::<Option<_>>()?))
}

/// Formats an instance key as `[KEY]`. Returns `None` for a key that the engine might escape.
fn index(key: &Value) -> Option<String> {
    let is_plain = |c: char| (c == ' ' || c.is_ascii_graphic()) && !"\"\\$%".contains(c);
    match key {
        Value::Null => Some(String::new()),
        Value::String(text) if !text.chars().all(is_plain) => None,
        _ => Some(format!("[{key}]")),
    }
}

/// Strips whitespace from JSON without parsing it, since the engine's numbers are wider than ours.
fn without_layout(json: &str) -> String {
    let (mut in_string, mut escaped) = (false, false);
    let counts = |c: &char| {
        in_string ^= *c == '"' && !escaped;
        escaped = *c == '\\' && !escaped;
        in_string || !c.is_ascii_whitespace()
    };
    json.chars().filter(counts).collect()
}
