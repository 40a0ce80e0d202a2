//! Request and response bodies for the module registry.

use serde::{Deserialize, Serialize};
use tfleet_types::{Digest, ModuleName, Timestamp};
use utoipa::ToSchema;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PublishRequest {
    pub name: ModuleName,
    #[schema(value_type = String)]
    pub version: semver::Version,
    /// The hash of a `.tar.gz` of the module's files, which was uploaded as a bundle.
    pub archive: Digest,
}

/// One version of a module. It never changes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ModuleVersion {
    pub name: ModuleName,
    #[schema(value_type = String)]
    pub version: semver::Version,
    pub archive: Digest,
    pub published_by: String,
    pub published_at: Timestamp,
}
