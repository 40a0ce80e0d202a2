//! Locking and unlocking a workspace.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::routing::post;
use tfleet_api_types::WorkspaceView;
use tfleet_control::{Control, Error, Result, workspace_of};
use tfleet_http::extract::{Path, User};
use tfleet_http::{Routes, routes};
use tfleet_types::{Principal, Problem, ProblemCode, Role, WorkspaceKey, WorkspaceName};

use crate::jsonapi::one;
use crate::workspaces::resource;
use crate::{Answer, Caller, Router, state_uploads};

pub(crate) fn routes() -> Router {
    Router::new()
        .route("/workspaces/{id}/actions/lock", post(lock))
        .route(
            "/workspaces/{id}/actions/unlock",
            post(async |caller, id| unlock(caller, id, false).await),
        )
        .route(
            "/workspaces/{id}/actions/force-unlock",
            post(async |caller, id| unlock(caller, id, true).await),
        )
}

/// The routes that this feature adds to tfleet's own API.
pub fn api() -> Routes {
    routes![unlock_workspace]
}

async fn lock(caller: Caller, Path(id): Path<String>) -> Answer {
    let at = caller.workspace(&id).await?.key();
    match caller.control.states().lock(caller.user()?, &at).await {
        // A client takes any 409 to mean "held", and would hide the text of a rule's refusal.
        Err(Error::Refused(problem))
            if matches!(problem.code, ProblemCode::Conflict | ProblemCode::Frozen) =>
        {
            Err(Problem { code: ProblemCode::Invalid, ..problem }.into())
        }
        locked => one(resource(&caller, &locked?)),
    }
}

async fn unlock(caller: Caller, Path(id): Path<String>, force: bool) -> Answer {
    let at = caller.workspace(&id).await?.key();
    match release(&caller.control, caller.user()?, &at, force).await {
        Err(Error::Refused(problem)) => {
            Err(Problem { code: ProblemCode::Forbidden, ..problem }.into())
        }
        released => {
            released?;
            one(resource(&caller, &caller.workspace(&id).await?))
        }
    }
}

/// An engine that was killed may have uploaded a state and never asked what became of it.
async fn release(
    control: &Control,
    user: &Principal,
    at: &WorkspaceKey,
    force: bool,
) -> Result<WorkspaceView> {
    user.require(Role::Applier, "unlock a workspace")?;
    state_uploads::settle_all(control, at).await?;
    control.states().unlock(user, at, force).await
}

/// Break the lock of an engine that ran on a user's machine.
#[utoipa::path(post, path = "/workspaces/{name}/unlock", params(("name" = WorkspaceName, Path)),
    responses((status = 200, description = "The workspace", body = WorkspaceView)))]
async fn unlock_workspace(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
) -> tfleet_http::Answer<WorkspaceView> {
    let workspace = control.workspaces().workspace(&workspace_of(&user, &name)).await?;
    Ok(Json(release(&control, &user, &workspace.key(), true).await?))
}
