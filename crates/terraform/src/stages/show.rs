//! The parts of `show -json` that we read, for a plan and for a state.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use tfleet_model::{Output, PlanSummary, Replacement, Resource};

use crate::config::text;
use crate::mask::marked;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Plan {
    pub(super) planned_values: Values,
    pub(super) prior_state: State,
    resource_changes: Vec<ResourceChange>,
    resource_drift: Vec<ResourceChange>,
    output_changes: BTreeMap<String, Change>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct State {
    pub(super) values: Values,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Values {
    pub(super) outputs: BTreeMap<String, Output>,
    root_module: ModuleValues,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ModuleValues {
    resources: Vec<Instance>,
    child_modules: Vec<ModuleValues>,
}

#[derive(Deserialize)]
struct Instance {
    address: String,
    mode: String,
    #[serde(rename = "type")]
    kind: String,
    name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResourceChange {
    address: String,
    mode: String,
    #[serde(rename = "type")]
    kind: String,
    action_reason: Option<String>,
    change: Change,
}

/// A change, cut down as it is read, so that a large plan is never held whole.
#[derive(Default, Deserialize)]
#[serde(from = "Value")]
struct Change {
    actions: Vec<String>,
    imports: bool,
    old_id: Option<String>,
    replace_paths: Vec<String>,
    daily_cost: u64,
    secrets: Vec<Value>,
}

impl From<Value> for Change {
    fn from(change: Value) -> Self {
        let items = |value: &Value| value.as_array().cloned().unwrap_or_default();
        let dotted =
            |path: &Value| items(path).iter().filter_map(text).collect::<Vec<_>>().join(".");
        let before = marked(&change["before"], &change["before_sensitive"]);
        let after = marked(&change["after"], &change["after_sensitive"]);
        Self {
            actions: items(&change["actions"]).iter().filter_map(text).collect(),
            old_id: change["before"]["id"].as_str().map(str::to_owned),
            imports: !change["importing"].is_null(),
            replace_paths: items(&change["replace_paths"]).iter().map(dotted).collect(),
            daily_cost: change["after"]["daily_cost"].as_u64().unwrap_or(0),
            secrets: before.into_iter().chain(after).cloned().collect(),
        }
    }
}

impl Change {
    fn does(&self, action: &str) -> bool {
        self.actions.iter().any(|found| found == action)
    }

    fn remains(&self) -> bool {
        self.does("create") || !(self.does("delete") || self.does("forget"))
    }
}

impl Plan {
    fn managed(&self) -> impl Iterator<Item = &ResourceChange> {
        self.resource_changes.iter().filter(|resource| resource.mode == "managed")
    }

    /// The addresses of the resources that it makes.
    pub(crate) fn creations(&self) -> impl Iterator<Item = &str> {
        let made = self.managed().filter(|resource| resource.change.does("create"));
        made.map(|resource| resource.address.as_str())
    }

    /// The id of each object that it deletes, or found gone, by address.
    pub(crate) fn departures(&self) -> BTreeMap<&str, Option<&str>> {
        let gone = self.managed().chain(&self.resource_drift).filter(|r| r.change.does("delete"));
        gone.map(|resource| (resource.address.as_str(), resource.change.old_id.as_deref()))
            .collect()
    }

    pub(super) fn summary(&self, has_changes: bool) -> PlanSummary {
        let mut summary = PlanSummary { has_changes, ..PlanSummary::default() };
        for ResourceChange { kind, change, .. } in self.managed() {
            summary.changes.add += u32::from(change.does("create"));
            summary.changes.change += u32::from(change.does("update"));
            summary.changes.destroy += u32::from(change.does("delete"));
            summary.forgets += u32::from(change.does("forget"));
            summary.imports += u32::from(change.imports);
            summary.ai_task_count += u32::from(kind == "coder_ai_task" && change.remains());
            if kind == "coder_metadata" {
                summary.daily_cost = summary.daily_cost.saturating_add(change.daily_cost);
            }
        }
        summary
    }

    pub(super) fn replacements(&self) -> Vec<Replacement> {
        let replaced =
            self.managed().filter(|r| r.change.does("create") && r.change.does("delete"));
        let replacement = |resource: &ResourceChange| Replacement {
            address: resource.address.clone(),
            reason: resource.action_reason.clone(),
            paths: resource.change.replace_paths.clone(),
        };
        replaced.map(replacement).collect()
    }

    /// Every value that the plan marks as sensitive, old or new.
    pub(super) fn secrets(&self) -> impl Iterator<Item = &Value> {
        let changes = self.resource_changes.iter().map(|resource| &resource.change);
        changes.chain(self.output_changes.values()).flat_map(|change| &change.secrets)
    }
}

impl Values {
    /// The managed instances, by address.
    pub(super) fn resources(&self) -> Vec<Resource> {
        let (mut resources, mut modules) = (Vec::new(), vec![&self.root_module]);
        while let Some(module) = modules.pop() {
            modules.extend(&module.child_modules);
            let managed = module.resources.iter().filter(|instance| instance.mode == "managed");
            resources.extend(managed.map(|Instance { address, kind, name, .. }| Resource {
                address: address.clone(),
                kind: kind.clone(),
                name: name.clone(),
            }));
        }
        resources.sort();
        // A deposed object has the address of the one that replaced it.
        resources.dedup();
        resources
    }
}

pub(super) fn without_secrets(mut outputs: BTreeMap<String, Output>) -> BTreeMap<String, Output> {
    outputs.values_mut().filter(|output| output.sensitive).for_each(|output| output.value = None);
    outputs
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tfleet_model::Changes;

    use super::*;

    #[test]
    fn summary_counts_as_the_engine_does_and_adds_up_cost() {
        let change = |mode, kind, actions: &[&str], after| json!({"mode": mode, "type": kind, "change": {"actions": actions, "after": after}});
        let plan = json!({"resource_changes": [
            change("managed", "a", &["delete", "create"], json!({"daily_cost": 100})),
            change("data", "b", &["read"], json!({})),
            change("managed", "coder_metadata", &["no-op"], json!({"daily_cost": 7})),
            change("managed", "coder_metadata", &["update"], json!({"daily_cost": 5})),
            change("managed", "coder_ai_task", &["delete"], json!(null)),
        ]});
        let summary = serde_json::from_str::<Plan>(&plan.to_string()).unwrap().summary(true);
        assert_eq!(summary.changes, Changes { add: 1, change: 1, destroy: 2 });
        assert_eq!((summary.daily_cost, summary.ai_task_count), (12, 0));
    }
}
