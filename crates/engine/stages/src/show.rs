//! The parts of `show -json` that we read, for a plan and for a state.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use tfleet_hcl::text;
use tfleet_log::mask::{marked, secrets_in};
use tfleet_types::{
    ChangeAction, Output, PlanSummary, PlannedChange, Problem, Replacement, Resource, Result,
    shorten,
};

/// The output in which a root without Coder's provider declares its daily cost.
const COST_OUTPUT: &str = "tfleet_daily_cost";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Plan {
    pub(crate) planned_values: Values,
    pub(crate) prior_state: State,
    resource_changes: Vec<ResourceChange>,
    resource_drift: Vec<ResourceChange>,
    output_changes: BTreeMap<String, Change>,
    checks: Vec<Check>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Check {
    address: Value,
    status: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct State {
    pub values: Values,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Values {
    pub(crate) outputs: BTreeMap<String, Output>,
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
    previous_address: Option<String>,
    change: Change,
}

/// A change, reduced while parsing so that a large plan is never held in memory.
#[derive(Default, Deserialize)]
#[serde(from = "Value")]
struct Change {
    actions: Vec<String>,
    imports: bool,
    old_id: Option<String>,
    replace_paths: Vec<String>,
    /// For each of `replace_paths`, the old and the new value.
    causes: Vec<String>,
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
        let of_coder = secrets_in(&change["before"]).chain(secrets_in(&change["after"]));
        Self {
            actions: items(&change["actions"]).iter().filter_map(text).collect(),
            old_id: change["before"]["id"].as_str().map(str::to_owned),
            imports: !change["importing"].is_null(),
            replace_paths: items(&change["replace_paths"]).iter().map(dotted).collect(),
            causes: items(&change["replace_paths"])
                .iter()
                .map(|path| {
                    let [old, new] =
                        ["before", "after"].map(|side| shown(&change, side, &items(path)));
                    format!("{}: {old} -> {new}", dotted(path))
                })
                .collect(),
            daily_cost: change["after"]["daily_cost"].as_u64().unwrap_or(0),
            secrets: before.into_iter().chain(after).chain(of_coder).cloned().collect(),
        }
    }
}

fn step<'a>(value: &'a Value, key: &Value) -> &'a Value {
    match key.as_u64() {
        Some(index) => &value[index as usize],
        None => &value[key.as_str().unwrap_or_default()],
    }
}

/// Whether `marks` has a mark at `path`, above it or below it.
fn is_marked(marks: &Value, path: &[Value]) -> bool {
    match path.split_first() {
        Some((key, rest)) => *marks == true || is_marked(step(marks, key), rest),
        None => !marked(&Value::Null, marks).is_empty(),
    }
}

/// The value at `path` on one side of a change.
fn shown(change: &Value, side: &str, path: &[Value]) -> String {
    // If only one side were masked, the other could give the secret away.
    if ["before_sensitive", "after_sensitive"].iter().any(|marks| is_marked(&change[marks], path)) {
        return "(sensitive)".into();
    }
    if side == "after" && is_marked(&change["after_unknown"], path) {
        return "(known after apply)".into();
    }
    // Omit a long value, since a truncated secret could no longer be masked.
    let json = path.iter().fold(&change[side], step).to_string();
    if json.len() > 200 { "(a long value)".into() } else { json }
}

impl Change {
    fn does(&self, action: &str) -> bool {
        self.actions.iter().any(|found| found == action)
    }

    fn action(&self) -> Option<ChangeAction> {
        match ["create", "delete", "forget", "update"].map(|action| self.does(action)) {
            [true, true, ..] | [true, _, true, _] => Some(ChangeAction::Replace),
            [true, ..] => Some(ChangeAction::Create),
            [_, true, ..] => Some(ChangeAction::Destroy),
            [_, _, true, _] => Some(ChangeAction::Forget),
            [.., updates] => updates.then_some(ChangeAction::Update),
        }
    }

    fn remains(&self) -> bool {
        self.does("create") || !(self.does("delete") || self.does("forget"))
    }
}

impl Plan {
    fn managed(&self) -> impl Iterator<Item = &ResourceChange> {
        self.resource_changes.iter().filter(|resource| resource.mode == "managed")
    }

    /// The addresses of the resources that the plan creates.
    pub(crate) fn creations(&self) -> impl Iterator<Item = &str> {
        let made = self.managed().filter(|resource| resource.change.does("create"));
        made.map(|resource| resource.address.as_str())
    }

    /// The id of each object that the plan deletes or found already deleted, by address.
    pub(crate) fn deleted_ids(&self) -> BTreeMap<&str, Option<&str>> {
        let gone = self.managed().chain(&self.resource_drift).filter(|r| r.change.does("delete"));
        gone.map(|resource| (resource.address.as_str(), resource.change.old_id.as_deref()))
            .collect()
    }

    pub(crate) fn changes_outputs(&self) -> bool {
        self.output_changes.values().any(|change| !change.does("no-op"))
    }

    pub(crate) fn drops_addresses(&self) -> bool {
        let mut all = self.resource_changes.iter().chain(&self.resource_drift);
        all.any(|it| !it.change.remains() || it.previous_address.is_some())
    }

    pub(crate) fn summary(&self, has_changes: bool) -> PlanSummary {
        let failed = self.checks.iter().filter(|it| matches!(&*it.status, "fail" | "error"));
        let names = failed.filter_map(|it| Some(shorten(it.address["to_display"].as_str()?, 200)));
        let failed_checks = names.take(10).collect();
        let mut summary = PlanSummary { has_changes, failed_checks, ..PlanSummary::default() };
        for ResourceChange { kind, change, previous_address, .. } in self.managed() {
            summary.moves += u32::from(previous_address.is_some());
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

    /// The cost from [`COST_OUTPUT`]. The plan must know it, since a budget cannot wait for apply.
    pub(crate) fn declared_cost(&self) -> Result<u64> {
        let Some(output) = self.planned_values.outputs.get(COST_OUTPUT) else { return Ok(0) };
        let cost =
            output.value.as_ref().and_then(|it| it.get().trim_matches('"').parse::<f64>().ok());
        cost.filter(|cost| *cost >= 0.0).map(|cost| cost.ceil() as u64).ok_or_else(|| {
            Problem::invalid(format!("the output `{COST_OUTPUT}` is not a number of zero or more"))
                .hint("it must be known in the plan, so make it from variables alone")
        })
    }

    fn replaced(&self) -> impl Iterator<Item = &ResourceChange> {
        self.managed().filter(|r| r.change.does("create") && r.change.does("delete"))
    }

    /// Describes the replacements that could lose data. Coder's own resources are left out: they
    /// hold no data, and most builds replace them.
    pub(crate) fn losses(&self) -> Vec<String> {
        let describe = |ResourceChange { address, change, .. }: &ResourceChange| match change
            .causes
            .is_empty()
        {
            true => address.clone(),
            false => format!("{address} ({})", change.causes.join("; ")),
        };
        self.replaced().filter(|it| !it.kind.starts_with("coder_")).map(describe).collect()
    }

    /// The addresses that the plan destroys or replaces, except Coder's own resources.
    pub(crate) fn destroyed(&self) -> impl Iterator<Item = &str> {
        let gone = self.managed().filter(|it| it.change.does("delete"));
        gone.filter(|it| !it.kind.starts_with("coder_")).map(|it| it.address.as_str())
    }

    pub(crate) fn replacements(&self) -> Vec<Replacement> {
        let replacement = |resource: &ResourceChange| Replacement {
            address: resource.address.clone(),
            reason: resource.action_reason.clone(),
            paths: resource.change.replace_paths.clone(),
        };
        self.replaced().map(replacement).collect()
    }

    pub(crate) fn changes(&self) -> Vec<PlannedChange> {
        let planned = |ResourceChange { address, kind, change, .. }: &ResourceChange| {
            Some(PlannedChange {
                address: address.clone(),
                kind: kind.clone(),
                action: change.action()?,
            })
        };
        self.managed().filter_map(planned).collect()
    }

    /// Every value that the plan marks as sensitive, old or new.
    pub(crate) fn secrets(&self) -> impl Iterator<Item = &Value> {
        let changes = self.resource_changes.iter().map(|resource| &resource.change);
        changes.chain(self.output_changes.values()).flat_map(|change| &change.secrets)
    }
}

impl Values {
    /// The managed instances, by address.
    pub(crate) fn resources(&self) -> Vec<Resource> {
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

pub(crate) fn without_secrets(mut outputs: BTreeMap<String, Output>) -> BTreeMap<String, Output> {
    outputs.values_mut().filter(|output| output.sensitive).for_each(|output| output.value = None);
    outputs
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use tfleet_types::Changes;

    use super::*;

    #[test]
    fn losses_name_each_attribute_and_show_no_sensitive_value() {
        let change = json!({
            "actions": ["delete", "create"],
            "replace_paths": [["disk", 0, "zone"], ["key"], ["tags"], ["login", "user"], ["image"]],
            "before": {"disk": [{"zone": "a"}], "key": "k1", "tags": {"t": "1"}, "image": "old"},
            "after": {"disk": [{"zone": "b"}], "key": "k2", "tags": {"t": "2"}},
            "before_sensitive": {"key": true, "disk": [{}]},
            "after_sensitive": {"tags": {"t": true}, "login": true},
            "after_unknown": {"image": true},
        });
        let of = |kind: &str| json!({"address": format!("{kind}.x"), "mode": "managed", "type": kind, "change": change});
        let plan = json!({"resource_changes": [of("vm"), of("coder_agent")]});
        let hidden = "(sensitive) -> (sensitive)";
        assert_eq!(
            serde_json::from_str::<Plan>(&plan.to_string()).unwrap().losses(),
            [format!(
                r#"vm.x (disk.0.zone: "a" -> "b"; key: {hidden}; tags: {hidden}; login.user: {hidden}; image: "old" -> (known after apply))"#
            )]
        );
    }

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
