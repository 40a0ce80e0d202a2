//! An OIDC issuer. A job shows its token to a cloud, and gets credentials that nobody has stored.

mod claims;
mod keys;
mod routes;

pub use crate::routes::{api, well_known};
