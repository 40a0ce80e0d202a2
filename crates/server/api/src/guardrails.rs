//! Routes for approvals, overrides and the rotation of keys.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use tfleet_api_types::{
    BreakGlassRequest, JobView, KeyRingView, OverrideRequest, PlanReview, RotateRequest,
    WorkspaceView,
};
use tfleet_control::Control;
use tfleet_http::extract::Lease;
use tfleet_http::extract::{Body, Path, User};
use tfleet_http::{Answer, Routes, routes};
use tfleet_types::{JobId, KeyKind, WorkspaceName};

pub(crate) fn routes() -> Routes {
    routes![
        approve,
        override_policies,
        break_glass,
        review_plan,
        list_key_rings,
        rotate_key,
        retire_key
    ]
}

/// Approve a plan, for the rules that ask for it.
#[utoipa::path(post, path = "/jobs/{id}/approve", params(("id" = JobId, Path)),
    responses((status = 200, description = "The plan", body = JobView)))]
async fn approve(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(id): Path<JobId>,
) -> Answer<JobView> {
    Ok(Json(control.jobs().approve(&user, &id).await?))
}

/// Override the soft-mandatory policies that a plan fails.
#[utoipa::path(post, path = "/jobs/{id}/override", params(("id" = JobId, Path)), request_body = OverrideRequest,
    responses((status = 200, description = "The plan", body = JobView)))]
async fn override_policies(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(id): Path<JobId>,
    Body(request): Body<OverrideRequest>,
) -> Answer<JobView> {
    Ok(Json(control.jobs().override_policies(&user, &id, &request.reason).await?))
}

/// Let the calling admin do without approvals in a workspace, for a time.
#[utoipa::path(post, path = "/workspaces/{name}/break-glass", params(("name" = WorkspaceName, Path)), request_body = BreakGlassRequest,
    responses((status = 200, description = "The workspace", body = WorkspaceView)))]
async fn break_glass(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
    Body(request): Body<BreakGlassRequest>,
) -> Answer<WorkspaceView> {
    Ok(Json(control.workspaces().break_glass(&user, &name, &request).await?))
}

/// Have the policies evaluated on the plan that the job has uploaded.
#[utoipa::path(post, path = "/agent/review", responses((status = 200, description = "The verdict, and what the plan lacks", body = PlanReview)))]
async fn review_plan(
    State(control): State<Arc<Control>>,
    Lease(lease): Lease,
) -> Answer<PlanReview> {
    Ok(Json(control.agents().review_plan(&lease).await?))
}

/// List the versions of the fleet's keys.
#[utoipa::path(get, path = "/key-rings", responses((status = 200, description = "The keys, without their values", body = Vec<KeyRingView>)))]
async fn list_key_rings(
    State(control): State<Arc<Control>>,
    User(user): User,
) -> Answer<Vec<KeyRingView>> {
    Ok(Json(control.vault().list_keys(&user).await?))
}

/// Add a new version of a key.
#[utoipa::path(post, path = "/key-rings/{kind}/rotate", params(("kind" = KeyKind, Path)), request_body = RotateRequest,
    responses((status = 200, description = "The key's versions", body = KeyRingView)))]
async fn rotate_key(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(kind): Path<KeyKind>,
    Body(request): Body<RotateRequest>,
) -> Answer<KeyRingView> {
    Ok(Json(control.vault().rotate_key(&user, kind, &request).await?))
}

/// Delete a key's old versions now.
#[utoipa::path(post, path = "/key-rings/{kind}/retire", params(("kind" = KeyKind, Path)),
    responses((status = 200, description = "The key's versions", body = KeyRingView)))]
async fn retire_key(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(kind): Path<KeyKind>,
) -> Answer<KeyRingView> {
    Ok(Json(control.vault().retire_key(&user, kind).await?))
}
