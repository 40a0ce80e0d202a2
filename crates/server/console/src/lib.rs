//! The web console. Pages are rendered on the server with the same control plane calls as the API,
//! so a user has the same permissions in both.
//!
//! All markup is written with `maud`, which checks it at compile time and escapes every value.

mod account;
mod assets;
mod audit;
mod authorize;
mod budgets;
mod chart;
mod cookies;
mod failure;
mod fields;
mod fleet;
mod frame;
mod guard;
mod job;
mod jobs;
mod markdown;
mod parameters;
mod session_path;
mod sign_in;
mod teams;
mod templates;
mod visitor;
mod widgets;
mod workspaces;

use std::sync::Arc;

use axum::response::Redirect;
use axum::routing::{get, post};
use axum::{Router, middleware};
use tfleet_control::Control;
use tfleet_types::Problem;

use crate::failure::Failure;

const HOME: &str = "/ui";

pub fn routes(control: Arc<Control>) -> Router {
    let pages = Router::new()
        .route("/", get(async || Redirect::to(HOME)))
        .route("/ui/", get(async || Redirect::to(HOME)))
        .route("/ui", get(fleet::page))
        .route("/ui/now", get(fleet::news))
        .route("/ui/assets/{name}", get(assets::serve))
        .route("/ui/sign-in", get(sign_in::page).post(sign_in::submit))
        .route("/ui/oidc/start", get(sign_in::oidc::start))
        .route("/ui/oidc/callback", get(sign_in::oidc::callback))
        .route("/ui/sign-out", post(account::sign_out))
        .route("/ui/account", get(account::page))
        .route("/ui/account/team", post(account::switch_team))
        .route("/ui/account/token", post(account::make_token))
        .route("/ui/authorize", get(authorize::page).post(authorize::allow))
        .route("/ui/jobs", get(jobs::page))
        .route("/ui/jobs/{id}", get(job::page))
        .route("/ui/jobs/{id}/news", get(job::news))
        .route("/ui/jobs/{id}/changes/{number}", get(job::one_change))
        .route("/ui/jobs/{id}/approve", post(job::actions::approve))
        .route("/ui/jobs/{id}/vote", post(job::actions::vote))
        .route("/ui/jobs/{id}/override", post(job::actions::override_policies))
        .route("/ui/jobs/{id}/cancel", post(job::actions::cancel))
        .route("/ui/workspaces", get(workspaces::list))
        .route("/ui/workspaces/{name}", get(workspaces::page))
        .route("/ui/workspaces/{name}/build", post(workspaces::lifecycle::build))
        .route("/ui/workspaces/{name}/approve", post(workspaces::lifecycle::approve))
        .route("/ui/workspaces/{name}/drift", post(workspaces::drift::check))
        .route("/ui/workspaces/{name}/states/{version}", get(workspaces::states::page))
        .route("/ui/templates", get(templates::list))
        .route("/ui/templates/{name}", get(templates::page).post(templates::create_workspace))
        .route("/ui/teams", get(teams::own).post(teams::create))
        .route("/ui/teams/{team}", get(teams::page))
        .route("/ui/teams/{team}/tokens", post(teams::create_token))
        .route("/ui/teams/{team}/revoke", post(teams::revoke_token))
        .route("/ui/teams/{team}/budget", post(budgets::set))
        .route("/ui/audit", get(audit::page))
        .route(
            "/ui/{*unknown}",
            get(async || Failure::from(Problem::not_found("there is no such page"))),
        )
        .layer(middleware::from_fn_with_state(Arc::clone(&control), guard::guard))
        .with_state(control);
    session_path::route(pages.clone()).merge(pages)
}
