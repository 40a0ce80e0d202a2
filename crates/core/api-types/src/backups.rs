//! Request and response bodies for backing up and restoring a whole fleet.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tfleet_types::{Secret, SecretName};
use utoipa::ToSchema;

use crate::{Content, Download};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct BackupOffer {
    /// A [`BackupIndex`], as JSON.
    pub index: Download,
    pub secrets: FleetSecrets,
    /// The secrets that the API may not read.
    pub left_out: Vec<SecretName>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[schema(value_type = BTreeMap<String, String>)]
pub struct FleetSecrets(pub BTreeMap<SecretName, Secret>);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct BackupIndex {
    pub records: Vec<RawRecord>,
    pub blobs: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RawRecord {
    pub partition: String,
    pub sort: String,
    pub body: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RestoredBlob {
    pub key: String,
    pub content: Content,
}
