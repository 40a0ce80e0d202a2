//! The calls that back up and restore a whole fleet.

use std::path::Path;

use reqwest::Method;
use tfleet_api_types::{BackupOffer, BlobUrl, FleetSecrets, RawRecord, RestoredBlob};
use tfleet_types::SecretName;

use crate::{Client, Payload, Result};

impl Client {
    pub async fn begin_backup(&self) -> Result<BackupOffer> {
        self.post("backup", &()).await
    }

    pub async fn backup_urls(&self, keys: &[String]) -> Result<Vec<BlobUrl>> {
        self.post("backup/blobs", &keys).await
    }

    pub async fn download_blob(&self, from: &BlobUrl, to: &Path) -> Result<()> {
        self.retry(|| self.save(from, to)).await.map(drop)
    }

    pub async fn begin_restore(&self, secrets: &FleetSecrets) -> Result<Vec<SecretName>> {
        self.post("restore", secrets).await
    }

    pub async fn restore_blob(&self, key: String, payload: &Payload) -> Result<()> {
        let request = RestoredBlob { key, content: payload.content().await? };
        self.upload(payload, request.content.size, || {
            self.request(Method::POST, "restore/blobs").json(&request)
        })
        .await
    }

    pub async fn restore_records(&self, records: &[RawRecord]) -> Result<()> {
        self.post("restore/records", &records).await
    }

    pub async fn finish_restore(&self) -> Result<()> {
        self.post("restore/finish", &()).await
    }
}
