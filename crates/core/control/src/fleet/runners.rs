//! Reading, editing and listing runner records.

use futures_util::{StreamExt, TryStreamExt, stream};
use tfleet_api_types::{RunnerStatus, RunnerView};
use tfleet_ports::Query;
use tfleet_types::{Job, Phase, Principal, Runner, RunnerRef, Timestamp, Work};

use crate::storage::db::{PARALLEL_READS, Stored};
use crate::storage::records::partition;
use crate::{Fleet, Result};

impl Fleet {
    /// Returns `None` if the runner is gone, even if another runner now has its place in the pool.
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

    /// Needs no paging, since each pool's `max` bounds the number of runners.
    pub(crate) async fn all_runners(&self) -> Result<Vec<Stored<Runner>>> {
        self.db.list(&Query::new(partition::RUNNERS, usize::MAX)).await
    }

    /// The runners in this control plane's scope: the server's, or one command's.
    pub(crate) async fn runners_in_scope(&self) -> Result<Vec<Stored<Runner>>> {
        let mut runners = self.all_runners().await?;
        runners.retain(|runner| runner.at.pool.scope() == self.settings.scope);
        Ok(runners)
    }

    /// Returns `None` if the runner has no job, or if the job's record was deleted.
    pub(crate) async fn job_of(&self, runner: &Runner) -> Result<Option<Stored<Job>>> {
        match runner.job() {
            Some(job) => self.db.get(job).await,
            None => Ok(None),
        }
    }

    /// Lists the live runners of the pools that the caller's team may use. A fleet admin sees all.
    pub async fn list_runners(&self, principal: &Principal) -> Result<Vec<RunnerView>> {
        let mut runners = self.all_runners().await?;
        runners.retain(|runner| {
            let pool = self.config().pool(&runner.at.pool);
            principal.is_fleet_admin() || pool.is_none_or(|pool| pool.is_open_to(&principal.team))
        });
        let views = stream::iter(runners).map(|runner| self.view(runner.record, principal));
        views.buffered(PARALLEL_READS).try_collect().await
    }

    /// While a runner has a job, its last contact is derived from the job's lease.
    async fn last_contact(&self, runner: &Runner) -> Result<Option<Timestamp>> {
        let job = self.job_of(runner).await?.filter(|job| job.is_on(&runner.at));
        let heartbeat = match job.map(|job| job.record.phase) {
            Some(Phase::Leased(lease)) => Some(lease.expires_at - self.config().jobs.lease),
            _ => None,
        };
        Ok(runner.registration.as_ref().map(|agent| agent.last_seen).max(heartbeat))
    }

    async fn view(&self, runner: Runner, principal: &Principal) -> Result<RunnerView> {
        let status = match (&runner.work, &runner.registration, &runner.machine) {
            (Work::Ending { .. }, ..) => RunnerStatus::Ending,
            (_, None, None) => RunnerStatus::Launching,
            (_, None, Some(_)) => RunnerStatus::Booting,
            (Work::Idle { .. }, ..) => RunnerStatus::Idle,
            (Work::Busy { .. }, ..) => RunnerStatus::Busy,
        };
        let pool = self.config().pool(&runner.at.pool);
        Ok(RunnerView {
            job: runner.job().filter(|job| job.team == principal.team).map(|job| job.id.clone()),
            last_contact: self.last_contact(&runner).await?,
            tags: pool.map(|pool| pool.tags.clone()).unwrap_or_default(),
            id: runner.at.id,
            pool: runner.at.pool,
            provider: runner.provider,
            status,
            machine: runner.machine,
            created_at: runner.created_at,
            launch_error: runner.launch.last_error,
            name: runner.external.map(|external| external.name),
            version: runner.registration.map(|agent| agent.build.version),
        })
    }
}
