//! Launching runners that are already recorded.

use futures_util::future::join_all;
use tfleet_model::wire::LaunchData;
use tfleet_model::{LaunchError, MachineId, Problem, Runner};
use tfleet_ports::{LaunchKey, Shape};

use crate::db::{Stored, won};
use crate::step::About;
use crate::tokens::LaunchAccess;
use crate::{Control, Result};

impl Control {
    pub(super) async fn launch_all(&self, runners: &[Runner]) -> Result<()> {
        join_all(runners.iter().map(|runner| self.launch(runner))).await.into_iter().collect()
    }

    /// Launches again where the last try failed, or its launcher died.
    pub(super) async fn replay_launches(&self, runners: &[Stored<Runner>]) -> Result<()> {
        let mut ours = Vec::new();
        for before in runners.iter().filter(|runner| runner.launch_is_due(self.now())) {
            let mut runner = before.record.clone();
            runner.begin_launch(self.now());
            if won(self.db.change(Some(before), Some(&runner)).await)? {
                ours.push(runner);
            }
        }
        self.launch_all(&ours).await
    }

    async fn launch(&self, runner: &Runner) -> Result<()> {
        let (at, attempt) = (&runner.at, runner.launch.attempt);
        let result = self.ask_provider(runner).await?;
        match &result {
            Ok(machine) => tracing::info!(runner = %at.id, pool = %at.pool, %machine, "launched"),
            Err(error) => tracing::warn!(runner = %at.id, pool = %at.pool, %error, "not launched"),
        }
        let settle = |runner: &mut Runner| runner.settle_launch(attempt, &result, self.now());
        let (Err(LaunchError::Invalid(reason)), Some(job)) = (&result, runner.job()) else {
            return self.edit_runner(at, settle).await.map(drop);
        };
        let problem =
            Problem::failed(format!("pool `{}` cannot launch a runner: {reason}", at.pool));
        self.step(job, About::Runner(at), |situation| {
            situation.runner.iter_mut().for_each(settle);
            if situation.job.is_on(at) {
                situation.fail_queued(problem.clone());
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
        let shape = Shape { pool: at.pool.clone(), interruptible: runner.launch.interruptible };
        let data = LaunchData {
            api_url: self.settings.api_url.clone(),
            runner: at.id.clone(),
            launch_token: self.signer.sign(&LaunchAccess { runner: at.clone(), attempt })?,
        };
        Ok(compute.launch(&key, &shape, &data).await)
    }
}
