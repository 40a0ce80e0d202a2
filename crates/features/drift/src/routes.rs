//! The HTTP routes for drift checks.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use tfleet_api_types::{DriftRequest, DriftView};
use tfleet_control::Control;
use tfleet_http::extract::{Body, Path, User};
use tfleet_http::{Answer, Routes, routes};
use tfleet_types::WorkspaceName;

/// The routes that the `api` function serves under its prefix.
pub fn routes() -> Routes {
    routes![show_drift, set_drift, check_drift]
}

/// Show a workspace's drift.
#[utoipa::path(get, path = "/workspaces/{name}/drift", params(("name" = WorkspaceName, Path)),
    responses((status = 200, description = "Its drift", body = DriftView)))]
async fn show_drift(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
) -> Answer<DriftView> {
    Ok(Json(crate::show_drift(&control, &user, &name).await?))
}

/// Set how often a workspace is checked for drift, and whether drift is corrected.
#[utoipa::path(put, path = "/workspaces/{name}/drift", params(("name" = WorkspaceName, Path)),
    request_body = DriftRequest,
    responses((status = 200, description = "Its drift", body = DriftView)))]
async fn set_drift(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
    Body(request): Body<DriftRequest>,
) -> Answer<DriftView> {
    Ok(Json(crate::set_drift(&control, &user, &name, &request).await?))
}

/// Check a workspace for drift now, unless a check is running.
#[utoipa::path(post, path = "/workspaces/{name}/drift/checks", params(("name" = WorkspaceName, Path)),
    responses((status = 200, description = "Its drift, with the check in `running`", body = DriftView)))]
async fn check_drift(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
) -> Answer<DriftView> {
    Ok(Json(crate::check_now(&control, &user, &name).await?))
}
