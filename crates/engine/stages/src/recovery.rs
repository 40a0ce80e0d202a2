//! Finds the resources that an interrupted apply may have created but not saved in the state.
//!
//! The engine's logged steps are evidence, but the last ones may have been lost with the runner. So
//! the plan decides: every resource that it would create and the state lacks is listed.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tfleet_files::read_json;
use tfleet_types::{Result, Step, StepStatus, without_indexes};

use crate::importable::is_importable;
use crate::show::Plan;

/// How certain it is that a resource exists.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Evidence {
    /// The engine reported that the resource was created.
    Made,
    /// The engine had begun to create the resource.
    Begun,
    /// The resource was in the plan, and nothing more is known.
    Planned,
}

/// A resource that may exist, but is not in the state.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Missing {
    pub address: String,
    pub evidence: Evidence,
    /// The resource's id. Null if it is unknown, or the resource cannot be imported by its id.
    pub id: Option<String>,
    /// The state still has the old object at this address, which the resource was to replace.
    pub shadowed: bool,
}

/// The latest logged step of each resource creation, by address.
#[derive(Default)]
pub struct Ledger(BTreeMap<String, Step>);

impl Ledger {
    /// Records a step. Steps may arrive twice, and in any order.
    pub fn note(&mut self, step: Step) {
        let is_later =
            |known: &Step| (step.status, step.id.is_some()) > (known.status, known.id.is_some());
        if step.action == "create" && self.0.get(&step.address).is_none_or(is_later) {
            self.0.insert(step.address.clone(), step);
        }
    }

    /// Lists missing resources, most certain first. Without `state`, lists all that `plan` creates.
    pub fn missing(&self, plan: &Path, state: Option<&Path>) -> Result<Vec<Missing>> {
        let state = state.map(read_json::<State>).transpose()?.unwrap_or_default().ids();
        let plan: Plan = read_json(plan)?;
        let deleted_ids = plan.deleted_ids();
        let judge = |address: &str| {
            let step = self.0.get(address);
            let evidence = match step.map(|step| step.status) {
                Some(StepStatus::Finished) => Evidence::Made,
                Some(StepStatus::Started | StepStatus::Failed) => Evidence::Begun,
                None => Evidence::Planned,
            };
            let id = step.and_then(|step| step.id.clone()).filter(|_| evidence == Evidence::Made);
            let stored = state.get(address);
            // Only the id distinguishes a new object from the old one at the same address.
            let is_stored = stored.is_some_and(|stored| match (&id, deleted_ids.get(address)) {
                (Some(made), _) => stored.as_ref() == Some(made),
                (None, Some(old)) => stored.as_deref() != *old,
                (None, None) => true,
            });
            (!is_stored).then(|| Missing {
                address: address.to_owned(),
                evidence,
                id: id.filter(|id| is_importable(&type_of(address), id)),
                shadowed: stored.is_some(),
            })
        };
        let mut missing: Vec<_> = plan.creations().filter_map(judge).collect();
        missing.sort_by_key(|resource| resource.evidence);
        Ok(missing)
    }
}

fn type_of(address: &str) -> String {
    without_indexes(address).rsplit('.').nth(1).unwrap_or_default().to_owned()
}

/// Writes an `import` block for each of `missing`. A block without an id is commented out, for a
/// person to complete.
pub fn import_blocks(missing: &[Missing]) -> String {
    let mut blocks = String::new();
    for Missing { address, evidence, id, shadowed } in missing {
        // An address may hold any text in its key, and a line break would end a comment.
        let address = address.replace(char::is_control, "\u{fffd}");
        let note = match (evidence, id) {
            (Evidence::Made, Some(_)) => "It was made.",
            (Evidence::Made, None) => {
                "It was made, but no id is known to import it by. See its type's documentation."
            }
            (Evidence::Begun, _) => "It was being made, and may exist.",
            (Evidence::Planned, _) => "It was planned, and is not known to have been begun.",
        };
        let _ = writeln!(blocks, "# {note}");
        if *shadowed {
            blocks +=
                "# The state has the old object here. To import, `tfleet state rm` that first.\n";
        }
        let quoted = as_hcl(&id.as_deref().unwrap_or_default().into());
        let block = format!("import {{\n  to = {address}\n  id = {quoted}\n}}");
        for line in block.lines() {
            let _ = writeln!(blocks, "{}{line}", if id.is_some() { "" } else { "# " });
        }
        blocks.push('\n');
    }
    blocks
}

/// Formats a string or a number as an HCL literal.
fn as_hcl(value: &Value) -> String {
    value.to_string().replace("${", "$${").replace("%{", "%%{")
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    resources: Vec<Resource>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resource {
    module: Option<String>,
    mode: String,
    #[serde(rename = "type")]
    kind: String,
    name: String,
    instances: Vec<Instance>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Instance {
    index_key: Option<Value>,
    deposed: Option<String>,
    attributes: Attributes,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Attributes {
    id: Value,
}

impl State {
    /// The id of the object at each address.
    fn ids(self) -> BTreeMap<String, Option<String>> {
        let mut ids = BTreeMap::new();
        for Resource { module, kind, name, instances, .. } in
            self.resources.into_iter().filter(|r| r.mode == "managed")
        {
            let module = module.map(|module| module + ".").unwrap_or_default();
            for instance in instances.into_iter().filter(|instance| instance.deposed.is_none()) {
                let index =
                    instance.index_key.map(|key| format!("[{}]", as_hcl(&key))).unwrap_or_default();
                ids.insert(
                    format!("{module}{kind}.{name}{index}"),
                    instance.attributes.id.as_str().map(str::to_owned),
                );
            }
        }
        ids
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_an_id_that_imports_is_ready() {
        for (address, id, is_ready) in [
            (r#"module.m["a.b"].aws_instance.a[0]"#, "i-1", true),
            ("random_uuid.a", "8445c209", true),
            ("module.m.random_pet.a", "neat-kit", false),
            ("acme_secret.a", "none", false),
            ("aws_iam_role_policy_attachment.a", "role-2026", false),
            ("aws_route.a", "r-rtb-1", false),
        ] {
            assert_eq!(is_importable(&type_of(address), id), is_ready, "{address}");
        }
    }

    #[test]
    fn all_that_was_planned_and_is_not_in_the_state_is_named_with_what_is_known() {
        let change = |address: &str, actions: &[&str]| {
            let change = json!({"actions": actions, "before": {"id": "old"}});
            json!({"address": address, "mode": "managed", "change": change})
        };
        let (create, replace) = (&["create"][..], &["delete", "create"][..]);
        let plan = json!({
            "resource_changes": [
                change("a.planned", create), change("a.begun", create), change("a.made", create),
                change(r#"module.m.a.saved["$${k}"]"#, create), change("a.updated", &["update"]),
                change("a.replaced", replace), change("a.shadowed", replace),
                change("a.tainted", replace), change("a.vanished", create),
            ],
            "resource_drift": [change("a.vanished", &["delete"])],
        });
        let stored = |(name, id)| {
            let instances = [json!({"attributes": {"id": id}})];
            json!({"mode": "managed", "type": "a", "name": name, "instances": instances})
        };
        let ids = [
            ("saved", "1"),
            ("replaced", "new"),
            ("tainted", "new"),
            ("shadowed", "old"),
            ("vanished", "old"),
        ];
        let mut state = json!({"resources": ids.map(stored)});
        state["resources"][0]["module"] = json!("module.m");
        state["resources"][0]["instances"][0]["index_key"] = json!("${k}");
        let dir = tempfile::tempdir().unwrap();
        let [plan, state] = [("plan", plan), ("state", state)].map(|(name, json)| {
            std::fs::write(dir.path().join(name), json.to_string()).unwrap();
            dir.path().join(name)
        });

        let mut ledger = Ledger::default();
        for (address, status, id) in [
            ("a.made", StepStatus::Finished, Some("x\"${y}")),
            ("a.made", StepStatus::Started, None),
            ("a.begun", StepStatus::Started, None),
            ("a.tainted", StepStatus::Started, None),
            ("a.replaced", StepStatus::Finished, Some("new")),
            ("a.shadowed", StepStatus::Finished, Some("new")),
        ] {
            ledger.note(Step {
                address: address.into(),
                action: "create".into(),
                status,
                id: id.map(Into::into),
            });
        }
        let missing = ledger.missing(&plan, Some(&state)).unwrap();
        let named: Vec<_> = missing.iter().map(|m| (&*m.address, m.evidence, m.shadowed)).collect();
        use Evidence::{Begun, Made, Planned};
        assert_eq!(
            named,
            [
                ("a.made", Made, false),
                ("a.shadowed", Made, true),
                ("a.begun", Begun, false),
                ("a.planned", Planned, false),
                ("a.vanished", Planned, true)
            ]
        );
        assert_eq!(ledger.missing(&plan, None).unwrap().len(), 8);

        let blocks = import_blocks(&missing);
        assert!(
            blocks.contains("\nimport {\n  to = a.made\n  id = \"x\\\"$${y}\"\n}\n"),
            "{blocks}"
        );
        assert_eq!(blocks.parse::<hcl_edit::structure::Body>().unwrap().blocks().count(), 2);
    }
}
