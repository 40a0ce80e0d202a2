//! The control plane's HTTP API. Handlers only authenticate and convert requests; the logic is in
//! `tfleet_control`.

mod admin;
mod agent;
mod backups;
mod external;
mod guardrails;
mod jobs;
mod operations;
mod pools;
mod roots;
mod variables;
mod webhook;
mod workspaces;

use axum::extract::State;
use std::sync::Arc;

use axum::http::{Method, StatusCode, Uri};
use axum::{Extension, Json, Router};
use tfleet_api_types::{ErrorBody, PlanFormat};
use tfleet_control::Control;
use tfleet_http::extract::User;
pub use tfleet_http::extract::read_body;
use tfleet_http::{Refusal, Routes, routes};
use tfleet_types::Problem;
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{ContentBuilder, Ref, ResponseBuilder};

#[derive(OpenApi)]
#[openapi(
    info(title = "tfleet", description = "Runs Terraform and OpenTofu jobs on a fleet."),
    components(schemas(ErrorBody, PlanFormat, tfleet_types::KeyKind, tfleet_types::PolicyName)),
    security(("bearer" = []))
)]
struct Document;

fn api_routes(features: FeatureRoutes) -> Routes {
    let v1 = jobs::routes()
        .merge((features.v1)())
        .merge(workspaces::routes())
        .merge(roots::routes())
        .merge(admin::routes())
        .merge(guardrails::routes())
        .merge(backups::routes())
        .merge(pools::routes())
        .merge(operations::routes())
        .merge(variables::routes())
        .merge(external::routes())
        .merge(agent::routes())
        .merge(routes![describe]);
    routes![health, readiness].nest("/api/v1", v1)
}

/// The routes that features add.
#[derive(Clone, Copy)]
pub struct FeatureRoutes {
    /// Routes to serve under `/api/v1`.
    pub v1: fn() -> Routes,
    /// The OpenAPI description of the routes that a feature serves by itself.
    pub extra_openapi: fn() -> utoipa::openapi::OpenApi,
}

/// The routes of the `api` function, which users and agents call.
pub fn api(control: Arc<Control>, features: FeatureRoutes) -> Router {
    let unknown = async |method: Method, uri: Uri| {
        Refusal::from(Problem::not_found(format!("there is no {method} {}", uri.path())))
    };
    let wrong_method =
        async move |method, uri| (StatusCode::METHOD_NOT_ALLOWED, unknown(method, uri).await);
    Router::from(api_routes(features))
        .layer(Extension(features))
        .fallback(unknown)
        .method_not_allowed_fallback(wrong_method)
        .with_state(control)
}

/// The routes of the `webhook` function.
pub fn webhooks(control: Arc<Control>) -> Router {
    Router::from(webhook::routes()).with_state(control)
}

/// The OpenAPI document, made from the routes themselves.
fn openapi(features: FeatureRoutes) -> utoipa::openapi::OpenApi {
    let mut document = Document::openapi();
    document.merge(api_routes(features).merge(webhook::routes()).into_openapi());
    document.merge((features.extra_openapi)());
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("bearer", bearer);

    let body = ContentBuilder::new().schema(Some(Ref::from_schema_name("ErrorBody"))).build();
    let refusal =
        ResponseBuilder::new().description("Refused").content("application/json", body).build();
    for path in document.paths.paths.values_mut() {
        for operation in [&mut path.get, &mut path.post, &mut path.put].into_iter().flatten() {
            operation.responses.responses.insert("default".into(), refusal.clone().into());
        }
    }
    document
}

/// Check that the server is up.
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, description = "Up", body = String)))]
async fn health() -> &'static str {
    "ok\n"
}

/// Check that the server can reach its store.
#[utoipa::path(get, path = "/readyz", security(()), responses((status = 200, description = "Ready", body = String)))]
async fn readiness(State(control): State<Arc<Control>>) -> Result<&'static str, Refusal> {
    let answer =
        tokio::time::timeout(std::time::Duration::from_secs(2), control.identity().teams()).await;
    // The caller has no token, and so is not told the cause.
    let down =
        || Problem::new(tfleet_types::ProblemCode::Unavailable, "the store does not answer").into();
    answer.ok().and_then(Result::ok).map(|_| "ok\n").ok_or_else(down)
}

/// Get this API's OpenAPI document.
#[utoipa::path(get, path = "/openapi.json", responses((status = 200, description = "OpenAPI 3.1")))]
async fn describe(
    _: User,
    Extension(features): Extension<FeatureRoutes>,
) -> Json<utoipa::openapi::OpenApi> {
    Json(openapi(features))
}
