//! Validates a template's parameters and evaluates its tags without an engine, so that a mistake is
//! refused before a runner starts. Whatever cannot be evaluated here is left to the engine.

mod blueprint;
mod choose;
mod expression;
mod functions;
mod tags;
mod value;

pub use blueprint::check_blueprint;
pub use choose::{Choices, given_values};
pub use expression::Scope;
pub use tags::{add_tags, scope_of};
use tfleet_types::quoted;
pub use value::{check_value, normalize_value};

pub type Result<T> = std::result::Result<T, tfleet_types::Problem>;
