//! Pairs ready jobs with idle or new runners, and launches.

use std::collections::VecDeque;

use futures_util::future::join_all;
use tfleet_model::config::Pool;
use tfleet_model::decide::{Opening, Trouble, new_runner, openings};
use tfleet_model::{Job, JobRef, Phase, PoolName, Problem, Runner, RunnerId, Workspace};
use tfleet_ports::Query;

use super::{BATCH, runners_of};
use crate::db::{Stored, won};
use crate::records::partition;
use crate::step::About;
use crate::{Control, Result};

enum Pairing {
    /// The job has a runner, which is still to be launched if it is given here.
    Made(Option<Box<Runner>>),
    JobGone,
    OpeningGone,
}

impl Control {
    pub(super) async fn scale_up(&self) -> Result<()> {
        let unparked = self.unpark_plans().await;
        let runners = self.own_runners().await?;
        let pools = self.pools_with_ready_jobs().await?;
        // Side by side, so that a slow or broken pool holds up no other.
        let (filled, replayed) = futures_util::join!(
            join_all(pools.iter().map(|pool| self.fill(pool, &runners))),
            self.replay_launches(&runners)
        );
        filled.into_iter().chain([unparked, replayed]).collect()
    }

    async fn unpark_plans(&self) -> Result<()> {
        let unblocked = Query::new(partition::UNBLOCKED, BATCH);
        for workspace in self.db.follow(self.db.entries(&unblocked).await?).await? {
            self.unpark_in(&workspace).await?;
        }
        Ok(())
    }

    async fn unpark_in(&self, before: &Stored<Workspace>) -> Result<()> {
        let parked = Query::new(partition::parked(&before.reference()), BATCH);
        let mut workspace = Workspace { unblocked: false, ..before.record.clone() };
        'plans: loop {
            let plans = self.db.entries::<Job>(&parked).await?;
            if plans.is_empty() {
                workspace.parked_plans = 0;
                break;
            }
            for plan in plans {
                if !workspace.may_unpark(&plan.id.id) {
                    break 'plans;
                }
                let unpark = |job: &mut Option<Job>| {
                    job.iter_mut().for_each(Job::unpark);
                    Ok(())
                };
                self.db.edit(&plan.id, unpark).await?;
            }
        }
        // If the workspace has changed meanwhile, the mark stays for the next pass.
        won(self.db.change(Some(before), Some(&workspace)).await).map(drop)
    }

    /// One read for each pool, however many jobs wait.
    async fn pools_with_ready_jobs(&self) -> Result<Vec<PoolName>> {
        let mut query = Query::new(partition::ready(&self.settings.scope), 1);
        let mut pools = Vec::new();
        while let Some(entry) = self.db.entries::<Job>(&query).await?.pop() {
            let pool = entry.sort.split('#').next().unwrap_or_default();
            pools.extend(pool.parse::<PoolName>());
            // `$` follows `#`, so this is past every entry of the pool.
            query.after = Some(format!("{pool}$"));
        }
        Ok(pools)
    }

    async fn fill(&self, name: &PoolName, runners: &[Stored<Runner>]) -> Result<()> {
        let Some(pool) = self.config().pool(name) else { return self.fail_jobs_of(name).await };
        let runners = runners_of(runners, name);
        let mut openings = openings(pool, &self.config().jobs, &runners, self.now());
        if let Some(trouble) = self.trouble(name).await? {
            self.fail_overdue(pool, &trouble, &runners).await?;
            trouble.narrow(&mut openings, &runners, self.now());
        }
        let mut to_launch = Vec::new();
        let paired = self.pair(pool, openings.into(), &mut to_launch).await;
        // Runners that were recorded are launched even if pairing then failed.
        self.launch_all(&to_launch).await.and(paired)
    }

    async fn pair(
        &self,
        pool: &Pool,
        mut openings: VecDeque<Opening>,
        to_launch: &mut Vec<Runner>,
    ) -> Result<()> {
        let mut after = None;
        while !openings.is_empty() {
            let query = self.ready_in(&pool.name, openings.len().min(BATCH)).after(after.take());
            let jobs = self.db.entries::<Job>(&query).await?;
            for job in &jobs {
                while let Some(opening) = openings.pop_front() {
                    match self.assign(pool, &job.id, &opening).await? {
                        Pairing::Made(runner) => to_launch.extend(runner.map(|runner| *runner)),
                        Pairing::JobGone => openings.push_front(opening),
                        Pairing::OpeningGone => continue,
                    }
                    break;
                }
            }
            if jobs.len() < query.limit {
                break;
            }
            after = jobs.last().map(|job| job.sort.clone());
        }
        Ok(())
    }

    /// One commit binds the job and, for a new runner, takes its place in the pool.
    async fn assign(&self, pool: &Pool, job: &JobRef, opening: &Opening) -> Result<Pairing> {
        let fresh;
        let about = match opening {
            Opening::Idle(at) => About::Runner(at),
            Opening::Place(place) => {
                let id = RunnerId::generate(self.now(), self.random());
                fresh = new_runner(pool, *place, id, self.now());
                About::NewRunner(&fresh)
            }
        };
        let is_new = matches!(about, About::NewRunner(_));
        self.step(job, about, |situation| {
            if let Some(runner) = situation.runner.as_mut().filter(|_| is_new) {
                // A runner that is reused could go on to an apply.
                runner.launch.interruptible =
                    !situation.job.spec.operation.is_change() && !pool.reuse;
            }
            Ok(match situation.assign() {
                true => Pairing::Made(situation.runner.clone().filter(|_| is_new).map(Box::new)),
                false if situation.job.phase == Phase::Ready => Pairing::OpeningGone,
                false => Pairing::JobGone,
            })
        })
        .await
    }

    /// Fails the first jobs in the pool that have waited out its trouble.
    async fn fail_overdue(&self, pool: &Pool, trouble: &Trouble, runners: &[Runner]) -> Result<()> {
        let verdict = |accepted| trouble.verdict(pool, runners, accepted);
        if verdict(trouble.since).is_none() {
            return Ok(());
        }
        for job in self.db.entries::<Job>(&self.ready_in(&pool.name, BATCH)).await? {
            self.step(&job.id, About::OwnRunner, |situation| {
                verdict(situation.job.created_at)
                    .into_iter()
                    .for_each(|why| situation.fail_queued(why));
                Ok(())
            })
            .await?;
        }
        Ok(())
    }

    async fn fail_jobs_of(&self, gone: &PoolName) -> Result<()> {
        let problem = Problem::failed(format!("its pool `{gone}` is no longer in the config"));
        for job in self.db.entries::<Job>(&self.ready_in(gone, usize::MAX)).await? {
            self.step(&job.id, About::OwnRunner, |situation| {
                situation.fail_queued(problem.clone());
                Ok(())
            })
            .await?;
        }
        Ok(())
    }
}
