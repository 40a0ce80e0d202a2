//! Managed state: its versions and outputs, and recovery after an interrupted apply.

mod checkpoints;
mod outputs;
mod recovery;
pub(crate) mod versions;
