//! Reading blobs that may be damaged, and repairing them from a new upload.

use tfleet_api_types::{Content, UploadAnswer};
use tfleet_ports::{BlobError, BlobKey};
use tfleet_types::{Digest, JobRef, LogLine, Problem, StoredState, Workspace};

use crate::storage::blob_keys;
use crate::storage::db::Record;
use crate::{Error, Result, Storage};

impl Storage {
    /// Checks the blob against the hash in its key, which not every adapter does.
    pub(crate) async fn read_blob(&self, key: &BlobKey) -> Result<Option<Vec<u8>>, BlobError> {
        match (self.ports.blobs.get(key).await?, key.digest()) {
            (Some(bytes), Some(digest)) if Digest::of(&bytes) != digest => {
                Err(BlobError::Damaged(key.clone()))
            }
            (bytes, _) => Ok(bytes.map(Vec::from)),
        }
    }

    /// A damaged blob counts as present, so that whatever depends on it is kept until it is
    /// repaired.
    pub(crate) async fn has_blob(&self, key: &BlobKey) -> Result<bool> {
        match self.ports.blobs.size(key).await {
            Err(BlobError::Damaged(_)) => Ok(true),
            size => Ok(size?.is_some()),
        }
    }

    async fn has_intact_blob(&self, key: &BlobKey) -> Result<bool> {
        match self.ports.blobs.size(key).await {
            Err(BlobError::Damaged(_)) => Ok(false),
            size => Ok(size?.is_some()),
        }
    }

    pub(crate) async fn upload_url_if_missing(
        &self,
        key: &BlobKey,
        content: &Content,
    ) -> Result<UploadAnswer> {
        let upload = match self.has_intact_blob(key).await? {
            true => None,
            false => Some(self.ports.blobs.upload_url(key, content).await?),
        };
        Ok(UploadAnswer { upload })
    }

    /// A damaged chunk is replaced by one log line that reports the damage.
    pub(crate) async fn read_log_chunk(
        &self,
        at: &JobRef,
        epoch: u32,
        chunk: u32,
    ) -> Result<Vec<u8>> {
        match self.read_blob(&blob_keys::log_chunk(at, epoch, chunk)?).await {
            Err(error @ BlobError::Damaged(_)) => Ok(serde_json::to_vec(&LogLine::gap(error))?),
            json => Ok(json?.unwrap_or_default()),
        }
    }

    pub(crate) async fn read_stored_state(&self, state: &StoredState) -> Result<Vec<u8>> {
        match self.read_blob(&BlobKey::new(&state.blob)?).await {
            Ok(Some(json)) => Ok(json),
            Ok(None) => Err(self.unreadable_state(state, "missing").await?),
            Err(BlobError::Damaged(_)) => Err(self.unreadable_state(state, "damaged").await?),
            Err(other) => Err(other.into()),
        }
    }

    /// Fails as [`Self::read_stored_state`] would, as far as can be told without a download.
    pub(crate) async fn check_stored_state(&self, state: &StoredState) -> Result<()> {
        match self.ports.blobs.size(&BlobKey::new(&state.blob)?).await {
            Ok(Some(_)) => Ok(()),
            Ok(None) => Err(self.unreadable_state(state, "missing").await?),
            Err(BlobError::Damaged(_)) => Err(self.unreadable_state(state, "damaged").await?),
            Err(other) => Err(other.into()),
        }
    }

    async fn unreadable_state(&self, state: &StoredState, fault: &str) -> Result<Error> {
        if self.db.get::<StoredState>(&state.id()).await?.is_none() {
            // The state was a checkpoint, and a newer state has just replaced it.
            return Ok(Error::Raced);
        }
        let name = self.workspaces().workspace_by_key(&state.workspace).await?.record.name;
        let version = state.about.version;
        let message = format!(
            "version {version} of the state of workspace `{name}` is {fault}: {}",
            state.blob
        );
        let hint = format!(
            "push a good copy with `tfleet state push FILE --workspace {name}`, or go back to \
             another version with `tfleet state rollback`"
        );
        Ok(Problem::failed(message).hint(hint).into())
    }

    /// Copies the blob at `from` over each missing or damaged version that had the same content.
    pub(crate) async fn repair_states(
        &self,
        workspace: &Workspace,
        from: &BlobKey,
    ) -> Result<Vec<u64>> {
        let (digest, mut mended) = (from.digest(), Vec::new());
        for StoredState { blob, about, .. } in self.states().versions_of(workspace).await? {
            let key = BlobKey::new(blob)?;
            if Some(about.digest) == digest
                && !self.has_intact_blob(&key).await?
                && let Some(json) = self.read_blob(from).await?
            {
                self.ports.blobs.put(&key, json.into()).await?;
                mended.push(about.version);
            }
        }
        Ok(mended)
    }
}
