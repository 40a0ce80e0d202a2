//! Ends finished, idle, unbooted and unknown machines.

use std::collections::BTreeSet;

use futures_util::future::join_all;
use tfleet_decisions::{RunnerExt, Salvage, runners_to_end, strays, unknown_machines};
use tfleet_ports::{BlobKey, Compute, Terminated};
use tfleet_types::{Machine, MachineId, Phase, ProviderName, Runner, RunnerId, Timestamp};

use crate::jobs::step::StepRunner;
use crate::storage::db::{Stored, committed_unless_raced};
use crate::{Fleet, Result};

impl Fleet {
    pub(super) async fn scale_down(&self) -> Result<()> {
        let providers = self.ports.compute.iter();
        let passes = providers.map(|(name, compute)| self.scale_down_provider(name, &**compute));
        let outcomes = join_all(passes).await;
        outcomes.into_iter().chain([self.scale_down_stranded().await]).collect()
    }

    /// Settles the runners whose machines no provider here can terminate: external runners, those of
    /// a server that is gone, and those of a removed provider, whose machines shut themselves down.
    async fn scale_down_stranded(&self) -> Result<()> {
        let mut stored = self.runners_in_scope().await?;
        stored.retain(|runner| {
            !self.ports.compute.contains_key(&runner.provider) || self.has_lost_its_host(runner)
        });
        let mut outcome = Ok(());
        for runner in self.mark_endings(&stored, &[], self.now()).await? {
            if runner.is_ending() && (runner.external.is_some() || self.is_elsewhere(&runner)) {
                outcome = outcome.and(self.forget_runner(&runner).await);
            } else if runner.is_ending() && runner.is_past_its_life(self.now()) {
                outcome = outcome.and(self.settle_dead(&runner, None).await);
            }
        }
        outcome
    }

    /// Frees a runner's place without a report of its death, unless it may be applying.
    /// The check is inside the commit, since an apply permit could be granted concurrently.
    async fn forget_runner(&self, runner: &Runner) -> Result<()> {
        let Some(job) = self.job_of(runner).await? else {
            return self.settle_dead(runner, None).await;
        };
        self.jobs()
            .step(&job.reference(), StepRunner::Runner(&runner.at), |snapshot| {
                match runner.may_be_applying(&snapshot.job, &snapshot.workspace) {
                    true => Ok(()),
                    false => snapshot.settle_dead_runner(&Salvage::default()),
                }
            })
            .await
    }

    async fn scale_down_provider(&self, name: &ProviderName, compute: &dyn Compute) -> Result<()> {
        // List machines before reading runners: a runner is recorded before its launch, so each of
        // our listed machines then has a record. A missing machine is judged as of `listed_at`.
        let (listed_at, machines) = (self.now(), compute.list().await?);
        let mut stored = self.runners_in_scope().await?;
        stored.retain(|runner| runner.provider == *name && !self.is_elsewhere(runner));
        let runners = self.mark_endings(&stored, &machines, listed_at).await?;

        let machine_of = |runner: &Runner| {
            runner.machine.clone().or_else(|| Some(runner.find_machine(&machines)?.id.clone()))
        };
        let ending: Vec<_> = runners.iter().filter(|runner| runner.is_ending()).collect();
        let mut doomed = unknown_machines(&runners, &machines, self.now());
        doomed.extend(ending.iter().filter_map(|runner| machine_of(runner)));
        let to_kill = ending.iter().filter(|runner| runner.is_to_be_killed());
        let to_kill: Vec<_> = to_kill.filter_map(|runner| machine_of(runner)).collect();
        if !to_kill.is_empty() {
            compute.kill(&to_kill).await?;
        }
        let Terminated { dead, unknown } = match doomed.is_empty() {
            true => Terminated::default(),
            false => compute.terminate(&doomed).await?,
        };

        let (strays, mut outcome) = (strays(&runners, &machines), Ok(()));
        for runner in ending {
            let machine = machine_of(runner);
            let gone = machine.as_ref().is_none_or(|machine| {
                let forgotten = unknown.contains(machine) && runner.would_be_listed(listed_at);
                // A config change can remove our permission to ask the provider about a machine.
                let expired =
                    runner.is_past_its_life(self.now()) && runner.find_machine(&machines).is_none();
                dead.contains(machine) || forgotten || expired
            });
            if gone && !runner.must_keep_its_place(machine.is_some(), &strays, listed_at) {
                outcome = outcome.and(self.settle_dead(runner, machine.as_ref()).await);
            }
        }
        outcome
    }

    /// Marks the runners that should end, and returns all of `stored` with those marks applied.
    async fn mark_endings(
        &self,
        stored: &[Stored<Runner>],
        machines: &[Machine],
        listed_at: Timestamp,
    ) -> Result<Vec<Runner>> {
        let mut runners: Vec<_> = stored.iter().map(|runner| runner.record.clone()).collect();
        let silent = self.silent_among_unlisted(&runners, machines).await?;
        let draining = self.draining_among(&runners).await?;
        let mut marked =
            runners_to_end(self.config(), &runners, machines, &silent, &draining, listed_at);
        for (before, runner) in stored.iter().zip(&mut runners) {
            let mut after = marked.remove(&runner.at.id).unwrap_or_else(|| runner.clone());
            if !self.is_elsewhere(runner) {
                after.take_note(runner.find_machine(machines), self.host_silence(), listed_at);
            }
            // The write is conditional, so a runner that has just been given a job is spared.
            if committed_unless_raced(self.db.change(Some(before), Some(&after)).await)? {
                *runner = after;
            }
        }
        Ok(runners)
    }

    async fn silent_among_unlisted(
        &self,
        runners: &[Runner],
        machines: &[Machine],
    ) -> Result<BTreeSet<RunnerId>> {
        let mut silent = BTreeSet::new();
        for runner in runners.iter().filter(|runner| runner.find_machine(machines).is_none()) {
            let Some(job) = runner.job().filter(|_| !runner.is_ending()) else { continue };
            if let Phase::Leased(lease) = &self.jobs().job(job).await?.phase
                && lease.expires_at <= self.now()
            {
                silent.insert(runner.at.id.clone());
            }
        }
        Ok(silent)
    }

    async fn settle_dead(&self, runner: &Runner, machine: Option<&MachineId>) -> Result<()> {
        let found = match machine {
            Some(machine) => self.ports.blobs.list(&BlobKey::salvage(machine)).await?,
            None => Vec::new(),
        };
        self.settle_dead_with(runner, &found).await?;
        for key in &found {
            self.ports.blobs.delete(key).await?;
        }
        Ok(())
    }

    /// Frees the place of a runner whose machine is dead or never started, and settles its job
    /// using the files `found` on its disk.
    pub(crate) async fn settle_dead_with(&self, runner: &Runner, found: &[BlobKey]) -> Result<()> {
        let at = &runner.at;
        if let Some(cause) =
            runner.boot_failure(self.now()).filter(|_| runner.launch.shape.is_usual())
        {
            self.record_launch_failure(&at.pool, cause, true).await?;
        }
        match self.job_of(runner).await? {
            Some(job) => {
                let applied_here = job.permit.is_some() && job.runner.as_ref() == Some(at);
                let salvage = if applied_here {
                    self.states().adopt(&job, found).await?
                } else {
                    Salvage::default()
                };
                self.jobs()
                    .step(&job.reference(), StepRunner::Runner(at), |snapshot| {
                        snapshot.settle_dead_runner(&salvage)
                    })
                    .await?;
            }
            None => {
                let remove =
                    |found: &mut Option<Runner>| Ok(found.take_if(|found| found.at == *at));
                self.db.edit(&(at.pool.clone(), at.place), remove).await?;
            }
        }
        let job = runner.job().map(|job| job.id.as_str());
        tracing::info!(job, runner = %at.id, pool = %at.pool, "terminated");
        Ok(())
    }
}
