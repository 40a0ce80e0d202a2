//! Running a Terraform or OpenTofu root in five stages: parse, init, plan, apply and graph.
//!
//! This crate knows nothing of the fleet. Its failures are [`Problem`]s, worded for the user.

pub mod backend;
pub mod config;
pub mod engine;
#[cfg(any(test, feature = "properties"))]
pub mod properties;
pub mod recovery;
pub mod source;
pub mod stages;

mod files;
mod log;
mod mask;
mod variables;

use tfleet_model::Problem;

pub use files::{Context, lock, read_text, remove_tree};
pub use log::Log;

pub type Result<T> = std::result::Result<T, Problem>;
