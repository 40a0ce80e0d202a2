//! The files that an apply wrote or removed, which are kept with its job.

use tfleet_api_types::Download;
use tfleet_types::{AuditAction, JobId, JobRef, Principal, Problem, Role};

use crate::storage::blob_keys;
use crate::{AuditEvent, Jobs, Result};

impl Jobs {
    pub async fn download_changed_files(
        &self,
        principal: &Principal,
        id: &JobId,
    ) -> Result<Download> {
        principal.require(Role::Applier, "read a job's files, which may hold secrets")?;
        let job = self.job(&JobRef { team: principal.team.clone(), id: id.clone() }).await?;
        let none = || Problem::not_found(format!("{id} has kept no changed files"));
        let digest = job.artifacts.changed_files.clone().ok_or_else(none)?;
        self.audit_log()
            .audit(
                principal,
                AuditEvent::new(AuditAction::ReadState, "the job's files").of_job(&job),
            )
            .await?;
        let key = blob_keys::artifact(&job.reference(), job.epoch, &digest)?;
        Ok(Download { from: self.ports.blobs.download_url(&key).await?, digest })
    }
}
