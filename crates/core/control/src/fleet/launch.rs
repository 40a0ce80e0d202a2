//! Launching machines for runners that are already recorded in the store.

use std::time::Duration;

use futures_util::future::join_all;
use tfleet_api_types::LaunchData;
use tfleet_decisions::RunnerExt;
use tfleet_ports::{LaunchKey, Shape};
use tfleet_types::{LaunchError, MachineId, Problem, Runner, shorten};

use crate::identity::tokens::LaunchAccess;
use crate::jobs::step::StepRunner;
use crate::storage::db::{Stored, committed_unless_raced};
use crate::{Fleet, Result};

impl Fleet {
    pub(super) async fn launch_all(&self, runners: &[Runner]) -> Result<()> {
        join_all(runners.iter().map(|runner| self.launch(runner))).await.into_iter().collect()
    }

    /// Retries each launch that failed, or whose launching process died.
    pub(super) async fn replay_launches(&self, runners: &[Stored<Runner>]) -> Result<()> {
        let mut ours = Vec::new();
        for before in runners
            .iter()
            .filter(|runner| runner.launch_is_due(self.now()) && !self.is_elsewhere(runner))
        {
            let mut runner = before.record.clone();
            runner.begin_launch(self.now());
            if committed_unless_raced(self.db.change(Some(before), Some(&runner)).await)? {
                ours.push(runner);
            }
        }
        self.launch_all(&ours).await
    }

    /// The time until the next retry of a failed launch. A deployment that seldom runs job-retry
    /// can wait this long and then run scale-up itself.
    pub async fn next_relaunch(&self) -> Result<Option<Duration>> {
        let runners = self.runners_in_scope().await?;
        let failed = runners.iter().filter(|runner| {
            runner.launch.last_error.is_some() && runner.launch_is_due(runner.launch.retry_at)
        });
        let ahead = failed.filter(|runner| self.now() < runner.boot_by);
        Ok(ahead.map(|runner| runner.launch.retry_at.since(self.now())).min())
    }

    async fn launch(&self, runner: &Runner) -> Result<()> {
        let at = &runner.at;
        let result = self.ask_provider(runner).await?;
        let job = runner.job().map(|job| job.id.as_str());
        match &result {
            Ok(machine) => {
                tracing::info!(job, runner = %at.id, pool = %at.pool, %machine, "launched")
            }
            Err(error) => {
                tracing::warn!(job, runner = %at.id, pool = %at.pool, %error, "not launched")
            }
        }
        let settled = self.settle_launch(runner, &result).await;
        let noted = match &result {
            // A launch with a custom shape says nothing about the pool's health, and must not slow
            // down the pool's other jobs.
            _ if !runner.launch.shape.is_usual() => Ok(()),
            Ok(_) => self.record_launch_success(&at.pool, false).await,
            Err(error) => {
                self.record_launch_failure(&at.pool, &shorten(&error.to_string(), 700), false).await
            }
        };
        settled.and(noted)?;
        match (result, runner.job()) {
            // Fall back only after a second attempt, since the first may have tried only spot
            // capacity.
            (Err(LaunchError::NoCapacity(_)), Some(job)) if runner.launch.attempt > 1 => {
                self.fall_back(job, &at.pool).await
            }
            _ => Ok(()),
        }
    }

    async fn settle_launch(
        &self,
        runner: &Runner,
        result: &Result<MachineId, LaunchError>,
    ) -> Result<()> {
        let (at, attempt) = (&runner.at, runner.launch.attempt);
        let settle = |runner: &mut Runner| runner.settle_launch(attempt, result, self.now());
        let (Err(LaunchError::Invalid(reason)), Some(job)) = (result, runner.job()) else {
            return self.edit_runner(at, settle).await.map(drop);
        };
        let problem =
            Problem::failed(format!("pool `{}` cannot launch a runner: {reason}", at.pool));
        self.jobs()
            .step(job, StepRunner::Runner(at), |snapshot| {
                snapshot.runner.iter_mut().for_each(settle);
                if snapshot.job.is_on(at) {
                    snapshot.fail_queued(problem.clone());
                }
                Ok(())
            })
            .await
    }

    async fn ask_provider(&self, runner: &Runner) -> Result<Result<MachineId, LaunchError>> {
        let (at, attempt) = (&runner.at, runner.launch.attempt);
        let Some(compute) = self.ports.compute.get(&runner.provider) else {
            let reason = format!("there is no provider `{}`", runner.provider);
            return Ok(Err(LaunchError::Invalid(reason)));
        };
        let key = LaunchKey { runner: at.id.clone(), attempt };
        let shape = Shape {
            pool: at.pool.clone(),
            interruptible: runner.launch.interruptible,
            max_life: runner.ends_at.map(|end| end.since(runner.created_at)),
            asked: runner.launch.shape.clone(),
        };
        let data = LaunchData {
            api_url: self.settings.api_url.clone(),
            runner: at.id.clone(),
            launch_token: self
                .vault()
                .sign_as_of(runner.created_at, &LaunchAccess { runner: at.clone(), attempt })
                .await?,
        };
        Ok(compute.launch(&key, &shape, &data).await)
    }
}
