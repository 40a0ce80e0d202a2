//! Running a Terraform or OpenTofu root in five stages: parse, init, plan, apply and graph.
//!
//! This crate knows nothing of the fleet. Its failures are [`Problem`]s, worded for the user.

pub mod affected;
pub mod backend;
pub mod config;
pub mod engine;
pub mod moves;
#[cfg(any(test, feature = "properties"))]
pub mod properties;
pub mod recovery;
pub mod source;
pub mod stages;
pub mod template;
pub mod terragrunt;
pub mod topology;

mod dot;
mod files;
mod fingerprint;
mod importable;
mod keyring;
mod lock_file;
mod log;
mod mask;
mod module_list;
mod paths;
mod repository_config;
mod speed;
mod supply;
mod variables;
mod wording;
mod yaml;

pub use files::{Context, lock, read_text, relative, remove_tree, text_from};
pub use fingerprint::fingerprint;
pub use keyring::Loan;
pub use log::Log;
pub use repository_config::RepositoryConfig;
pub use supply::{SharedCache, Supply};
use tfleet_model::Problem;

pub type Result<T> = std::result::Result<T, Problem>;
