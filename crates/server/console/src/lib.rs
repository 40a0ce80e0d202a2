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
mod dependencies;
mod failure;
mod fields;
mod fleet;
mod form;
mod frame;
mod freezes;
mod graph;
mod guard;
mod inbox;
mod job;
mod jobs;
mod markdown;
mod members;
mod modules;
mod outputs;
mod parameters;
mod rehearsals;
mod search;
mod session_path;
mod sign_in;
mod teams;
mod templates;
mod tokens;
mod variables;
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
        .route("/ui/history", get(fleet::charts))
        .route("/ui/inbox", get(inbox::page))
        .route("/ui/assets/{name}", get(assets::serve))
        .route("/ui/sign-in", get(sign_in::page).post(sign_in::submit))
        .route("/ui/oidc/start", get(sign_in::oidc::start))
        .route("/ui/oidc/callback", get(sign_in::oidc::callback))
        .route("/ui/sign-out", post(account::sign_out))
        .route("/ui/account", get(account::page))
        .route("/ui/account/team", post(account::switch_team))
        .route("/ui/account/token", post(account::make_token))
        .route("/ui/account/revoke", post(tokens::revoke_own))
        .route("/ui/authorize", get(authorize::page).post(authorize::allow))
        .route("/ui/jobs", get(jobs::page))
        .route("/ui/jobs/{id}", get(job::page))
        .route("/ui/jobs/{id}/news", get(job::news))
        .route("/ui/jobs/{id}/changes/{number}", get(job::one_change))
        .route("/ui/jobs/{id}/approve", post(job::actions::approve))
        .route("/ui/jobs/{id}/vote", post(job::actions::vote))
        .route("/ui/jobs/{id}/override", post(job::actions::override_policies))
        .route("/ui/jobs/{id}/cancel", post(job::actions::cancel))
        .route("/ui/jobs/{id}/downstream", post(job::downstream::start))
        .route("/ui/workspaces", get(workspaces::list::page))
        .route("/ui/workspaces/{name}", get(workspaces::overview::page))
        .route("/ui/workspaces/{name}/build", post(workspaces::lifecycle::build))
        .route("/ui/workspaces/{name}/approve", post(workspaces::lifecycle::approve))
        .route("/ui/workspaces/{name}/drift", post(workspaces::drift::check))
        .route("/ui/workspaces/{name}/correct", post(workspaces::lifecycle::correct))
        .route("/ui/workspaces/{name}/plan", post(workspaces::overview::plan))
        .route("/ui/workspaces/{name}/unlock", post(workspaces::overview::unlock))
        .route("/ui/workspaces/{name}/states/{version}", get(workspaces::states::page))
        .route("/ui/workspaces/{name}/parameters", get(workspaces::parameters::page))
        .route("/ui/workspaces/{name}/parameters/save", post(workspaces::parameters::save))
        .route("/ui/workspaces/{name}/recovery", get(workspaces::recovery::page))
        .route("/ui/workspaces/{name}/recovery/{step}", post(workspaces::recovery::act))
        .route("/ui/workspaces/{name}/settings", get(workspaces::settings::page))
        .route("/ui/workspaces/{name}/settings/{setting}", post(workspaces::settings::change))
        .route("/ui/workspaces/{name}/variables", get(variables::of_workspace))
        .route("/ui/workspaces/{name}/variables/change", post(variables::change_in_workspace))
        .route("/ui/variables", get(variables::sets))
        .route("/ui/variables/create", post(variables::create_set))
        .route("/ui/variables/sets/{set}", get(variables::of_set))
        .route("/ui/variables/sets/{set}/change", post(variables::change_in_set))
        .route("/ui/variables/sets/{set}/reach", post(variables::change_reach))
        .route("/ui/dependencies", get(dependencies::page))
        .route("/ui/freezes", get(freezes::page))
        .route("/ui/freezes/add", post(freezes::add))
        .route("/ui/freezes/lift", post(freezes::lift))
        .route("/ui/rehearsals", get(rehearsals::page))
        .route("/ui/rehearsals/start", post(rehearsals::start))
        .route("/ui/modules", get(modules::page))
        .route("/ui/search", get(search::page))
        .route("/ui/templates", get(templates::list))
        .route("/ui/templates/{name}", get(templates::page))
        .route("/ui/templates/{name}/create", post(templates::create_workspace))
        .route("/ui/teams", get(teams::own))
        .route("/ui/teams/{team}", get(teams::page))
        .route("/ui/teams/{team}/new-team", post(teams::create))
        .route("/ui/teams/{team}/members", post(members::change))
        .route("/ui/teams/{team}/tokens", post(tokens::create))
        .route("/ui/teams/{team}/revoke", post(tokens::revoke))
        .route("/ui/teams/{team}/budget", post(budgets::set))
        .route("/ui/audit", get(audit::page))
        .route(
            "/ui/{*unknown}",
            get(async || Failure::from(Problem::not_found("there is no such page"))),
        )
        .method_not_allowed_fallback(form::back_to_its_page)
        .with_state(Arc::clone(&control));
    let pages = pages
        .clone()
        .layer(middleware::from_fn_with_state(pages, form::show_again_if_refused))
        .layer(middleware::from_fn_with_state(control, guard::guard));
    session_path::route(pages.clone()).merge(pages)
}
