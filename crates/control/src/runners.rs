use tfleet_model::wire::{RunnerStatus, RunnerView};
use tfleet_model::{Principal, Runner, RunnerRef, Work};
use tfleet_ports::Query;

use crate::db::Stored;
use crate::records::partition;
use crate::{Control, Result};

impl Control {
    /// None once the runner is gone, even if another has its place.
    pub(crate) async fn runner(&self, at: &RunnerRef) -> Result<Option<Stored<Runner>>> {
        let found = self.db.get::<Runner>(&(at.pool.clone(), at.place)).await?;
        Ok(found.filter(|runner| runner.at == *at))
    }

    /// Changes a runner, unless it is gone.
    pub(crate) async fn edit_runner<T>(
        &self,
        at: &RunnerRef,
        edit: impl Fn(&mut Runner) -> T + Sync,
    ) -> Result<Option<T>> {
        let place = (at.pool.clone(), at.place);
        let if_there = |found: &mut Option<Runner>| {
            Ok(found.as_mut().filter(|runner| runner.at == *at).map(&edit))
        };
        self.db.edit(&place, if_there).await
    }

    /// The pools' maximums bound this list.
    async fn all_runners(&self) -> Result<Vec<Stored<Runner>>> {
        self.db.list(&Query::new(partition::RUNNERS, usize::MAX)).await
    }

    /// The runners that this control plane's functions look after.
    pub(crate) async fn own_runners(&self) -> Result<Vec<Stored<Runner>>> {
        let mut runners = self.all_runners().await?;
        runners.retain(|runner| runner.at.pool.scope() == self.settings.scope);
        Ok(runners)
    }

    /// The live runners of the pools that the caller's team may use.
    pub async fn list_runners(&self, principal: &Principal) -> Result<Vec<RunnerView>> {
        let visible = |runner: &Runner| {
            self.config().pool(&runner.at.pool).is_none_or(|pool| pool.is_open_to(&principal.team))
        };
        let runners = self.all_runners().await?.into_iter().map(|runner| runner.record);
        Ok(runners.filter(visible).map(|runner| view(runner, principal)).collect())
    }
}

fn view(runner: Runner, principal: &Principal) -> RunnerView {
    let status = match (&runner.work, &runner.registration, &runner.machine) {
        (Work::Ending { .. }, ..) => RunnerStatus::Ending,
        (_, None, None) => RunnerStatus::Launching,
        (_, None, Some(_)) => RunnerStatus::Booting,
        (Work::Idle { .. }, ..) => RunnerStatus::Idle,
        (Work::Busy { .. }, ..) => RunnerStatus::Busy,
    };
    RunnerView {
        job: runner.job().filter(|job| job.team == principal.team).map(|job| job.id.clone()),
        id: runner.at.id,
        pool: runner.at.pool,
        provider: runner.provider,
        status,
        machine: runner.machine,
        created_at: runner.created_at,
        launch_error: runner.launch.last_error,
    }
}
