//! The fleet's keys, its webhook secrets, and the variable sets that it encrypts.

pub(crate) mod cipher;
pub(crate) mod rotation;
pub(crate) mod server_keys;
mod variables;
mod webhook_secrets;
