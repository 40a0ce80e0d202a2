//! What every HTTP route shares: authentication, body limits, signatures and error responses.

pub mod extract;
pub mod signature;

mod refusal;
mod routes;

use axum::Json;
#[doc(hidden)]
pub use pastey::paste;

pub use crate::extract::read_body;
pub use crate::refusal::{Refusal, status_of};
pub use crate::routes::Routes;

pub type Answer<T> = Result<Json<T>, Refusal>;
