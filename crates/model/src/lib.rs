//! tfleet's types and decisions.
//!
//! Nothing here does I/O, reads a clock or draws a random number: callers pass those in, so every
//! decision can be replayed.

pub mod config;
pub mod decide;
pub mod limits;
pub mod wire;

mod access;
mod auth;
mod digest;
mod edit;
mod engine;
mod event;
mod freeze;
mod ids;
mod job;
mod ledger;
mod problem;
mod runner;
mod secret;
mod source;
mod spec;
mod stage;
mod state;
mod text;
mod time;
mod workspace;

pub use access::*;
pub use auth::*;
pub use digest::*;
pub use edit::*;
pub use engine::*;
pub use event::*;
pub use freeze::*;
pub use ids::*;
pub use job::*;
pub use ledger::*;
pub use problem::*;
pub use runner::*;
pub use secret::*;
pub use source::*;
pub use spec::*;
pub use stage::*;
pub use state::*;
pub use text::*;
pub use time::*;
pub use workspace::*;
