//! A job's variables and backend settings. Those that outlast the job are sealed, which only the
//! api and housekeeping functions have the key for.

use tfleet_types::{Inputs, JobRef, limits};

use crate::storage::blob_keys;
use crate::{Jobs, Result};

impl Jobs {
    /// Returns `false` if the job has no inputs to store.
    pub(super) async fn store_inputs(&self, job: &JobRef, inputs: &Inputs) -> Result<bool> {
        if *inputs == Inputs::default() {
            return Ok(false);
        }
        let inputs = serde_json::to_vec(inputs)?;
        limits::check("the job's variables", inputs.len() as u64, limits::INPUTS_BYTES)?;
        self.ports.blobs.put(&blob_keys::inputs(job)?, inputs.into()).await?;
        Ok(true)
    }

    pub(crate) async fn seal_inputs(&self, job: &JobRef) -> Result<()> {
        let (plain, key) = (blob_keys::inputs(job)?, blob_keys::sealed_inputs(job)?);
        let Some(json) = self.storage().read_blob(&plain).await? else { return Ok(()) };
        let sealed = self
            .vault()
            .seal(&String::from_utf8_lossy(&json).as_ref().into(), key.as_str())
            .await?;
        self.ports.blobs.put(&key, sealed.into()).await?;
        Ok(self.ports.blobs.delete(&plain).await?)
    }

    /// The plain copy is read first, because it goes only once the sealed one is there.
    pub(crate) async fn read_inputs(&self, job: &JobRef) -> Result<Option<Inputs>> {
        if let Some(json) = self.storage().read_blob(&blob_keys::inputs(job)?).await? {
            return Ok(Some(serde_json::from_slice(&json)?));
        }
        let key = blob_keys::sealed_inputs(job)?;
        let Some(sealed) = self.storage().read_blob(&key).await? else { return Ok(None) };
        let json = self.vault().open_seal(&String::from_utf8_lossy(&sealed), key.as_str()).await?;
        Ok(json.map(|json| serde_json::from_str(json.expose())).transpose()?)
    }

    pub(super) async fn has_inputs(&self, job: &JobRef) -> Result<bool> {
        let storage = self.storage();
        Ok(storage.has_blob(&blob_keys::inputs(job)?).await?
            || storage.has_blob(&blob_keys::sealed_inputs(job)?).await?)
    }

    pub(crate) async fn discard_inputs(&self, job: &JobRef) {
        let discard = async {
            let keys = [blob_keys::inputs(job)?, blob_keys::sealed_inputs(job)?];
            Result::<()>::Ok(self.ports.blobs.delete_all(&keys).await?)
        };
        if let Err(error) = discard.await {
            tracing::warn!(job = %job.id, %error, "the job's inputs are left to housekeeping");
        }
    }
}
