//! Managed state: its versions and outputs, and recovery after an interrupted apply.

mod checkpoints;
pub(crate) mod client_locks;
mod outputs;
pub(crate) mod readers;
mod recovery;
pub(crate) mod versions;
