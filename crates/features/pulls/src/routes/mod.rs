//! The HTTP routes of the pull request feature.

mod checks;
mod links;
mod webhooks;

use std::sync::Arc;

use axum::Router;
use tfleet_control::Control;

use crate::Pulls;

#[derive(Clone)]
struct RouteState {
    control: Arc<Control>,
    pulls: Arc<Pulls>,
}

type Routes = tfleet_http::Routes<RouteState>;

/// The forges' webhooks, for the `webhook` function.
pub fn webhooks(control: Arc<Control>, pulls: Arc<Pulls>) -> Router {
    Router::from(webhooks::routes()).with_state(RouteState { control, pulls })
}

/// The pages that comments and statuses link to, for the `api` function.
pub fn links(control: Arc<Control>, pulls: Arc<Pulls>) -> Router {
    Router::from(links::routes()).with_state(RouteState { control, pulls })
}

/// To be served under `/api/v1`, with an `Extension` that holds the [`Pulls`].
pub fn api() -> tfleet_http::Routes {
    checks::routes()
}

pub fn openapi() -> utoipa::openapi::OpenApi {
    webhooks::routes().merge(links::routes()).into_openapi()
}
