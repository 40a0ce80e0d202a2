use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use tfleet_control::Control;
use tfleet_model::wire::{Page, PageQuery, StateDownload, StatePush, StateQuery, WorkspaceView};
use tfleet_model::{StateVersion, WorkspaceName};
use utoipa_axum::routes;

use crate::extract::{Body, Path, Query, User};
use crate::{Answer, Routes};

pub(crate) fn routes() -> Routes {
    Routes::default()
        .routes(routes!(list_workspaces))
        .routes(routes!(show_workspace))
        .routes(routes!(resume_workspace))
        .routes(routes!(pull_state))
        .routes(routes!(list_states, push_state))
}

/// List workspaces by name.
#[utoipa::path(get, path = "/workspaces", params(PageQuery),
    responses((status = 200, description = "A page of workspaces", body = Page<WorkspaceView>)))]
async fn list_workspaces(
    State(control): State<Arc<Control>>,
    User(user): User,
    Query(page): Query<PageQuery>,
) -> Answer<Page<WorkspaceView>> {
    Ok(Json(control.list_workspaces(&user, &page).await?))
}

/// Show a workspace.
#[utoipa::path(get, path = "/workspaces/{name}", params(("name" = WorkspaceName, Path)),
    responses((status = 200, description = "The workspace", body = WorkspaceView)))]
async fn show_workspace(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
) -> Answer<WorkspaceView> {
    Ok(Json(control.show_workspace(&user, &name).await?))
}

/// Let applies go on after one was cut off.
#[utoipa::path(post, path = "/workspaces/{name}/resume", params(("name" = WorkspaceName, Path)),
    responses((status = 200, description = "The workspace", body = WorkspaceView)))]
async fn resume_workspace(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
) -> Answer<WorkspaceView> {
    Ok(Json(control.resume_workspace(&user, &name).await?))
}

/// Get a URL for a managed state.
#[utoipa::path(get, path = "/workspaces/{name}/state",
    params(("name" = WorkspaceName, Path), StateQuery),
    responses((status = 200, description = "Where to download", body = StateDownload)))]
async fn pull_state(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
    Query(query): Query<StateQuery>,
) -> Answer<StateDownload> {
    Ok(Json(control.pull_state(&user, &name, query.version).await?))
}

/// List state versions, newest first.
#[utoipa::path(get, path = "/workspaces/{name}/states",
    params(("name" = WorkspaceName, Path), PageQuery),
    responses((status = 200, description = "A page of versions", body = Page<StateVersion>)))]
async fn list_states(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
    Query(page): Query<PageQuery>,
) -> Answer<Page<StateVersion>> {
    Ok(Json(control.list_states(&user, &name, &page).await?))
}

/// Make an uploaded state current.
#[utoipa::path(post, path = "/workspaces/{name}/states", params(("name" = WorkspaceName, Path)),
    request_body = StatePush,
    responses((status = 200, description = "The current version", body = StateVersion)))]
async fn push_state(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
    Body(push): Body<StatePush>,
) -> Answer<StateVersion> {
    Ok(Json(control.push_state(&user, &name, &push).await?))
}
