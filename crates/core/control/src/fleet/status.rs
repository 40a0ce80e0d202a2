//! What the fleet is doing now.

use std::collections::BTreeSet;

use tfleet_api_types::{RunnerStatus, StatusView};
use tfleet_ports::Query;
use tfleet_types::{Job, JobStatus, PoolName, Principal, Scope};

use crate::storage::records::partition;
use crate::{Fleet, Result};

/// Counting stops at this many jobs.
const COUNTED_JOBS: usize = 10_000;
const NEWEST_JOBS: usize = 20;
const SHOWN_JOBS: usize = 100;

/// How many waiting jobs and runners a pool has.
pub struct PoolLoad {
    pub pool: PoolName,
    /// How many jobs are waiting only for a runner.
    pub waiting: usize,
    pub runners: usize,
}

impl Fleet {
    pub async fn status(&self, principal: &Principal) -> Result<StatusView> {
        let (pools, runners, freezes) = futures_util::try_join!(
            self.list_pools(principal),
            self.list_runners(principal),
            self.jobs().list_freezes(principal),
        )?;
        // One-shot commands are not indexed, so find them by their runners and their recent jobs.
        let newest = Query::new(partition::team_jobs(&principal.team), NEWEST_JOBS).descending();
        let newest = self.db.follow(self.db.entries::<Job>(&newest).await?).await?;
        let waiting = newest.iter().filter(|job| !job.status().is_final()).map(|job| &job.pool);
        let of_commands =
            runners.iter().map(|runner| &runner.pool).chain(waiting).map(PoolName::scope);
        let partitions: BTreeSet<_> =
            of_commands.chain([Scope::Server]).map(|it| partition::due(&it)).collect();
        let mut unfinished = Vec::new();
        for partition in partitions {
            unfinished.extend(self.db.entries::<Job>(&Query::new(partition, COUNTED_JOBS)).await?);
        }
        unfinished.retain(|entry| entry.id.team == principal.team);
        unfinished.sort_by(|a, b| a.id.id.cmp(&b.id.id));
        // A job that moved in the index during the read appears twice.
        unfinished.dedup_by(|a, b| a.id.id == b.id.id);
        let unshown = unfinished.split_off(SHOWN_JOBS.min(unfinished.len()));
        let mut jobs = self.jobs().summaries(unfinished).await?;
        jobs.retain(|job| !job.status.is_final());

        let busy = runners.iter().filter(|runner| runner.status == RunnerStatus::Busy);
        let busy: BTreeSet<_> = busy.filter_map(|runner| runner.job.as_ref()).collect();
        let running = jobs.iter().filter(|job| job.status == JobStatus::Running).count()
            + unshown.iter().filter(|entry| busy.contains(&entry.id.id)).count();
        Ok(StatusView {
            version: env!("CARGO_PKG_VERSION").into(),
            now: self.now(),
            caller: principal.clone(),
            queued: jobs.len() + unshown.len() - running,
            running,
            jobs,
            pools,
            runners,
            freezes,
        })
    }

    /// Returns each pool's load, counting the jobs of all teams.
    pub async fn load(&self) -> Result<Vec<PoolLoad>> {
        let ready = Query::new(partition::ready(&self.settings.scope), COUNTED_JOBS);
        let (ready, runners) =
            futures_util::try_join!(self.db.entries::<Job>(&ready), self.all_runners())?;
        let load = |pool: &PoolName| PoolLoad {
            pool: pool.clone(),
            waiting: ready
                .iter()
                .filter(|it| it.sort.split('#').next() == Some(pool.as_str()))
                .count(),
            runners: runners.iter().filter(|runner| runner.at.pool == *pool).count(),
        };
        Ok(self.config().pools.iter().map(|pool| load(&pool.name)).collect())
    }
}
