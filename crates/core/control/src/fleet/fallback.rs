//! Moving jobs on from a pool that has no capacity.

use tfleet_config::{Pool, fallbacks_of};
use tfleet_types::{Job, JobRef, PoolMode, PoolName};

use super::BATCH;
use crate::jobs::step::StepRunner;
use crate::{Fleet, Result};

impl Fleet {
    fn has_fallbacks(&self) -> bool {
        self.config().pools.iter().any(|pool| !pool.fallback.is_empty())
    }

    /// The next of the job's fallback pools that is open and whose launches go well.
    async fn fallback_pool(&self, job: &Job) -> Result<Option<&PoolName>> {
        for Pool { name, .. } in fallbacks_of(job, self.config()) {
            if self.mode_of(name).await? == PoolMode::Open
                && self.launch_failures(name).await?.is_none()
            {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    /// Moves `job` on if it still waits in `from`, with no machine on its way.
    pub(super) async fn fall_back(&self, job: &JobRef, from: &PoolName) -> Result<()> {
        if !self.has_fallbacks() {
            return Ok(());
        }
        let Some(to) = self.fallback_pool(&self.jobs().job(job).await?.record).await? else {
            return Ok(());
        };
        let step = self
            .jobs()
            .step(job, StepRunner::OwnRunner, |snapshot| Ok(snapshot.fall_back(from, to)));
        if step.await? {
            tracing::info!(job = %job.id, %from, %to, "fell back");
        }
        Ok(())
    }

    /// A failing pool tries one job at a time, and the others need not wait to fail too.
    pub(super) async fn fall_back_all(&self, from: &PoolName) -> Result<()> {
        // Its trial may just have gone well.
        if self.has_fallbacks() && self.launch_failures(from).await?.is_some() {
            for job in self.db.entries::<Job>(&self.ready_in(from, BATCH)).await? {
                self.fall_back(&job.id, from).await?;
            }
        }
        Ok(())
    }
}
