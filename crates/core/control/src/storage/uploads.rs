//! Files whose sender names no hash beforehand. A feature checks each one, and keeps a copy of it as
//! a state or a bundle.

use tfleet_api_types::BlobUrl;
use tfleet_types::{TeamName, UploadId, limits};

use super::blob_keys;
use crate::{Result, Storage};

impl Storage {
    pub fn new_upload_id(&self) -> UploadId {
        UploadId::generate(self.now(), self.random())
    }

    pub async fn open_upload(&self, team: &TeamName, id: &UploadId, limit: u64) -> Result<BlobUrl> {
        Ok(self.ports.blobs.open_upload_url(&blob_keys::upload(team, id)?, limit).await?)
    }

    pub async fn put_upload(&self, team: &TeamName, id: &UploadId, bytes: Vec<u8>) -> Result<()> {
        Ok(self.ports.blobs.put(&blob_keys::upload(team, id)?, bytes.into()).await?)
    }

    /// Returns `None` until the file has arrived. Fails if it is larger than `limit` bytes.
    pub async fn read_upload(
        &self,
        team: &TeamName,
        id: &UploadId,
        limit: u64,
    ) -> Result<Option<Vec<u8>>> {
        let key = blob_keys::upload(team, id)?;
        let Some(size) = self.ports.blobs.size(&key).await? else { return Ok(None) };
        limits::check("the upload", size, limit)?;
        Ok(self.read_blob(&key).await?)
    }

    pub async fn delete_upload(&self, team: &TeamName, id: &UploadId) -> Result<()> {
        Ok(self.ports.blobs.delete(&blob_keys::upload(team, id)?).await?)
    }

    /// An upload may be the last state of an engine that was killed, so it stays as long as a job.
    pub(crate) async fn delete_abandoned_uploads(&self) -> Result<()> {
        let oldest = UploadId::generate(self.now() - self.config().jobs.retention, 0);
        let mut keys = self.ports.blobs.list(&blob_keys::all_uploads()?).await?;
        keys.retain(|key| key.as_str().rsplit('/').next() < Some(oldest.as_str()));
        Ok(self.ports.blobs.delete_all(&keys).await?)
    }
}
