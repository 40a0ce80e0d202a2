//! tfleet's types and decisions.
//!
//! Nothing here does I/O, reads a clock or draws a random number: callers pass those in, so every
//! decision can be replayed.

pub mod config;
pub mod decide;
pub mod limits;
pub mod wire;

mod access;
mod audit;
mod auth;
mod backend_state;
mod cache;
mod calendar;
mod diff;
mod digest;
mod discovery;
mod edit;
mod engine;
mod event;
mod freeze;
mod glob;
mod ids;
mod job;
mod ledger;
mod parameter;
mod problem;
mod remote;
mod root;
mod runner;
mod secret;
mod shape;
mod source;
mod spec;
mod stage;
mod state;
mod template;
mod text;
mod time;
mod topology;
mod variables;
mod workspace;

pub use access::*;
pub use audit::*;
pub use auth::*;
pub use backend_state::*;
pub use cache::*;
pub use calendar::*;
pub use diff::*;
pub use digest::*;
pub use discovery::*;
pub use edit::*;
pub use engine::*;
pub use event::*;
pub use freeze::*;
pub use glob::*;
pub use ids::*;
pub use job::*;
pub use ledger::*;
pub use parameter::*;
pub use problem::*;
pub use remote::*;
pub use root::*;
pub use runner::*;
pub use secret::*;
pub use shape::*;
pub use source::*;
pub use spec::*;
pub use stage::*;
pub use state::*;
pub use template::*;
pub use text::*;
pub use time::*;
pub use topology::*;
pub use variables::*;
pub use workspace::*;
