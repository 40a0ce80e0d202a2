//! Where several servers keep the data that they share.

use std::path::PathBuf;

use serde::Deserialize;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SharedStorage {
    /// The directory of the files that hold secrets, such as `postgres-url`. Defaults to `secrets` in the home.
    pub secrets: Option<PathBuf>,
    /// A PEM file with the CA of the database's certificate.
    pub postgres_ca: Option<PathBuf>,
    pub s3: Bucket,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bucket {
    pub bucket: String,
    /// For a service other than AWS.
    pub endpoint: Option<String>,
    pub region: Option<String>,
    #[serde(default)]
    pub prefix: String,
}
