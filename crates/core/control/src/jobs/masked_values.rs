//! Records which values in a job's states its log masks. The record lasts as long as the states.

use tfleet_ports::{BlobError, BlobKey};
use tfleet_types::TeamName;
use tfleet_types::{JobId, JobRef, MaskedValues, Principal, Results, Role};

use crate::storage::blob_keys;
use crate::{Jobs, Result};

impl Jobs {
    /// Copies the masked values out of the job's `results`, which expire with the job.
    pub(crate) async fn keep_masked_values(&self, job: &JobRef, results: &BlobKey) -> Result<()> {
        let Some(json) = self.storage().read_blob(results).await? else { return Ok(()) };
        if let Some(values) = serde_json::from_slice::<Results>(&json)?.masked_values {
            let json = serde_json::to_vec(&values)?;
            self.ports.blobs.put(&blob_keys::masked_values(job)?, json.into()).await?;
        }
        Ok(())
    }

    /// Returns `None` if the job is still running, never reported, or the values cannot be read.
    pub async fn masked_values(
        &self,
        principal: &Principal,
        job: &JobId,
    ) -> Result<Option<MaskedValues>> {
        principal.require(Role::Applier, "read state, which holds secrets")?;
        self.masked_values_of(&principal.team, job).await
    }

    pub(crate) async fn masked_values_of(
        &self,
        team: &TeamName,
        job: &JobId,
    ) -> Result<Option<MaskedValues>> {
        let job = JobRef { team: team.clone(), id: job.clone() };
        match self.storage().read_blob(&blob_keys::masked_values(&job)?).await {
            Err(BlobError::Damaged(_)) => Ok(None),
            json => Ok(json?.and_then(|json| serde_json::from_slice(&json).ok())),
        }
    }
}
