//! The HTTP routes of the templates feature.

mod templates;
mod workspaces;

use tfleet_http::Routes;

/// The routes that the `api` function serves under its prefix.
pub fn routes() -> Routes {
    templates::routes().merge(workspaces::routes())
}
