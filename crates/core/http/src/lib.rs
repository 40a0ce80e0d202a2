//! What every HTTP route shares: authentication, body limits, signatures and error responses.

pub mod extract;
pub mod signature;

mod refusal;

use std::sync::Arc;

use axum::Json;
use tfleet_control::Control;
use utoipa_axum::router::OpenApiRouter;

pub use crate::extract::read_body;
pub use crate::refusal::{Refusal, status_of};

pub type Routes = OpenApiRouter<Arc<Control>>;
pub type Answer<T> = Result<Json<T>, Refusal>;
