//! Handles jobs whose deadline has passed, and makes up for lost wake-ups.

use tfleet_decisions::{JobSnapshot, renew_lease};
use tfleet_ports::{Function, Query};
use tfleet_types::{Job, Runner, Workspace};

use crate::jobs::step::StepRunner;
use crate::storage::records::partition;
use crate::{Fleet, Result};

impl Fleet {
    pub(super) async fn job_retry(&self) -> Result<()> {
        let due = partition::due(&self.settings.scope);
        let expired = self.for_each_due::<Job, _>(&due, self.now(), |job| async move {
            self.jobs()
                .step(&job, StepRunner::OwnRunner, |snapshot| {
                    snapshot.expire();
                    Ok(())
                })
                .await
        });
        let expired = expired.await;
        // Scale-up's own timer is slow, so wake it in case a wake-up was lost.
        if self.scale_up_has_work().await? {
            self.ports.queue.wake(Function::ScaleUp).await?;
        }
        expired
    }

    /// Renews all leases when a server starts, since agents could not reach it while it was down.
    pub async fn renew_leases(&self) -> Result<()> {
        for runner in self.runners_in_scope().await? {
            let Some(job) = self.job_of(&runner).await? else { continue };
            self.jobs()
                .step(
                    &job.reference(),
                    StepRunner::OwnRunner,
                    |JobSnapshot { job, now, config, .. }| {
                        // This fails only for a job with no lease, which needs no renewal.
                        let _ = renew_lease(job, job.epoch, *now, config);
                        Ok(())
                    },
                )
                .await?;
        }
        Ok(())
    }

    /// Wakes scale-down if any runner exists. A deployment that pays for each pass uses this so
    /// that scale-down's own timer can be slow.
    pub async fn wake_scale_down_if_needed(&self) -> Result<()> {
        if !self.runners_in_scope().await?.is_empty() {
            self.ports.queue.wake(Function::ScaleDown).await?;
        }
        Ok(())
    }

    async fn scale_up_has_work(&self) -> Result<bool> {
        let ready = Query::new(partition::ready(&self.settings.scope), 1);
        let launch_is_due = |runner: &Runner| runner.launch_is_due(self.now());
        Ok(!self.db.entries::<Job>(&ready).await?.is_empty()
            || !self
                .db
                .entries::<Workspace>(&Query::new(partition::UNBLOCKED, 1))
                .await?
                .is_empty()
            || self.runners_in_scope().await?.iter().any(|runner| launch_is_due(runner)))
    }
}
