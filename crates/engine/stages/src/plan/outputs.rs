//! What a plan does to the root's outputs.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};
use tfleet_files::read_json;
use tfleet_types::{PlannedOutput, Result};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Plan {
    output_changes: BTreeMap<String, Value>,
    planned_values: Values,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Values {
    outputs: BTreeMap<String, Value>,
}

pub(super) fn changed(plan_json: &Path) -> Result<BTreeMap<String, PlannedOutput>> {
    let Plan { output_changes, planned_values } = read_json(plan_json)?;
    let planned = |(name, change): (String, Value)| {
        let kind = planned_values.outputs.get(&name).map_or(Value::Null, |it| it["type"].clone());
        let sensitive = change["after_sensitive"] == true;
        (
            name,
            PlannedOutput {
                value: change["after"].clone(),
                unknown: change["after_unknown"].clone(),
                kind,
                sensitive,
            },
        )
    };
    Ok(output_changes
        .into_iter()
        .filter(|(_, change)| change["actions"] != json!(["no-op"]))
        .map(planned)
        .collect())
}
