//! The port for blob storage.

use std::fmt;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tfleet_api_types::{BlobUrl, Content};
use tfleet_types::{Digest, MachineId, Problem};

use crate::Unavailable;

pub const URL_LIFETIME: Duration = Duration::from_secs(900);

/// Storage for large values, each written once. An adapter reports a damaged blob from `get` or
/// `size`, and lets the blob be written again.
#[async_trait]
pub trait Blobs: Send + Sync {
    /// Writing the same bytes again succeeds.
    async fn put(&self, key: &BlobKey, bytes: Bytes) -> Result<(), BlobError>;

    async fn get(&self, key: &BlobKey) -> Result<Option<Bytes>, BlobError>;

    async fn size(&self, key: &BlobKey) -> Result<Option<u64>, BlobError>;

    /// Every key below `prefix`, in order.
    async fn list(&self, prefix: &BlobKey) -> Result<Vec<BlobKey>, BlobError>;

    /// Deleting what is not there succeeds.
    async fn delete(&self, key: &BlobKey) -> Result<(), BlobError>;

    /// As [`Blobs::delete`] for each, in as few calls as the adapter can.
    async fn delete_all(&self, keys: &[BlobKey]) -> Result<(), BlobError> {
        for key in keys {
            self.delete(key).await?;
        }
        Ok(())
    }

    /// A URL that accepts a PUT of exactly `content`, valid for [`URL_LIFETIME`].
    async fn upload_url(&self, key: &BlobKey, content: &Content) -> Result<BlobUrl, BlobError>;

    /// As [`Blobs::upload_url`], for a sender who names no content and sets no header. An adapter
    /// may accept more than `limit` bytes, or a second PUT, so the reader must check what it gets.
    async fn open_upload_url(&self, key: &BlobKey, limit: u64) -> Result<BlobUrl, BlobError>;

    /// A URL to GET the blob from, valid for [`URL_LIFETIME`].
    async fn download_url(&self, key: &BlobKey) -> Result<BlobUrl, BlobError>;
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum BlobError {
    #[error("blob {0} already holds something else")]
    Taken(BlobKey),
    #[error("the stored file {0} is damaged")]
    Damaged(BlobKey),
    #[error("{0:?} is not a blob key")]
    InvalidKey(String),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

/// Names joined by `/`, none of which could leave a directory or need escaping in a URL.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct BlobKey(String);

impl BlobKey {
    pub fn new(key: impl Into<String>) -> Result<Self, BlobError> {
        let key = key.into();
        let plain = |part: &str| {
            part.len() <= 200
                && part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        if key.len() <= 1024 && key.split('/').all(plain) {
            Ok(Self(key))
        } else {
            Err(BlobError::InvalidKey(key))
        }
    }

    /// The prefix under which a provider stores the undelivered states from a dead machine's disk,
    /// if it can read the disk. The provider does this before it confirms the termination.
    pub fn salvage(machine: &MachineId) -> Self {
        Self(format!("salvage/{machine}"))
    }

    pub fn join(&self, name: impl fmt::Display) -> Result<Self, BlobError> {
        Self::new(format!("{}/{name}", self.0))
    }

    /// The blob's hash, if the key ends with one.
    pub fn digest(&self) -> Option<Digest> {
        self.0.rsplit('/').next()?.parse().ok()
    }

    /// The error for a user who reads this blob when it is damaged.
    pub fn damaged(&self) -> Problem {
        Problem::failed(BlobError::Damaged(self.clone()).to_string())
            .hint("run `tfleet doctor` where the data is stored, to see how to repair it")
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for BlobKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
