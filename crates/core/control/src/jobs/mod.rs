//! Submitting, reading and canceling jobs, and the commit of each step in a job's life.

mod artifacts;
mod changed_files;
mod freezes;
mod guardrails;
pub(crate) mod inbox;
mod inputs;
pub(crate) mod last_apply;
mod masked_values;
pub(crate) mod new_job;
mod outcomes;
pub(crate) mod queries;
pub(crate) mod step;
pub(crate) mod submit;
pub(crate) mod views;
