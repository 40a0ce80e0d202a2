//! The bodies of API requests and answers. Fields may be added, never changed.

mod admin;
mod agent;
mod declarations;
mod drift;
mod external;
mod operations;
mod templates;
mod user;
mod variables;
mod workspaces;

use std::collections::BTreeMap;

pub use admin::*;
pub use agent::*;
pub use declarations::*;
pub use drift::*;
pub use external::*;
pub use operations::*;
use serde::{Deserialize, Serialize};
pub use templates::*;
pub use user::*;
use utoipa::ToSchema;
pub use variables::*;
pub use workspaces::*;

use crate::{Digest, Problem};

/// The body of every answer that is not a success.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ErrorBody {
    pub error: Problem,
}

/// A short-lived way to read or write one blob. It needs no token.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BlobUrl {
    /// Absolute, or relative to the server's own URL.
    pub url: String,
    /// Headers that the request must carry.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Download {
    #[serde(flatten)]
    pub from: BlobUrl,
    pub digest: Digest,
}

/// What the caller means to upload.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Content {
    pub digest: Digest,
    pub size: u64,
}

impl Content {
    pub fn of(bytes: &[u8]) -> Self {
        Self { digest: Digest::of(bytes), size: bytes.len() as u64 }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct UploadAnswer {
    /// Where to PUT it; null when the server already has it.
    pub upload: Option<BlobUrl>,
}
