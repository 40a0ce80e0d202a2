//! The port for secret storage.

use async_trait::async_trait;
use tfleet_types::{Secret, SecretName};

use crate::Unavailable;

pub const MAX_SECRET_BYTES: usize = 4096;

/// A few long-lived secrets. Nothing is kept here per job.
#[async_trait]
pub trait Secrets: Send + Sync {
    async fn get(&self, name: &SecretName) -> Result<Option<Secret>, SecretError>;

    /// Stores `value` unless the name is taken, and returns what the name then holds.
    async fn get_or_create(&self, name: &SecretName, value: Secret) -> Result<Secret, SecretError>;

    /// Deleting what is not there succeeds.
    async fn delete(&self, name: &SecretName) -> Result<(), SecretError>;
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum SecretError {
    #[error("secret `{0}` must be 1 to {MAX_SECRET_BYTES} bytes")]
    Size(SecretName),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

pub fn check_secret_size(name: &SecretName, value: &Secret) -> Result<(), SecretError> {
    match value.expose().len() {
        1..=MAX_SECRET_BYTES => Ok(()),
        _ => Err(SecretError::Size(name.clone())),
    }
}
