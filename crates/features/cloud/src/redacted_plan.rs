//! A plan as JSON: whole for `show -json`, and redacted for `show` and `-generate-config-out`.

use axum::Json;
use axum::routing::get;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use tfleet_api_types::PlanFormat;
use tfleet_control::AuditEvent;
use tfleet_http::extract::Path;
use tfleet_types::{AuditAction, Digest, Problem, Role};

use crate::{Answer, Caller, Router, ids, redirect_to_blob, runs};

/// The plan is parsed in memory.
const PLAN_BYTES: u64 = 64 << 20;

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/plans/{id}/json-output", get(whole))
        .route("/plans/{id}/json-output-redacted", get(redacted))
}

async fn whole(caller: Caller, Path(id): Path<String>) -> Answer {
    let job = ids::job_in("plan", &id)?;
    let download =
        caller.control.jobs().download_plan(caller.user()?, &job, PlanFormat::Json).await?;
    Ok(redirect_to_blob(&download.from))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Plan {
    format_version: String,
    resource_changes: Vec<ResourceChange>,
    resource_drift: Vec<ResourceChange>,
    output_changes: std::collections::BTreeMap<String, Change>,
    relevant_attributes: Vec<Value>,
}

#[derive(serde::Serialize, Deserialize)]
struct ResourceChange {
    mode: String,
    #[serde(rename = "type")]
    kind: String,
    provider_name: String,
    change: Change,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

#[derive(Default, serde::Serialize, Deserialize)]
#[serde(default)]
struct Change {
    before: Value,
    after: Value,
    before_sensitive: Value,
    after_sensitive: Value,
    after_unknown: Value,
    #[serde(flatten)]
    rest: Map<String, Value>,
}

async fn redacted(caller: Caller, Path(id): Path<String>) -> Answer<Json<Value>> {
    let (user, control) = (caller.user()?, &caller.control);
    let run = runs::find(&caller, "plan", &id).await?;
    let job = run.own_plan.unwrap_or(run.planner);
    let missing = || Problem::conflict(format!("{} has no plan", job.id));
    let digest = job.artifacts.plan_json.as_ref().ok_or_else(missing)?;
    let json = control.jobs().read_artifact(&job, digest, PLAN_BYTES).await?.ok_or_else(missing)?;
    // Serde's own message could quote a secret.
    let plan = serde_json::from_slice(&json)
        .map_err(|_| Problem::invalid("the plan's JSON cannot be read"))?;
    // A value may hold a secret that only the log's masking knows of.
    let shows_values = user.role >= Role::Applier;
    if shows_values {
        let event = AuditEvent::new(AuditAction::ReadState, "the plan's JSON, redacted");
        control.audit_log().audit(user, event.of_job(&job)).await?;
    }
    Ok(Json(redact(plan, shows_values, &control.nonce())))
}

fn redact(mut plan: Plan, shows_values: bool, salt: &str) -> Value {
    let mut schemas = json!({});
    for ResourceChange { mode, kind, provider_name, change, .. } in
        plan.resource_changes.iter_mut().chain(&mut plan.resource_drift)
    {
        // The engine renders nothing without a schema, but takes a `dynamic` attribute as it comes.
        let group = if mode == "data" { "data_source_schemas" } else { "resource_schemas" };
        let attributes = &mut schemas[&*provider_name][group][&*kind]["block"]["attributes"];
        let values = [&change.before, &change.after, &change.after_unknown];
        let names: Vec<_> =
            values.into_iter().filter_map(Value::as_object).flat_map(Map::keys).cloned().collect();
        names.iter().for_each(|name| attributes[name] = json!({"type": "dynamic"}));
        let all_hidden = names.into_iter().map(|name| (name, Value::Bool(true))).collect();
        change.redact((!shows_values).then_some(Value::Object(all_hidden)), salt);
    }
    for change in plan.output_changes.values_mut() {
        change.redact((!shows_values).then_some(Value::Bool(true)), salt);
    }
    json!({
        "plan_format_version": plan.format_version,
        "provider_format_version": "1.0",
        "resource_changes": plan.resource_changes,
        "resource_drift": plan.resource_drift,
        "output_changes": plan.output_changes,
        "relevant_attributes": plan.relevant_attributes,
        "provider_schemas": schemas,
    })
}

impl Change {
    fn redact(&mut self, mask: Option<Value>, salt: &str) {
        if let Some(mask) = mask {
            (self.before_sensitive, self.after_sensitive) = (mask.clone(), mask);
            self.rest.retain(|key, _| !key.ends_with("_identity"));
        }
        // A value that is secret on one side only is still the same secret on the other.
        for mask in [&self.before_sensitive, &self.after_sensitive] {
            hide(&mut self.before, mask, salt);
            hide(&mut self.after, mask, salt);
        }
    }
}

/// Replaces each value that `mask` marks by a hash, so that the engine still sees which ones change.
fn hide(value: &mut Value, mask: &Value, salt: &str) {
    match (value, mask) {
        (Value::Null, _) => {}
        (value, Value::Bool(true)) => *value = Digest::of(format!("{salt}{value}")).as_str().into(),
        (Value::Object(values), _) => {
            values.iter_mut().for_each(|(key, it)| hide(it, &mask[key], salt))
        }
        (Value::Array(values), _) => {
            values.iter_mut().enumerate().for_each(|(at, it)| hide(it, &mask[at], salt))
        }
        _ => {}
    }
}
