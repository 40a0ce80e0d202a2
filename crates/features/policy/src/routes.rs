//! The routes for policy sets.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use tfleet_api_types::{PolicyPush, PolicySetView, Removed};
use tfleet_control::Control;
use tfleet_http::extract::{Body, Path, User};
use tfleet_http::{Answer, Routes, routes};
use tfleet_types::{JobId, PolicyName};

use crate::{input, sets};

pub fn routes() -> Routes {
    routes![list_policy_sets, push_policy_set, remove_policy_set, show_policy_input]
}

/// List the policy sets of the caller's team.
#[utoipa::path(get, path = "/policies", responses((status = 200, description = "The sets", body = Vec<PolicySetView>)))]
async fn list_policy_sets(
    State(control): State<Arc<Control>>,
    User(user): User,
) -> Answer<Vec<PolicySetView>> {
    Ok(Json(sets::list(&control, &user.team).await?))
}

/// Create or replace a policy set.
#[utoipa::path(put, path = "/policies/{name}", params(("name" = PolicyName, Path)), request_body = PolicyPush,
    responses((status = 200, description = "The set", body = PolicySetView)))]
async fn push_policy_set(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<PolicyName>,
    Body(request): Body<PolicyPush>,
) -> Answer<PolicySetView> {
    Ok(Json(sets::push(&control, &user, &name, request).await?))
}

/// Remove a policy set.
#[utoipa::path(post, path = "/policies/{name}/remove", params(("name" = PolicyName, Path)),
    responses((status = 200, description = "It is gone", body = Removed)))]
async fn remove_policy_set(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<PolicyName>,
) -> Answer<Removed> {
    Ok(Json(Removed { removed: sets::remove(&control, &user, &name).await? }))
}

/// Show the `input.run` that policies get with a job's plan.
#[utoipa::path(get, path = "/jobs/{id}/policy-input", params(("id" = JobId, Path)),
    responses((status = 200, description = "The value of `input.run`", body = Object)))]
async fn show_policy_input(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(id): Path<JobId>,
) -> Answer<serde_json::Value> {
    let job = control.jobs().planner_of(&user, &id).await?;
    let workspace = control.workspaces().workspace_by_key(&job.workspace_key()).await?;
    Ok(Json(input::run_of(&job, &workspace, control.config())))
}
