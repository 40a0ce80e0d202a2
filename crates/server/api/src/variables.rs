//! Routes for variable sets. No route returns a secret's value.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use tfleet_api_types::{
    Page, PageQuery, RemovalRequest, Removed, SetRequest, SetView, VariableRequest, WorkspaceFilter,
};
use tfleet_control::Control;
use tfleet_http::extract::{Body, Path, Query, User};
use tfleet_http::{Answer, Routes, routes};
use tfleet_types::TeamName;

pub(crate) fn routes() -> Routes {
    routes![list_sets, save_set, set_variable, remove_variables]
}

/// List a team's variable sets and workspace variables, or only those that one workspace gets.
#[utoipa::path(get, path = "/teams/{team}/variable-sets",
    params(("team" = TeamName, Path), WorkspaceFilter, PageQuery),
    responses((status = 200, description = "A page of sets", body = Page<SetView>)))]
async fn list_sets(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(team): Path<TeamName>,
    Query(WorkspaceFilter { workspace }): Query<WorkspaceFilter>,
    Query(page): Query<PageQuery>,
) -> Answer<Page<SetView>> {
    Ok(Json(control.vault().list_sets(&user, &team, workspace.as_ref(), &page).await?))
}

/// Create a variable set, or change which workspaces get it.
#[utoipa::path(post, path = "/teams/{team}/variable-sets", params(("team" = TeamName, Path)),
    request_body = SetRequest, responses((status = 200, description = "The set", body = SetView)))]
async fn save_set(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(team): Path<TeamName>,
    Body(request): Body<SetRequest>,
) -> Answer<SetView> {
    Ok(Json(control.vault().save_set(&user, &team, &request).await?))
}

/// Set a variable or a secret.
#[utoipa::path(post, path = "/teams/{team}/variables", params(("team" = TeamName, Path)),
    request_body = VariableRequest,
    responses((status = 200, description = "Its set", body = SetView)))]
async fn set_variable(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(team): Path<TeamName>,
    Body(request): Body<VariableRequest>,
) -> Answer<SetView> {
    Ok(Json(control.vault().set_variable(&user, &team, &request).await?))
}

/// Remove a variable, or a whole set.
#[utoipa::path(post, path = "/teams/{team}/variables/remove", params(("team" = TeamName, Path)),
    request_body = RemovalRequest,
    responses((status = 200, description = "No later job gets it", body = Removed)))]
async fn remove_variables(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(team): Path<TeamName>,
    Body(request): Body<RemovalRequest>,
) -> Answer<Removed> {
    Ok(Json(Removed { removed: control.vault().remove_variables(&user, &team, &request).await? }))
}
