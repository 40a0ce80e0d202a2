//! The control plane's error type, and its conversions.

use tfleet_ports::{BlobError, SecretError, StoreError, Unavailable};
use tfleet_types::{Problem, ProblemCode};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// The request was understood and refused.
    #[error(transparent)]
    Refused(#[from] Problem),
    /// A record changed after it was read. Read it again and retry.
    #[error("the request conflicted with other changes being made at the same time")]
    Raced,
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    /// Caused by stored data or an adapter's limit, so a retry would fail too.
    #[error("{0}")]
    Internal(String),
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        match error {
            StoreError::Conflict => Self::Raced,
            StoreError::Unavailable(cause) => cause.into(),
            StoreError::Invalid(_) => Self::Internal(error.to_string()),
            StoreError::Damaged(_) => Self::Internal(format!("{error}; run `tfleet doctor`")),
        }
    }
}

impl From<BlobError> for Error {
    fn from(error: BlobError) -> Self {
        match error {
            BlobError::Unavailable(cause) => cause.into(),
            BlobError::Damaged(key) => key.damaged().into(),
            _ => Self::Internal(error.to_string()),
        }
    }
}

impl From<SecretError> for Error {
    fn from(error: SecretError) -> Self {
        match error {
            SecretError::Unavailable(cause) => cause.into(),
            SecretError::Size(_) => Self::Internal(error.to_string()),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Internal(format!("stored data is damaged: {error}"))
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(problem) => problem,
            Error::Internal(message) => Self::failed(message),
            Error::Raced | Error::Unavailable(_) => {
                Self::new(ProblemCode::Unavailable, error.to_string()).hint("try again")
            }
        }
    }
}
