//! What the holder of a job's lease may do to the job.

use std::time::Duration;

use crate::{Job, Lease, Phase, Problem, ProblemCode, Progress, Source, format_duration};

impl Job {
    /// Returns the lease, unless it has ended or a later epoch has replaced it.
    pub fn check_lease(&self, epoch: u32) -> Result<Lease, Problem> {
        match self.phase {
            Phase::Leased(lease) if self.epoch == epoch => Ok(lease),
            _ => Err(Problem::new(
                ProblemCode::Fenced,
                format!("this runner no longer holds the lease on {}", self.id),
            )),
        }
    }

    pub fn unpark(&mut self, now: crate::Timestamp) {
        if self.phase == Phase::Parked {
            (self.phase, self.ready_at) = (Phase::Ready, Some(now));
        }
    }

    /// Only the lease that got the apply permit may save state, even after that lease has ended.
    pub fn check_may_save_state(&self, epoch: u32) -> Result<(), Problem> {
        if self.permit.is_none() || epoch != self.epoch {
            return Err(Problem::new(ProblemCode::Forbidden, "only an apply may write state"));
        }
        Ok(())
    }

    /// Records the agent's progress. Reports may be repeated or arrive out of order.
    pub fn advance(
        &mut self,
        epoch: u32,
        progress: &Progress,
        log_chunks: u32,
    ) -> Result<(), Problem> {
        self.check_lease(epoch)?;
        if let Some(committed) = self.log_chunks.last_mut() {
            *committed = log_chunks.max(*committed);
        }
        if progress.revision > self.progress.revision {
            self.progress = progress.clone();
            self.artifacts.plan_json.clone_from(&progress.plan_json);
            if self.reviewed_plan().is_none() {
                self.generation = progress.generation.or(self.generation);
            }
            if let (Source::Git(git), Some(commit)) = (&mut self.spec.source, &progress.commit) {
                git.commit = Some(commit.clone());
            }
        }
        Ok(())
    }

    pub fn canceled(&self) -> Option<Problem> {
        let by = &self.cancel.as_ref()?.by;
        Some(Problem::new(ProblemCode::Canceled, format!("canceled by {by}")))
    }

    pub fn timed_out(&self) -> Problem {
        let limit = format_duration(Duration::from_millis(self.spec.timeout_ms));
        Problem::new(ProblemCode::TimedOut, format!("timed out after {limit}"))
            .hint("--timeout, or `jobs.timeout` in tfleet.toml, sets how long a job may run")
    }

    pub fn is_canceled_by_force(&self) -> bool {
        self.cancel.as_ref().is_some_and(|cancel| cancel.force)
    }
}
