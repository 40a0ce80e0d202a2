//! A job's variables and backend settings. Those that outlast the job are sealed, which only the
//! api and housekeeping functions have the key for.

use tfleet_ports::BlobError;
use tfleet_ports::BlobKey;
use tfleet_types::KeyKind;
use tfleet_types::Secret;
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

    /// Where the job's inputs may be. They only ever move to a later key, and are deleted once they are
    /// there, so a search in this order misses none.
    async fn input_keys(&self, job: &JobRef) -> Result<Vec<BlobKey>> {
        let versions = self.vault().key_ring(KeyKind::Variables).await?.versions;
        [blob_keys::inputs(job)]
            .into_iter()
            .chain(versions.iter().map(|it| blob_keys::sealed_inputs(job, &it.secret)))
            .collect()
    }

    async fn read_inputs_at(&self, job: &JobRef, key: &BlobKey) -> Result<Option<Secret>> {
        let Some(bytes) = self.storage().read_blob(key).await? else { return Ok(None) };
        let text = String::from_utf8_lossy(&bytes);
        match *key == blob_keys::inputs(job)? {
            true => Ok(Some(text.as_ref().into())),
            false => self.vault().open_seal(&text, key.as_str()).await,
        }
    }

    /// Moves the inputs at `from` to where the current key seals them.
    pub(crate) async fn seal_inputs(&self, job: &JobRef, from: &BlobKey) -> Result<()> {
        let to = blob_keys::sealed_inputs(
            job,
            self.vault().key_ring(KeyKind::Variables).await?.secret_at(self.now()),
        )?;
        if to == *from {
            return Ok(());
        }
        let Some(json) = self.read_inputs_at(job, from).await? else { return Ok(()) };
        match self.ports.blobs.put(&to, self.vault().seal(&json, to.as_str()).await?.into()).await {
            Ok(()) | Err(BlobError::Taken(_)) => Ok(self.ports.blobs.delete(from).await?),
            Err(error) => Err(error.into()),
        }
    }

    pub(crate) async fn reseal_all_inputs(&self) -> Result<()> {
        for key in self.ports.blobs.list(&blob_keys::all_inputs()?).await? {
            if let Some(job) = blob_keys::job_of_inputs(&key)
                && key != blob_keys::inputs(&job)?
            {
                self.seal_inputs(&job, &key).await?;
            }
        }
        Ok(())
    }

    pub(crate) async fn read_inputs(&self, job: &JobRef) -> Result<Option<Inputs>> {
        for key in self.input_keys(job).await? {
            if let Some(json) = self.read_inputs_at(job, &key).await? {
                return Ok(Some(serde_json::from_str(json.expose())?));
            }
        }
        Ok(None)
    }

    pub(super) async fn has_inputs(&self, job: &JobRef) -> Result<bool> {
        for key in self.input_keys(job).await? {
            if self.storage().has_blob(&key).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(crate) async fn discard_inputs(&self, job: &JobRef) {
        let discard = async {
            let keys = self.input_keys(job).await?;
            Result::<()>::Ok(self.ports.blobs.delete_all(&keys).await?)
        };
        if let Err(error) = discard.await {
            tracing::warn!(job = %job.id, %error, "the job's inputs are left to housekeeping");
        }
    }
}
