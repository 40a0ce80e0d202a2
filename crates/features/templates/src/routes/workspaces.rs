//! The HTTP routes for workspaces made from templates, and for budgets.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use tfleet_api_types::{
    BudgetRequest, BudgetsView, BuildRequest, BuildResponse, BuildView, LifecycleFilter,
    LifecycleView, Page, PageQuery,
};
use tfleet_control::Control;
use tfleet_http::extract::{Body, IdempotencyKey, Path, Query, User};
use tfleet_http::{Answer, Refusal, Routes, routes};
use tfleet_types::{Schedule, TeamName, WorkspaceName};

pub(super) fn routes() -> Routes {
    routes![
        list_lifecycles,
        show_lifecycle,
        list_builds,
        request_build,
        set_schedule,
        show_budgets,
        set_budget
    ]
}

/// List the workspaces that were made from templates, by name.
#[utoipa::path(get, path = "/lifecycles", params(LifecycleFilter, PageQuery),
    responses((status = 200, description = "A page of workspaces", body = Page<LifecycleView>)))]
async fn list_lifecycles(
    State(control): State<Arc<Control>>,
    User(user): User,
    Query(filter): Query<LifecycleFilter>,
    Query(page): Query<PageQuery>,
) -> Answer<Page<LifecycleView>> {
    Ok(Json(crate::list_lifecycles(&control, &user, &filter, &page).await?))
}

/// Show a workspace's template, owner, status, values and schedule.
#[utoipa::path(get, path = "/workspaces/{name}/lifecycle", params(("name" = WorkspaceName, Path)),
    responses((status = 200, description = "The workspace", body = LifecycleView)))]
async fn show_lifecycle(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
) -> Answer<LifecycleView> {
    Ok(Json(crate::show_lifecycle(&control, &user, &name).await?))
}

/// List a workspace's builds, newest first.
#[utoipa::path(get, path = "/workspaces/{name}/builds", params(("name" = WorkspaceName, Path), PageQuery),
    responses((status = 200, description = "A page of builds", body = Page<BuildView>)))]
async fn list_builds(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
    Query(page): Query<PageQuery>,
) -> Answer<Page<BuildView>> {
    Ok(Json(crate::list_builds(&control, &user, &name, &page).await?))
}

/// Create, start, stop, update or delete a workspace.
#[utoipa::path(post, path = "/workspaces/{name}/builds", params(("name" = WorkspaceName, Path),
    ("Idempotency-Key" = Option<String>, Header, description = "A repeat makes no second job")),
    request_body = BuildRequest,
    responses((status = 202, description = "Queued", body = BuildResponse)))]
async fn request_build(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
    IdempotencyKey(key): IdempotencyKey,
    Body(request): Body<BuildRequest>,
) -> Result<(StatusCode, Json<BuildResponse>), Refusal> {
    Ok((
        StatusCode::ACCEPTED,
        Json(crate::request_build(&control, &user, &name, &request, key.as_deref()).await?),
    ))
}

/// Change the given parts of a schedule. An empty pattern or a zero turns that part off.
#[utoipa::path(post, path = "/workspaces/{name}/schedule", params(("name" = WorkspaceName, Path)),
    request_body = Schedule,
    responses((status = 200, description = "The workspace", body = LifecycleView)))]
async fn set_schedule(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(name): Path<WorkspaceName>,
    Body(change): Body<Schedule>,
) -> Answer<LifecycleView> {
    Ok(Json(crate::set_schedule(&control, &user, &name, &change).await?))
}

/// Show a team's daily budgets, and what is spent.
#[utoipa::path(get, path = "/teams/{team}/budgets", params(("team" = TeamName, Path)),
    responses((status = 200, description = "The budgets", body = BudgetsView)))]
async fn show_budgets(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(team): Path<TeamName>,
) -> Answer<BudgetsView> {
    Ok(Json(crate::show_budgets(&control, &user, &team).await?))
}

/// Set or remove a daily budget.
#[utoipa::path(post, path = "/teams/{team}/budgets", params(("team" = TeamName, Path)),
    request_body = BudgetRequest,
    responses((status = 200, description = "The budgets", body = BudgetsView)))]
async fn set_budget(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(team): Path<TeamName>,
    Body(request): Body<BudgetRequest>,
) -> Answer<BudgetsView> {
    Ok(Json(crate::set_budget(&control, &user, &team, &request).await?))
}
