mod templates;
mod workspaces;

use tfleet_http::Routes;

/// For the `api` function, which puts them under its prefix.
pub fn routes() -> Routes {
    templates::routes().merge(workspaces::routes())
}
