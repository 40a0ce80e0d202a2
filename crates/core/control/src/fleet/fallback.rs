//! Moving jobs to a fallback pool when their own pool has no capacity.

use tfleet_config::{Pool, fallbacks_of};
use tfleet_types::{Job, JobRef, PoolMode, PoolName};

use super::BATCH;
use crate::jobs::step::StepRunner;
use crate::{Fleet, Result};

impl Fleet {
    fn has_fallbacks(&self) -> bool {
        self.config().pools.iter().any(|pool| !pool.fallback.is_empty())
    }

    /// The job's next fallback pool that is open and whose launches are not failing.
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

    /// Moves `job` to a fallback pool if it still waits in `from` with no machine starting for it.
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

    /// Moves the waiting jobs of a failing pool to their fallbacks. Such a pool launches for one
    /// job at a time, and the others need not wait for their own launch to fail.
    pub(super) async fn fall_back_all(&self, from: &PoolName) -> Result<()> {
        // Check again, since the pool's trial launch may just have succeeded.
        if self.has_fallbacks() && self.launch_failures(from).await?.is_some() {
            for job in self.db.entries::<Job>(&self.ready_in(from, BATCH)).await? {
                self.fall_back(&job.id, from).await?;
            }
        }
        Ok(())
    }
}
