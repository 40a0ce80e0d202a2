//! Routes for the fleet's status, the audit log and sign-in tickets.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use tfleet_api_types::{AuditFilter, Page, PageQuery, SignInTicket, StatusView};
use tfleet_control::Control;
use tfleet_http::extract::{Bearer, Path, Query, User};
use tfleet_http::{Answer, Routes, routes};
use tfleet_types::{AuditEntry, TeamName};

pub(crate) fn routes() -> Routes {
    routes![show_status, list_audit, issue_ticket]
}

/// Show the pools, the runners, the unfinished jobs and what each job is waiting for.
#[utoipa::path(get, path = "/status", responses((status = 200, description = "The fleet", body = StatusView)))]
async fn show_status(State(control): State<Arc<Control>>, User(user): User) -> Answer<StatusView> {
    Ok(Json(control.fleet().status(&user).await?))
}

/// List a team's audit log, newest first.
#[utoipa::path(get, path = "/teams/{team}/audit", params(("team" = TeamName, Path), AuditFilter, PageQuery),
    responses((status = 200, description = "A page of entries", body = Page<AuditEntry>)))]
async fn list_audit(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(team): Path<TeamName>,
    Query(filter): Query<AuditFilter>,
    Query(page): Query<PageQuery>,
) -> Answer<Page<AuditEntry>> {
    Ok(Json(control.audit_log().list_audit(&user, &team, &filter, &page).await?))
}

/// Get a single-use ticket that signs a browser in to the console.
#[utoipa::path(post, path = "/tickets", responses((status = 200, description = "The ticket", body = SignInTicket)))]
async fn issue_ticket(
    State(control): State<Arc<Control>>,
    Bearer(token): Bearer,
) -> Answer<SignInTicket> {
    Ok(Json(control.identity().issue_ticket(&token).await?))
}
