//! Pairs ready jobs with idle or new runners, and launches the new ones.

use std::collections::VecDeque;

use futures_util::future::join_all;
use tfleet_config::Pool;
use tfleet_decisions::{LaunchFailures, Slot, slots};
use tfleet_ports::Query;
use tfleet_types::{Job, JobRef, Phase, PoolMode, PoolName, Problem, Runner, Workspace};

use super::{BATCH, runners_of};
use crate::jobs::step::StepRunner;
use crate::storage::db::{Stored, committed_unless_raced};
use crate::storage::records::partition;
use crate::{Fleet, Result};

enum Pairing {
    /// The job was assigned. Holds the runner if it is new and must still be launched.
    Made(Option<Box<Runner>>),
    JobGone,
    OpeningGone,
    /// The job asks for a custom machine shape, so it cannot use an idle runner.
    NeedsNewRunner,
}

/// A pool's remaining capacity during one pass.
struct Capacity {
    slots: VecDeque<Slot>,
    /// How many places are about to come free, or are held back while launches fail.
    coming: usize,
}

impl Fleet {
    pub(super) async fn scale_up(&self) -> Result<()> {
        let unparked = self.unpark_plans().await;
        let runners = self.runners_in_scope().await?;
        let pools = self.pools_with_ready_jobs().await?;
        // Fill pools concurrently, so that a slow or broken pool does not delay the others.
        let (filled, replayed) = futures_util::join!(
            join_all(pools.iter().map(|pool| self.fill(pool, &runners))),
            self.replay_launches(&runners)
        );
        filled.into_iter().chain([unparked, replayed]).collect()
    }

    async fn unpark_plans(&self) -> Result<()> {
        let unblocked = Query::new(partition::UNBLOCKED, usize::MAX);
        for workspace in self.db.follow(self.db.entries(&unblocked).await?).await? {
            self.unpark_in(&workspace).await?;
        }
        Ok(())
    }

    async fn unpark_in(&self, before: &Stored<Workspace>) -> Result<()> {
        let parked = Query::new(partition::parked(&before.key()), BATCH);
        let mut workspace = Workspace { unblocked: false, ..before.record.clone() };
        'plans: loop {
            let plans = self.db.entries::<Job>(&parked).await?;
            if plans.is_empty() {
                // The index may not show a newly parked plan yet, so keep the workspace's
                // `parked_plans` and `unblocked` marks while any plan is unfinished.
                match workspace.open_plans {
                    0 => workspace.parked_plans = 0,
                    _ => {
                        workspace.unblocked =
                            workspace.parked_plans > 0 && workspace.holder.is_none()
                    }
                }
                break;
            }
            for plan in plans {
                if !workspace.may_unpark(&plan.id.id) {
                    break 'plans;
                }
                let unpark = |job: &mut Option<Job>| {
                    job.iter_mut().for_each(|job| job.unpark(self.now()));
                    Ok(())
                };
                self.db.edit(&plan.id, unpark).await?;
            }
        }
        workspace.unblocked |= !self.jobs().advance_waiting_applies(before).await?;
        // If the workspace has changed meanwhile, `unblocked` stays set for the next pass.
        committed_unless_raced(self.db.change(Some(before), Some(&workspace)).await).map(drop)
    }

    /// Takes one read per pool, however many jobs are waiting.
    async fn pools_with_ready_jobs(&self) -> Result<Vec<PoolName>> {
        let mut query = Query::new(partition::ready(&self.settings.scope), 1);
        let mut pools = Vec::new();
        while let Some(entry) = self.db.entries::<Job>(&query).await?.pop() {
            let pool = entry.sort.split('#').next().unwrap_or_default();
            pools.extend(pool.parse::<PoolName>());
            // `$` sorts right after `#`, so this skips the rest of the pool's entries.
            query.after = Some(format!("{pool}$"));
        }
        Ok(pools)
    }

    async fn fill(&self, name: &PoolName, runners: &[Stored<Runner>]) -> Result<()> {
        let Some(pool) = self.config().pool(name) else { return self.fail_jobs_of(name).await };
        if self.mode_of(name).await? != PoolMode::Open {
            return Ok(());
        }
        let runners = runners_of(runners, name);
        let mut slots = slots(pool, &self.config().jobs, &runners, self.now());
        let (launch_failures, all) = (self.launch_failures(name).await?, slots.len());
        if let Some(launch_failures) = &launch_failures {
            self.fail_overdue(pool, launch_failures, &runners).await?;
            launch_failures.narrow(&mut slots, &runners, self.now());
        }
        let mut to_launch = Vec::new();
        let is_leaving = |runner: &&Runner| runner.is_ending() && runner.job().is_none();
        let coming = runners.iter().filter(is_leaving).count() + all - slots.len();
        let room = Capacity { slots: slots.into(), coming };
        let paired = self.pair(pool, room, &mut to_launch).await;
        // Runners that were recorded are launched even if pairing then failed.
        self.launch_all(&to_launch).await.and(paired)?;
        if launch_failures.is_some() { self.fall_back_all(name).await } else { Ok(()) }
    }

    async fn pair(
        &self,
        pool: &Pool,
        mut room: Capacity,
        to_launch: &mut Vec<Runner>,
    ) -> Result<()> {
        let mut after = None;
        while !room.slots.is_empty() {
            let most = room.slots.len().min(BATCH);
            let query = self.ready_in(&pool.name, most).after(after.take());
            let jobs = self.db.entries::<Job>(&query).await?;
            for job in &jobs {
                to_launch.extend(self.place(pool, &job.id, &mut room).await?);
            }
            if jobs.len() < query.limit {
                break;
            }
            after = jobs.last().map(|job| job.sort.clone());
        }
        Ok(())
    }

    /// Gives `job` the best slot that it can use. Returns the runner if it must still be launched.
    async fn place(
        &self,
        pool: &Pool,
        job: &JobRef,
        room: &mut Capacity,
    ) -> Result<Option<Runner>> {
        let mut next = 0;
        while let Some(opening) = room.slots.get(next) {
            match self.assign(pool, job, opening).await? {
                Pairing::Made(runner) => {
                    room.slots.remove(next);
                    return Ok(runner.map(|runner| *runner));
                }
                Pairing::JobGone => return Ok(None),
                Pairing::OpeningGone => drop(room.slots.remove(next)),
                Pairing::NeedsNewRunner => {
                    next = room.slots.partition_point(|it| matches!(it, Slot::Idle(_)));
                }
            }
        }
        if next > 0 {
            self.make_room(room).await?;
        }
        Ok(None)
    }

    /// Ends an idle runner. Otherwise a pool full of them could never start a custom-shape job.
    async fn make_room(&self, room: &mut Capacity) -> Result<()> {
        if room.coming > 0 {
            room.coming -= 1;
        } else if let Some(Slot::Idle(at)) = room.slots.pop_back() {
            self.edit_runner(&at, |runner| runner.end_if_idle("a job needs its place")).await?;
        }
        Ok(())
    }

    /// One commit binds the job and, for a new runner, takes its place in the pool.
    async fn assign(&self, pool: &Pool, job: &JobRef, opening: &Slot) -> Result<Pairing> {
        let fresh;
        let about = match opening {
            Slot::Idle(at) => StepRunner::Runner(at),
            Slot::Place(place) => {
                fresh = self.runner_to_launch(pool, *place);
                StepRunner::NewRunner(&fresh)
            }
        };
        let is_new = matches!(about, StepRunner::NewRunner(_));
        self.jobs()
            .guarded_step(job, about, |snapshot| {
                // Another pass may have moved the job to a fallback pool since it was listed.
                if snapshot.job.pool != pool.name || snapshot.job.phase != Phase::Ready {
                    return Ok(Pairing::JobGone);
                }
                let shape = &snapshot.job.spec.shape;
                if !is_new && !shape.is_usual() {
                    return Ok(Pairing::NeedsNewRunner);
                }
                if let Some(runner) = snapshot.runner.as_mut().filter(|_| is_new) {
                    runner.launch.shape = shape.clone();
                    // A reusable runner is never interruptible, since its next job could be an
                    // apply.
                    runner.launch.interruptible =
                        !snapshot.job.spec.kind.is_change() && !pool.reuse;
                }
                Ok(match snapshot.assign() {
                    true => Pairing::Made(snapshot.runner.clone().filter(|_| is_new).map(Box::new)),
                    false if snapshot.job.phase == Phase::Ready => Pairing::OpeningGone,
                    false => Pairing::JobGone,
                })
            })
            .await
    }

    /// Fails the jobs at the front of the queue whose pool has failed to launch runners for longer
    /// than its `failure_timeout`.
    async fn fail_overdue(
        &self,
        pool: &Pool,
        launch_failures: &LaunchFailures,
        runners: &[Runner],
    ) -> Result<()> {
        let verdict = |accepted| launch_failures.verdict(pool, runners, accepted);
        if verdict(launch_failures.since).is_none() {
            return Ok(());
        }
        for job in self.db.entries::<Job>(&self.ready_in(&pool.name, BATCH)).await? {
            self.jobs()
                .step(&job.id, StepRunner::OwnRunner, |snapshot| {
                    verdict(snapshot.job.created_at)
                        .into_iter()
                        .for_each(|why| snapshot.fail_queued(why));
                    Ok(())
                })
                .await?;
        }
        Ok(())
    }

    async fn fail_jobs_of(&self, gone: &PoolName) -> Result<()> {
        let problem = Problem::failed(format!("its pool `{gone}` is no longer in the config"));
        for job in self.db.entries::<Job>(&self.ready_in(gone, usize::MAX)).await? {
            self.jobs()
                .step(&job.id, StepRunner::OwnRunner, |snapshot| {
                    snapshot.fail_queued(problem.clone());
                    Ok(())
                })
                .await?;
        }
        Ok(())
    }
}
