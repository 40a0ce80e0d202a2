//! What happens to a job whose runner is unavailable, late, silent or dead.

use std::time::Duration;

use tfleet_types::{
    Artifacts, DeadLockOwner, Digest, HolderPhase, JobStatus, Phase, PoolName, Problem,
    ProblemCode, Runner, format_duration,
};

use crate::admission::fresh_progress;
use crate::{JobSnapshot, ParsedState};

/// How many runners a job may lose before apply.
pub const MAX_ATTEMPTS: u32 = 3;
/// How long an apply waits for confirmation that its runner was killed, before it counts as lost.
const TIME_TO_KILL: Duration = Duration::from_secs(15);

/// What was found on a dead runner's disk.
#[derive(Debug, Default)]
pub struct Salvage {
    /// Oldest first.
    pub states: Vec<ParsedState>,
    pub steps: Option<Digest>,
}

impl JobSnapshot<'_> {
    /// Acts on the job's deadline, if that has passed.
    pub fn expire(&mut self) {
        if self.job.due_at().is_none_or(|due| self.now < due) {
            return;
        }
        if self.kill_unanswering_runner() {
            return;
        }
        match &self.job.phase {
            Phase::Assigned { .. } => self.requeue(&self.boot_failure()),
            Phase::Leased(_) if self.job.permit.is_some() => {
                // The machine may still be applying, so the workspace stays held.
                self.lose("its runner did not report before the deadline");
                self.end_runner("its job passed the deadline");
            }
            Phase::Leased(lease) if lease.give_up_at <= self.now && self.job.cancel.is_none() => {
                self.end_runner("its job timed out");
                self.end(JobStatus::Failed, Some(self.job.timed_out()));
                self.release_workspace();
            }
            Phase::Leased(_) => self.requeue("its runner went silent"),
            Phase::Queued if self.job.lock_deadline().is_some() => {
                let held = self.workspace.check_not_held().err();
                let message =
                    held.iter().fold("the lock timeout has passed".to_owned(), |text, held| {
                        format!("{text}: {held}")
                    });
                self.fail_queued(Problem::new(ProblemCode::TimedOut, message));
            }
            Phase::Unapproved => {
                let message = format!(
                    "its plan was not approved within {}",
                    format_duration(self.config.jobs.queue_timeout)
                );
                self.fail_queued(Problem::new(ProblemCode::TimedOut, message));
            }
            _ => {
                let waited = format_duration(self.config.jobs.queue_timeout);
                let message = format!("no runner could start it within {waited}");
                self.fail_queued(Problem::new(ProblemCode::TimedOut, message));
            }
        }
    }

    /// Marks the runner to be killed if its agent has not acted on a forced cancel. Returns true if
    /// the job must wait for the runner's death, so that it does not end while its engine runs.
    fn kill_unanswering_runner(&mut self) -> bool {
        let (is_forced, job) = (self.job.is_canceled_by_force(), self.job.reference());
        let is_due =
            |it: &&mut Runner| is_forced && it.job() == Some(&job) && !it.is_to_be_killed();
        let (Some(runner), Phase::Leased(lease)) =
            (self.runner.as_mut().filter(is_due), &mut self.job.phase)
        else {
            return false;
        };
        runner.kill("its job was canceled by force");
        lease.give_up_at = self.now + TIME_TO_KILL;
        self.job.permit.is_some()
    }

    /// Settles the job of a machine that is confirmed dead, and frees its place.
    pub fn settle_dead_runner(&mut self, salvage: &Salvage) -> Result<(), Problem> {
        for state in &salvage.states {
            self.save_state(self.job.epoch, state.clone())?;
        }
        if salvage.steps.is_some() {
            self.job.artifacts.steps.clone_from(&salvage.steps);
        }
        let Some(at) = self.runner.as_ref().map(|runner| runner.at.clone()) else { return Ok(()) };
        if self.job.is_on(&at) {
            match (&self.job.phase, &self.job.permit) {
                (_, Some(_)) if self.job.is_canceled_by_force() => {
                    let hint = self.recovery_hint();
                    self.interrupt();
                    self.end(JobStatus::Canceled, self.job.canceled().map(|it| it.hint(hint)));
                    self.release_workspace();
                }
                (_, Some(_)) => self.lose("its runner died"),
                (Phase::Assigned { .. }, _) => self.requeue(&self.boot_failure()),
                _ => self.requeue("its runner died"),
            }
        }
        if self.job.status() == JobStatus::Lost && self.job.runner == Some(at) {
            self.release_workspace();
        }
        self.runner = None;
        Ok(())
    }

    /// Allows applies again after someone has reviewed this interrupted job.
    pub fn resume_workspace(&mut self) {
        self.workspace.interrupted.take_if(|job| *job == self.job.id);
        if self.job.status() == JobStatus::Lost {
            self.release_workspace();
        }
    }

    /// Moves the job to pool `to`, if it is waiting in `from` and certainly has no machine there.
    pub fn fall_back(&mut self, from: &PoolName, to: &PoolName) -> bool {
        let has_no_machine =
            |runner: &Runner| runner.machine.is_none() && !runner.launch.unconfirmed;
        match self.job.phase {
            _ if self.job.pool != *from => return false,
            Phase::Ready => {}
            Phase::Assigned { .. } if self.runner.as_ref().is_some_and(has_no_machine) => {
                self.end_runner("its pool has no capacity");
                (self.job.phase, self.job.attempts) = (Phase::Ready, self.job.attempts - 1);
                self.set_holder_phase(HolderPhase::Waiting);
            }
            _ => return false,
        }
        self.job.first_pool.get_or_insert_with(|| from.clone());
        self.job.pool = to.clone();
        true
    }

    fn boot_failure(&self) -> String {
        match self.runner.as_ref().and_then(|runner| runner.launch.last_error.as_ref()) {
            Some(error) => format!("its runner could not be launched ({error})"),
            None => "its runner did not start".to_owned(),
        }
    }

    /// Queues the job again, unless it is canceled or out of attempts. This is safe because nothing
    /// before apply has an effect.
    pub(crate) fn requeue(&mut self, cause: &str) {
        // A launch that created no machine costs no attempt: the pool's `failure_timeout` covers
        // it. If the job asked for a shape, though, the failure counts against the job.
        let never_launched = matches!(self.job.phase, Phase::Assigned { .. })
            && !self.job.pool.is_private()
            && self.job.spec.shape.is_usual()
            && self
                .runner
                .as_ref()
                .is_some_and(|runner| runner.machine.is_none() && runner.launch.failures > 0);
        self.job.attempts -= u32::from(never_launched);
        self.end_runner("its job was taken from it");
        self.note_dead_locker();
        if let Some(canceled) = self.job.canceled() {
            self.end(JobStatus::Canceled, Some(canceled));
            self.release_workspace();
        } else if self.job.attempts >= MAX_ATTEMPTS {
            let message = format!("gave up after {MAX_ATTEMPTS} attempts: {cause}");
            self.end(JobStatus::Failed, Some(Problem::failed(message)));
            self.release_workspace();
        } else {
            self.job.phase = Phase::Ready;
            if !never_launched {
                self.job.start_by = self.now + self.config.jobs.queue_timeout;
            }
            self.job.artifacts = Artifacts::default();
            self.job.progress = fresh_progress(&self.job.spec);
            self.set_holder_phase(HolderPhase::Waiting);
        }
    }

    fn lose(&mut self, cause: &str) {
        let problem = Problem::new(ProblemCode::Lost, format!("the apply was lost: {cause}"));
        self.interrupt();
        self.end(JobStatus::Lost, Some(problem.hint(self.recovery_hint())));
    }

    fn recovery_hint(&self) -> String {
        format!("see what happened with `tfleet workspace recover {}`", self.job.workspace)
    }

    /// Keeps the first interrupted job, so that an interrupted recovery edit does not hide the
    /// apply.
    pub(crate) fn interrupt(&mut self) {
        self.workspace.interrupted.get_or_insert_with(|| self.job.id.clone());
    }

    pub(crate) fn note_dead_locker(&mut self) {
        if let Some(locker) = self.job.progress.locker.clone() {
            // `until` ends with the lease: the death may be noticed days later, and people take
            // locks from the same host.
            let lease = self.job.check_lease(self.job.epoch);
            let until = lease.map_or(self.now, |lease| lease.expires_at.min(self.now));
            self.workspace.dead_locker =
                Some(DeadLockOwner { job: self.job.id.clone(), locker, until });
        }
    }
}
