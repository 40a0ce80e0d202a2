//! The HTTP face of the control plane. Handlers authenticate and translate; `tfleet_control`
//! decides.

pub mod signature;

mod admin;
mod agent;
mod extract;
mod jobs;
mod refusal;
mod webhook;
mod workspaces;

use std::sync::{Arc, LazyLock};

use axum::http::{Method, StatusCode, Uri};
use axum::{Json, Router};
use tfleet_control::Control;
use tfleet_model::Problem;
use tfleet_model::wire::{ErrorBody, PlanFormat};
use utoipa::OpenApi;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{ContentBuilder, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::extract::User;
use crate::refusal::Refusal;

type Routes = OpenApiRouter<Arc<Control>>;
type Answer<T> = Result<Json<T>, Refusal>;

#[derive(OpenApi)]
#[openapi(
    info(title = "tfleet", description = "Runs Terraform and OpenTofu jobs on a fleet."),
    components(schemas(ErrorBody, PlanFormat)),
    security(("bearer" = []))
)]
struct Document;

fn api_routes() -> Routes {
    let v1 = jobs::routes()
        .merge(workspaces::routes())
        .merge(admin::routes())
        .merge(agent::routes())
        .routes(routes!(describe));
    Routes::default().nest("/api/v1", v1).routes(routes!(health))
}

/// The `api` function: all that users and agents call.
pub fn api(control: Arc<Control>) -> Router {
    let unknown = async |method: Method, uri: Uri| {
        Refusal::from(Problem::not_found(format!("there is no {method} {}", uri.path())))
    };
    let wrong_method =
        async move |method, uri| (StatusCode::METHOD_NOT_ALLOWED, unknown(method, uri).await);
    Router::from(api_routes())
        .fallback(unknown)
        .method_not_allowed_fallback(wrong_method)
        .with_state(control)
}

/// The `webhook` function.
pub fn webhooks(control: Arc<Control>) -> Router {
    Router::from(webhook::routes()).with_state(control)
}

/// The OpenAPI document, made from the routes themselves.
pub fn openapi() -> utoipa::openapi::OpenApi {
    let routes = Routes::with_openapi(Document::openapi());
    let mut document = routes.merge(api_routes()).merge(webhook::routes()).into_openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("bearer", bearer);

    let body = ContentBuilder::new().schema(Some(Ref::from_schema_name("ErrorBody"))).build();
    let refusal =
        ResponseBuilder::new().description("Refused").content("application/json", body).build();
    for path in document.paths.paths.values_mut() {
        for operation in [&mut path.get, &mut path.post].into_iter().flatten() {
            operation.responses.responses.insert("default".into(), refusal.clone().into());
        }
    }
    document
}

/// Whether the server is up.
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, description = "Up", body = String)))]
async fn health() -> &'static str {
    "ok\n"
}

/// This document.
#[utoipa::path(get, path = "/openapi.json", responses((status = 200, description = "OpenAPI 3.1")))]
async fn describe(_: User) -> Json<&'static utoipa::openapi::OpenApi> {
    static DOCUMENT: LazyLock<utoipa::openapi::OpenApi> = LazyLock::new(openapi);
    Json(&DOCUMENT)
}
