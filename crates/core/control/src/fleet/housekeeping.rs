//! Deletes expired records and blobs. Terraform state never expires.

use crate::jobs::last_apply::may_be_rerun;
use std::time::Duration;

use tfleet_types::{Job, JobId, JobRef, Timestamp, Token, Workspace};

use crate::storage::blob_keys;
use crate::storage::db::{Core, Record, committed_unless_raced};
use crate::storage::idempotency::{EXPIRING_KEYS, UsedKey};
use crate::storage::records::{Bundle, SeenRequest, partition};
use crate::{Fleet, Result};

/// Inputs are stored just before their job, so inputs newer than this never count as orphans.
const INPUTS_GRACE: Duration = Duration::from_secs(3600);

/// Whether `job` is an apply that was interrupted or still could be, or the plan of such an apply.
fn awaits_recovery(job: &Job, workspace: &Workspace) -> bool {
    let mut open = workspace.interrupted.iter().chain(workspace.holder.as_ref().map(|it| &it.job));
    open.any(|id| *id == job.id || Some(id) == job.applied_by.as_ref())
}

impl Fleet {
    pub(super) async fn housekeep(&self) -> Result<()> {
        let now = self.now();
        let tokens =
            self.for_each_due::<Token, _>(partition::EXPIRING_TOKENS, now, |id| async move {
                self.delete_if_expired(&id, |token: &Token| token.expires_at).await.map(drop)
            });
        let requests = partition::EXPIRING_REQUESTS;
        let requests = self.for_each_due::<SeenRequest, _>(requests, now, |id| async move {
            self.delete_if_expired(&id, |seen: &SeenRequest| Some(seen.expires_at)).await.map(drop)
        });
        let keys = self.for_each_due::<UsedKey, _>(EXPIRING_KEYS, now, |id| async move {
            self.delete_if_expired(&id, |used: &UsedKey| Some(used.expires_at)).await.map(drop)
        });
        let bundles = partition::EXPIRING_BUNDLES;
        let bundles = self.for_each_due::<Bundle, _>(bundles, now, |id| async move {
            let adjust = |bundle: &mut Option<Bundle>| {
                bundle.iter_mut().for_each(|it| it.adjust_to(self.config().jobs.retention));
                Ok(())
            };
            self.db.edit(&id, adjust).await?;
            if self.delete_if_expired(&id, |bundle: &Bundle| Some(bundle.expires_at)).await? {
                self.ports.blobs.delete(&blob_keys::bundle(&id.0, &id.1)?).await?;
            }
            Ok(())
        });
        let cutoff = now - self.config().jobs.retention;
        let history =
            self.for_each_due::<Job, _>(partition::FINISHED_JOBS, cutoff, |job| async move {
                self.forget(&job).await
            });
        // A pass may time out, so secrets are deleted first and job history, which can be slow,
        // last. Only bundles come later, because trimming history may extend a bundle's life.
        [
            self.delete_orphaned_inputs().await,
            self.vault().delete_unused_secrets().await,
            self.vault().retire_old_keys().await,
            tokens.await,
            self.maintain_pools().await,
            requests.await,
            keys.await,
            self.storage().delete_abandoned_uploads().await,
            self.identity().remember_teams().await,
            self.agents().trim_caches().await,
            self.audit_log().trim_audit_logs().await,
            history.await,
            bundles.await,
        ]
        .into_iter()
        .collect()
    }

    /// Rereads the record, since its expiry may have been extended after the index was read.
    async fn delete_if_expired<R: Record<Owner = Core>>(
        &self,
        id: &R::Id,
        expiry: impl Fn(&R) -> Option<Timestamp> + Sync,
    ) -> Result<bool> {
        let expired = |record: &mut R| expiry(record).is_some_and(|at| at <= self.now());
        self.db.edit(id, |record: &mut Option<R>| Ok(record.take_if(expired).is_some())).await
    }

    async fn forget(&self, at: &JobRef) -> Result<()> {
        let Some(job) = self.db.get::<Job>(at).await? else { return Ok(()) };
        let workspace = self.workspaces().workspace_by_key(&job.workspace_key()).await?;
        // The job's log is the only record of what an interrupted apply did.
        if awaits_recovery(&job, &workspace) || workspace.depends_on_job(&job.id) {
            return self.jobs().keep_job_bundle(&job).await;
        }
        let (blobs, logs, artifacts) =
            (&self.ports.blobs, blob_keys::logs(at)?, blob_keys::artifacts(at)?);
        let (logs, artifacts) = futures_util::try_join!(blobs.list(&logs), blobs.list(&artifacts))?;
        blobs.delete_all(&[logs, artifacts].concat()).await?;
        committed_unless_raced(self.db.change(Some(&job), None).await).map(drop)
    }

    async fn needs_inputs(&self, job: &Job) -> Result<bool> {
        let workspace = self.workspaces().workspace_by_key(&job.workspace_key()).await?;
        let own_plan = match job.own_plan() {
            Some(plan) => self.db.get::<Job>(&plan).await?,
            None => None,
        };
        Ok(!job.status().is_final()
            || own_plan
                .is_some_and(|plan| may_be_rerun(&plan, &workspace) || !plan.status().is_final())
            || awaits_recovery(job, &workspace)
            || job.lends_inputs()
                && job.holds_unspent_plan()
                && job.generation == Some(workspace.generation)
            || may_be_rerun(job, &workspace))
    }

    /// Inputs are normally deleted when their job ends, but a crash can leave some behind.
    async fn delete_orphaned_inputs(&self) -> Result<()> {
        let youngest = JobId::generate(self.now() - INPUTS_GRACE, 0);
        for key in self.ports.blobs.list(&blob_keys::all_inputs()?).await? {
            let Some(at) = blob_keys::job_of_inputs(&key).filter(|job| job.id < youngest) else {
                continue;
            };
            let needed = match self.db.get::<Job>(&at).await? {
                Some(job) => self.needs_inputs(&job).await?,
                None => false,
            };
            if !needed {
                self.ports.blobs.delete(&key).await?;
            } else if key == blob_keys::inputs(&at)? {
                self.jobs().seal_inputs(&at, &key).await?;
            }
        }
        Ok(())
    }
}
