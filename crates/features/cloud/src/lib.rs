//! The protocol of the `cloud` block and the `remote` backend, which unmodified engines speak.
//!
//! An organization is a team, and a run is a job. This crate only translates: the control plane
//! checks every rule, as it does for any other request.

mod archive;
mod caller;
mod configurations;
mod discovery;
mod ids;
mod jsonapi;
mod locks;
mod logs;
mod outputs;
mod records;
mod redacted_plan;
mod run_view;
mod runs;
mod state_uploads;
mod state_versions;
mod tags;
mod workspaces;

use std::sync::Arc;

use async_trait::async_trait;
use axum::http::{HeaderValue, Method, Uri};
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::any;
use tfleet_control::{Control, Feature};
use tfleet_types::Problem;

pub use archive::check_archive;
pub use caller::{Caller, redirect_to_blob};
pub use jsonapi::{Answer, ApiError};
pub use locks::api;

type Router = axum::Router<Arc<Control>>;

const HEADERS: [(&str, &str); 2] = [
    ("tfp-api-version", "2.6"),
    // Without this header, an engine saves no state until its apply ends.
    ("x-terraform-snapshot-interval", "20"),
];

pub fn routes(control: Arc<Control>) -> axum::Router {
    let v2 = discovery::api_routes()
        .merge(workspaces::routes())
        .merge(tags::routes())
        .merge(locks::routes())
        .merge(state_versions::routes())
        .merge(state_uploads::routes())
        .merge(outputs::routes())
        .merge(configurations::routes())
        .merge(runs::routes())
        .merge(logs::routes())
        .merge(redacted_plan::routes())
        .route("/{*unknown}", any(not_served))
        .method_not_allowed_fallback(not_served)
        .layer(map_response(with_headers));
    discovery::routes().nest("/api/v2", v2).with_state(control)
}

/// Not a 404, which the `tfe` provider would take for a resource that was deleted.
async fn not_served(method: Method, uri: Uri) -> ApiError {
    Problem::invalid(format!("tfleet does not serve {method} /api/v2{}", uri.path())).into()
}

async fn with_headers(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

/// Deletes this feature's expired records.
pub struct Cloud;

#[async_trait]
impl Feature for Cloud {
    async fn work(&self, control: &Control) -> tfleet_control::Result<()> {
        records::delete_expired(control).await
    }
}
