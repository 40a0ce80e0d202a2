//! Routes for workspaces, their outputs and state, and recovery.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use tfleet_api_types::{
    Download, JobView, Page, PageQuery, ResumeQuery, Rollback, StateDownload, StatePush,
    StateQuery, WorkspaceView,
};
use tfleet_control::Control;
use tfleet_http::extract::{Body, IdempotencyKey, Path, Query, User};
use tfleet_http::{Answer, Refusal, Routes, routes};
use tfleet_types::{Output, StateEdit, StateVersion, WorkspaceName};

use crate::jobs::accepted;

pub(crate) fn routes() -> Routes {
    routes![
        list_workspaces,
        show_workspace,
        show_outputs,
        resume_workspace,
        salvaged_steps,
        submit_recovery,
        roll_back,
        pull_state,
        list_states,
        push_state
    ]
}

/// List workspaces by name.
#[utoipa::path(get, path = "/workspaces", params(PageQuery),
    responses((status = 200, description = "A page of workspaces", body = Page<WorkspaceView>)))]
async fn list_workspaces(
    State(control): State<Arc<Control>>,
    User(user): User,
    Query(page): Query<PageQuery>,
) -> Answer<Page<WorkspaceView>> {
    Ok(Json(control.workspaces().list_workspaces(&user, &page).await?))
}

/// Show a workspace.
#[utoipa::path(get, path = "/workspaces/{name}", params(("name" = WorkspaceName, Path)),
    responses((status = 200, description = "The workspace", body = WorkspaceView)))]
async fn show_workspace(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
) -> Answer<WorkspaceView> {
    Ok(Json(control.workspaces().show_workspace(&user, &name).await?))
}

/// Show a workspace's outputs, with the values of sensitive ones.
#[utoipa::path(get, path = "/workspaces/{name}/outputs", params(("name" = WorkspaceName, Path)),
    responses((status = 200, description = "By name", body = BTreeMap<String, Output>)))]
async fn show_outputs(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
) -> Answer<BTreeMap<String, Output>> {
    Ok(Json(control.states().show_outputs(&user, &name).await?))
}

/// Allow applies again after one was interrupted.
#[utoipa::path(post, path = "/workspaces/{name}/resume", params(("name" = WorkspaceName, Path), ResumeQuery),
    responses((status = 200, description = "The workspace", body = WorkspaceView)))]
async fn resume_workspace(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
    Query(ResumeQuery { job }): Query<ResumeQuery>,
) -> Answer<WorkspaceView> {
    Ok(Json(control.states().resume_workspace(&user, &name, job.as_ref()).await?))
}

/// Get a URL for the steps of a lost apply that were found on its runner's disk.
#[utoipa::path(get, path = "/workspaces/{name}/recovery/steps", params(("name" = WorkspaceName, Path)),
    responses((status = 200, description = "Null if none were", body = Option<Download>)))]
async fn salvaged_steps(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
) -> Answer<Option<Download>> {
    Ok(Json(control.states().salvaged_steps(&user, &name).await?))
}

/// Queue a state edit, with the source and settings of the interrupted apply.
#[utoipa::path(post, path = "/workspaces/{name}/recovery/jobs", request_body = StateEdit,
    params(
        ("name" = WorkspaceName, Path),
        ("Idempotency-Key" = Option<String>, Header, description = "A repeat makes no second job")),
    responses(
        (status = 202, description = "Queued", body = JobView),
        (status = 200, description = "The job that this key made before", body = JobView)))]
async fn submit_recovery(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
    IdempotencyKey(key): IdempotencyKey,
    Body(edit): Body<StateEdit>,
) -> Result<(StatusCode, Json<JobView>), Refusal> {
    Ok(accepted(control.states().submit_recovery(&user, &name, edit, key.as_deref()).await?))
}

/// Make a stored version of the state current.
#[utoipa::path(post, path = "/workspaces/{name}/rollback", params(("name" = WorkspaceName, Path)),
    request_body = Rollback,
    responses((status = 200, description = "The current version", body = StateVersion)))]
async fn roll_back(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
    Body(Rollback { version }): Body<Rollback>,
) -> Answer<StateVersion> {
    Ok(Json(control.states().roll_back(&user, &name, version).await?))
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
    Ok(Json(control.states().pull_state(&user, &name, query.version).await?))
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
    Ok(Json(control.states().list_states(&user, &name, &page).await?))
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
    Ok(Json(control.states().push_state(&user, &name, &push).await?))
}
