//! The routes that tie workspaces to names, roots and backends.

use std::sync::Arc;
use tfleet_api_types::CloudBlockReport;
use tfleet_api_types::SettingsRequest;

use axum::Json;
use axum::extract::State;
use tfleet_api_types::{
    BindRequest, DeleteRequest, RenameRequest, RootOutputs, RootQuery, RootView, WorkspaceView,
};
use tfleet_control::Control;
use tfleet_http::extract::{Body, Lease, Path, User};
use tfleet_http::{Answer, Routes, routes};
use tfleet_types::{BackendState, RootId, WorkspaceName};

pub(crate) fn routes() -> Routes {
    routes![
        rename_workspace,
        delete_workspace,
        bind_workspace,
        unbind_workspace,
        change_settings,
        cloud_hosts,
        report_cloud_block,
        look_up_root,
        unmatched_globs,
        look_up_root_for_job,
        root_outputs,
        report_backend
    ]
}

/// Rename a workspace.
#[utoipa::path(post, path = "/workspaces/{name}/rename", params(("name" = WorkspaceName, Path)),
    request_body = RenameRequest,
    responses((status = 200, description = "The workspace", body = WorkspaceView)))]
async fn rename_workspace(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
    Body(request): Body<RenameRequest>,
) -> Answer<WorkspaceView> {
    Ok(Json(control.workspaces().rename_workspace(&user, &name, &request).await?))
}

/// Delete a workspace that no template made. Its state versions stay.
#[utoipa::path(post, path = "/workspaces/{name}/delete", params(("name" = WorkspaceName, Path)),
    request_body = DeleteRequest,
    responses((status = 200, description = "The deleted workspace", body = WorkspaceView)))]
async fn delete_workspace(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
    Body(request): Body<DeleteRequest>,
) -> Answer<WorkspaceView> {
    Ok(Json(control.workspaces().delete_ordinary_workspace(&user, &name, &request).await?))
}

/// Bind a workspace to a repository's root, so that the root's pull requests run there.
#[utoipa::path(post, path = "/workspaces/{name}/bind", params(("name" = WorkspaceName, Path)),
    request_body = BindRequest,
    responses((status = 200, description = "The workspace", body = WorkspaceView)))]
async fn bind_workspace(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
    Body(request): Body<BindRequest>,
) -> Answer<WorkspaceView> {
    Ok(Json(control.workspaces().bind_workspace(&user, &name, &request).await?))
}

/// Unbind a workspace from its repository's root.
#[utoipa::path(post, path = "/workspaces/{name}/unbind", params(("name" = WorkspaceName, Path)),
    responses((status = 200, description = "The workspace", body = WorkspaceView)))]
async fn unbind_workspace(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
) -> Answer<WorkspaceView> {
    Ok(Json(control.workspaces().unbind_workspace(&user, &name).await?))
}

/// Change a workspace's settings, or create a workspace with them.
#[utoipa::path(post, path = "/workspaces/{name}/settings", params(("name" = WorkspaceName, Path)),
    request_body = SettingsRequest,
    responses((status = 200, description = "The workspace", body = WorkspaceView)))]
async fn change_settings(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
    Body(request): Body<SettingsRequest>,
) -> Answer<WorkspaceView> {
    Ok(Json(control.workspaces().change_settings(&user, &name, &request).await?))
}

/// List the hosts that mean this fleet in a `cloud` block or a module's source.
#[utoipa::path(get, path = "/cloud/hosts",
    responses((status = 200, description = "The hosts", body = Vec<String>)))]
async fn cloud_hosts(State(control): State<Arc<Control>>, _: User) -> Json<Vec<String>> {
    Json(control.cloud_hosts())
}

/// Report the root's `cloud` block. The job moves to the workspace that the block names.
#[utoipa::path(post, path = "/agent/cloud-block", request_body = CloudBlockReport,
    responses((status = 200, description = "Whether the job has moved", body = bool)))]
async fn report_cloud_block(
    State(control): State<Arc<Control>>,
    Lease(lease): Lease,
    Body(report): Body<CloudBlockReport>,
) -> Answer<bool> {
    Ok(Json(control.agents().report_cloud_block(&lease, &report).await?))
}

/// Find the workspace that a root's jobs run in when they name none.
#[utoipa::path(post, path = "/roots/lookup", request_body = RootQuery,
    responses((status = 200, description = "The root's workspaces", body = RootView)))]
async fn look_up_root(
    State(control): State<Arc<Control>>,
    User(user): User,
    Body(query): Body<RootQuery>,
) -> Answer<RootView> {
    Ok(Json(control.workspaces().look_up_root(&user, &query).await?))
}

/// List the globs of hooks, variable sets, drift rules and notifications that select no workspace.
#[utoipa::path(get, path = "/rules/unmatched",
    responses((status = 200, description = "A sentence for each", body = Vec<String>)))]
async fn unmatched_globs(
    State(control): State<Arc<Control>>,
    User(user): User,
) -> Answer<Vec<String>> {
    Ok(Json(control.workspaces().unmatched_globs(&user).await?))
}

/// Find the workspaces of a root in the job's own repository.
#[utoipa::path(post, path = "/agent/roots/lookup", request_body = RootQuery,
    responses((status = 200, description = "The root's workspaces", body = RootView)))]
async fn look_up_root_for_job(
    State(control): State<Arc<Control>>,
    Lease(lease): Lease,
    Body(query): Body<RootQuery>,
) -> Answer<RootView> {
    Ok(Json(control.workspaces().look_up_root_for_job(&lease, &query).await?))
}

/// Get the current outputs of a root in the job's own repository.
#[utoipa::path(post, path = "/agent/roots/outputs", request_body = RootId,
    responses((status = 200, description = "Null without a managed state", body = Option<RootOutputs>)))]
async fn root_outputs(
    State(control): State<Arc<Control>>,
    Lease(lease): Lease,
    Body(root): Body<RootId>,
) -> Answer<Option<RootOutputs>> {
    Ok(Json(control.agents().root_outputs(&lease, &root).await?))
}

/// Report which state the root's backend holds. Fails if it is not the job's workspace's state.
#[utoipa::path(post, path = "/agent/backend", request_body = BackendState,
    responses((status = 200, description = "Recorded")))]
async fn report_backend(
    State(control): State<Arc<Control>>,
    Lease(lease): Lease,
    Body(found): Body<BackendState>,
) -> Answer<()> {
    Ok(Json(control.agents().report_backend(&lease, &found).await?))
}
