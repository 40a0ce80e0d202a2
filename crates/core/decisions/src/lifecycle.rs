//! The steps of a job's life after admission. Each changes a [`JobSnapshot`], and the caller
//! commits all that changed at once.

use crate::summaries::{root_summary_of, state_summary_of};
use std::time::Duration;
use tfleet_types::Origin;

use tfleet_api_types::{Outcome, Report, StopRequest};
use tfleet_config::Config;
use tfleet_types::{
    Applied, ApplyPermit, Cancel, Digest, Ending, Holder, HolderPhase, Job, JobStatus, Lease,
    Phase, PlanMode, Problem, ProblemCode, Runner, RunnerRef, StageStatus, StateKind, StateVersion,
    StoredState, Timestamp, Work, Workspace,
};

use crate::admission::{RANK_STEP, check_fresh};

/// Enough to cover every state that one report or one salvage can repeat.
const REMEMBERED_STATES: usize = 8;
/// How late a heartbeat may be after a cancel by force, before the runner is killed.
const HEARTBEAT_SLACK: Duration = Duration::from_secs(3);

/// A job and the records that one of its steps may change.
#[derive(Debug, Clone)]
pub struct JobSnapshot<'a> {
    pub now: Timestamp,
    pub config: &'a Config,
    pub job: Job,
    pub workspace: Workspace,
    /// The runner that the step is about, while its record exists.
    pub runner: Option<Runner>,
    /// The next change in the workspace's queue, if the job holds the workspace.
    pub next: Option<Job>,
    /// The plan that the job applies.
    pub plan: Option<Job>,
    pub new_states: Vec<StoredState>,
}

/// A state that has been read and parsed, but not yet stored as a version.
#[derive(Debug, Clone)]
pub struct ParsedState {
    pub blob: String,
    pub about: StateVersion,
}

pub fn renew_lease(
    job: &mut Job,
    epoch: u32,
    now: Timestamp,
    config: &Config,
) -> Result<(), Problem> {
    let mut lease = Lease { expires_at: now + config.jobs.lease, ..job.check_lease(epoch)? };
    if job.is_canceled_by_force() {
        // An agent that still sends heartbeats is killing its engine, and needs time to upload the
        // state.
        lease.give_up_at = lease.expires_at.min(lease.stop_at + config.jobs.patience());
    }
    job.phase = Phase::Leased(lease);
    Ok(())
}

/// Whether the agent with lease `epoch` should interrupt or kill its engine.
pub fn stop_request(job: &Job, epoch: u32, now: Timestamp) -> Option<StopRequest> {
    match (&job.phase, &job.cancel) {
        (Phase::Leased(_), _) if epoch != job.epoch => Some(StopRequest::Interrupt),
        (Phase::Leased(_), Some(Cancel { force: true, .. })) => Some(StopRequest::Kill),
        (Phase::Leased(lease), None) if now < lease.stop_at => None,
        _ => Some(StopRequest::Interrupt),
    }
}

/// Makes `next` the workspace's holder.
pub(crate) fn pass_to(workspace: &mut Workspace, next: Option<&mut Job>, now: Timestamp) {
    let behind_its_plans = now + RANK_STEP * workspace.open_plans;
    workspace.holder = next.map(|next| {
        (next.phase, next.rank) = (Phase::Ready, behind_its_plans + next.spec.priority.delay());
        next.ready_at = Some(now);
        Holder { job: next.id.clone(), phase: HolderPhase::Waiting }
    });
}

impl JobSnapshot<'_> {
    /// Assigns a ready job to `self.runner`, or parks a plan that has to wait. Returns whether the
    /// job was assigned.
    pub fn assign(&mut self) -> bool {
        if self.job.phase != Phase::Ready {
            return false;
        }
        if !self.job.spec.kind.is_change() && self.workspace.running_change().is_some() {
            self.park();
            return false;
        }
        // Fail now: the job would wait for a lock that the lost apply may hold, and then be refused
        // the apply permit.
        if let Err(problem) = self.check_not_interrupted() {
            self.fail_queued(problem);
            return false;
        }
        let Some(runner) = self.runner.as_mut().filter(|runner| runner.is_idle()) else {
            return false;
        };
        runner.work = Work::Busy { job: self.job.reference() };
        let booted_by = if runner.registration.is_some() { self.now } else { runner.boot_by };
        self.job.phase = Phase::Assigned { claim_by: booted_by + self.config.jobs.lease };
        self.job.runner = Some(runner.at.clone());
        self.job.attempts += 1;
        self.set_holder_phase(HolderPhase::Running);
        true
    }

    fn check_not_interrupted(&self) -> Result<(), Problem> {
        if self.job.spec.kind.applies_a_plan() {
            self.workspace.check_not_interrupted()
        } else {
            Ok(())
        }
    }

    fn park(&mut self) {
        (self.job.phase, self.job.ready_at) = (Phase::Parked, None);
        self.workspace.parked_plans += 1;
    }

    /// Leases the job to `runner`; a repeated claim keeps the same lease. Returns false if the
    /// runner does not get the job.
    pub fn claim(&mut self, runner: &RunnerRef) -> bool {
        if !self.job.is_on(runner) {
            return false;
        }
        if matches!(self.job.phase, Phase::Leased(_)) {
            return true;
        }
        // An apply began while the plan's runner booted, so the state is half written.
        if !self.job.spec.kind.is_change()
            && self.workspace.holder_at(HolderPhase::Applying).is_some()
        {
            self.job.attempts -= 1;
            self.park();
            self.free_runner();
            return false;
        }
        let settings = &self.config.jobs;
        let mut stop_at = self.now + Duration::from_millis(self.job.spec.timeout_ms);
        // After a config change, the job's timeout may exceed its machine's life. Stopping the job
        // early saves its state.
        if let Some(end) = self.runner.as_ref().and_then(|runner| runner.ends_at) {
            stop_at = stop_at.min(end - settings.patience());
        }
        self.job.phase = Phase::Leased(Lease {
            expires_at: self.now + settings.lease,
            stop_at,
            give_up_at: stop_at + settings.patience(),
        });
        self.job.epoch += 1;
        self.job.log_chunks.push(0);
        self.job.started_at.get_or_insert(self.now);
        if self.job.reviewed_plan().is_none() {
            self.job.generation = Some(self.workspace.generation);
        }
        true
    }

    /// Grants the apply permit, marks the plan as applied and advances the generation. Only the
    /// process that holds `nonce` may repeat the call.
    pub fn grant_permit(&mut self, epoch: u32, nonce: &Digest) -> Result<(), Problem> {
        let stop_at = self.job.check_lease(epoch)?.stop_at;
        match &self.job.permit {
            Some(permit) if permit.nonce == *nonce => return Ok(()),
            Some(_) => {
                return Err(Problem::conflict(
                    "another process is already permitted to apply this job",
                ));
            }
            None => {}
        }
        if !self.workspace.is_held_by(&self.job.id) {
            return Err(Problem::new(ProblemCode::Forbidden, "a plan job may not apply"));
        }
        if self.busy_runner().is_none() {
            return Err(Problem::new(ProblemCode::Fenced, "this runner is about to be terminated"));
        }
        if let Some(canceled) = self.job.canceled() {
            return Err(canceled);
        }
        if self.now >= stop_at {
            return Err(self.job.timed_out());
        }
        self.check_not_interrupted()?;
        if self.job.reviewed_plan().is_some() {
            let gone = || Problem::new(ProblemCode::Stale, "the plan is stale: it has expired");
            let plan = self.plan.as_mut().ok_or_else(gone)?;
            check_fresh(plan, &self.workspace)?;
            plan.applied_by = Some(self.job.id.clone());
        } else {
            check_fresh(&self.job, &self.workspace)?;
        }
        self.job.permit = Some(ApplyPermit { nonce: nonce.clone(), at: self.now });
        self.workspace.generation += u64::from(!self.job.spec.kind.is_test());
        // An edit from the wrong directory must not change which state the workspace uses.
        if self.job.spec.kind.applies_a_plan() {
            self.workspace.engine = self.job.progress.engine.as_ref().map(|engine| engine.kind);
            if let Some(root) = &self.job.spec.root {
                self.workspace.set_root(root);
            }
            self.workspace.addresses.clone_from(&self.job.progress.addresses);
            self.workspace.backend.clone_from(&self.job.progress.backend);
        }
        self.note_apply();
        self.set_holder_phase(HolderPhase::Applying);
        Ok(())
    }

    fn note_apply(&mut self) {
        let Self { job, plan, workspace, .. } = self;
        if job.spec.kind.is_test() {
            return;
        }
        if !job.spec.kind.applies_a_plan() || job.spec.options.mode == PlanMode::RefreshOnly {
            return workspace.note_edit();
        }
        let options = &job.spec.options;
        let destroys_all = options.mode == PlanMode::Destroy && options.is_whole();
        workspace.root_summary =
            root_summary_of(plan.as_ref().unwrap_or(job)).filter(|_| !destroys_all);
        workspace.applied = Some(Applied {
            job: job.id.clone(),
            plan: plan.as_ref().map(|plan| plan.id.clone()),
            inputs_of: plan.as_ref().unwrap_or(job).inputs_holder().cloned(),
            edited_since: false,
            has_failed: false,
        });
    }

    /// Stores a state from the job's apply. The state becomes current only if the job may still
    /// write and the state follows the current one; otherwise it is set aside.
    pub fn save_state(&mut self, epoch: u32, candidate: ParsedState) -> Result<(), Problem> {
        self.job.check_may_save_state(epoch)?;
        let ParsedState { blob, mut about } = candidate;
        let current = self.workspace.state.as_ref().map(|state| &state.about);
        let is_known = self.job.saved_states.contains(&about.digest)
            || current.is_some_and(|current| current.digest == about.digest);
        // The final state replaces the last checkpoint even if they are identical, because
        // checkpoint blobs can be deleted and final states cannot.
        let replaces_checkpoint = about.kind == StateKind::Final
            && self.job.check_lease(epoch).is_ok()
            && current.is_some_and(|current| {
                (current.kind, &current.job, &current.digest)
                    == (StateKind::Checkpoint, &about.job, &about.digest)
            });
        if is_known && !replaces_checkpoint {
            return Ok(());
        }
        let is_a_persons_since = |current: &StateVersion| {
            current.job.is_none()
                && self.job.permit.as_ref().is_some_and(|it| it.at < current.created_at)
        };
        let may_write = match about.kind {
            StateKind::Checkpoint | StateKind::Final => self.job.check_lease(epoch).is_ok(),
            StateKind::Salvaged => {
                self.workspace.is_held_by(&self.job.id) && !current.is_some_and(is_a_persons_since)
            }
            StateKind::Errored | StateKind::Push | StateKind::Restored | StateKind::Backup => false,
        };
        let follows =
            current.is_none_or(|current| about.header.check_follows(&current.header).is_ok());
        about.aside = !(may_write && follows && self.workspace.backend.is_none());
        self.job.saved_states.insert(0, about.digest.clone());
        self.job.saved_states.truncate(REMEMBERED_STATES);
        self.new_states.push(self.workspace.add_state(blob, about));
        Ok(())
    }

    /// Ends the job as its agent reports. Save the report's states first.
    pub fn finish(&mut self, epoch: u32, report: &Report) -> Result<(), Problem> {
        if self.job.ending().is_some_and(|ending| ending.reported_by == Some(epoch)) {
            return Ok(());
        }
        self.job.advance(epoch, &report.progress, report.log_chunks)?;
        let applying = self.job.permit.is_some();
        let state_set_aside = self.new_states.iter().any(|state| state.about.aside);
        if self.job.progress.locker.is_none() && report.outcome == Outcome::Succeeded && applying {
            // This apply took and released the backend's lock, so no dead runner still holds it.
            self.workspace.dead_locker = None;
        }
        let (status, error) =
            match &report.outcome {
                Outcome::Succeeded if state_set_aside => {
                    let problem =
                        Problem::failed("the apply's state could not replace the current state");
                    (
                        JobStatus::Failed,
                        Some(problem.hint(
                            "the state was saved but not made current; see `tfleet state list`",
                        )),
                    )
                }
                Outcome::Succeeded => (JobStatus::Succeeded, None),
                Outcome::Failed { error } if error.code == ProblemCode::Canceled => {
                    (JobStatus::Canceled, Some(error.clone()))
                }
                Outcome::Failed { error } => (JobStatus::Failed, Some(error.clone())),
                Outcome::Stopped | Outcome::RunnerShutDown if self.job.cancel.is_some() => {
                    (JobStatus::Canceled, self.job.canceled())
                }
                Outcome::Stopped => (JobStatus::Failed, Some(self.job.timed_out())),
                Outcome::RunnerShutDown if applying => {
                    (JobStatus::Failed, Some(Problem::failed("its runner was shut down mid-apply")))
                }
                Outcome::RunnerShutDown => {
                    self.requeue("its runner was shut down");
                    return Ok(());
                }
            };
        if applying && (report.state_may_lack_resources || state_set_aside) {
            self.interrupt();
        }
        self.job.artifacts = report.artifacts.clone();
        self.end(status, error);
        if !applying {
            self.learn_from_plan();
        }
        if let Phase::Done(ending) = &mut self.job.phase {
            ending.reported_by = Some(epoch);
        }
        self.release_workspace();
        let reuse = self.config.pool(&self.job.pool).is_some_and(|pool| pool.reuse);
        if reuse && report.outcome != Outcome::RunnerShutDown {
            self.free_runner();
        } else {
            self.end_runner("its job is over");
        }
        Ok(())
    }

    /// Ends a queued job at once, asks a running one to stop, and discards a saved plan.
    pub fn cancel(&mut self, by: &str, force: bool) {
        if self.job.status().is_final() && !self.job.holds_unspent_plan() {
            return;
        }
        let is_newly_forced = force && !self.job.is_canceled_by_force();
        self.job.cancel.get_or_insert(Cancel { by: by.to_owned(), force }).force |= force;
        match &mut self.job.phase {
            Phase::Leased(lease) if is_newly_forced => {
                let answer_by = self.now + self.config.jobs.heartbeat() + HEARTBEAT_SLACK;
                lease.stop_at = lease.stop_at.min(self.now);
                lease.give_up_at = lease.give_up_at.min(answer_by);
            }
            Phase::Leased(lease) => {
                lease.give_up_at = lease.give_up_at.min(self.now + self.config.jobs.patience());
            }
            // Other triggers, or an apply, may be waiting for this plan.
            Phase::Done(_)
                if self.job.origin == Origin::Trigger || self.workspace.unapproved > 0 =>
            {
                self.workspace.note_change()
            }
            Phase::Done(_) => {}
            _ => self.end_queued(JobStatus::Canceled, self.job.canceled()),
        }
    }

    /// Fails a job that no runner has started.
    pub fn fail_queued(&mut self, problem: Problem) {
        if self.job.status() == JobStatus::Queued {
            self.end_queued(JobStatus::Failed, Some(problem));
        }
    }

    pub(crate) fn end_queued(&mut self, status: JobStatus, error: Option<Problem>) {
        // A finished plan stays for someone to approve and apply, unless only this job could apply it.
        let by =
            self.job.cancel.as_ref().map_or_else(|| self.job.id.to_string(), |it| it.by.clone());
        let discards = status == JobStatus::Canceled || self.job.spec.kind.template().is_some();
        self.with_own_plan(|plan| {
            if discards || !plan.job.status().is_final() {
                plan.cancel(&by, false);
            }
        });
        self.free_runner();
        self.end(status, error);
        self.release_workspace();
    }

    pub(crate) fn end(&mut self, status: JobStatus, error: Option<Problem>) {
        self.note_dead_locker();
        self.workspace.open_jobs = self.workspace.open_jobs.saturating_sub(1);
        let was_unapproved = self.job.phase == Phase::Unapproved;
        self.workspace.unapproved = self.workspace.unapproved.saturating_sub(was_unapproved.into());
        self.workspace.unblocked |= self.job.review.planned_for.is_some();
        let was_a_plan = !self.job.spec.kind.is_change();
        self.workspace.open_plans = self.workspace.open_plans.saturating_sub(was_a_plan.into());
        for stage in &mut self.job.progress.stages {
            stage.status = match (stage.status, status) {
                (StageStatus::Pending, _) => StageStatus::Skipped,
                (StageStatus::Running, JobStatus::Canceled) => StageStatus::Canceled,
                (StageStatus::Running, _) => StageStatus::Failed,
                (settled, _) => settled,
            };
        }
        if let Some(applied) = self.workspace.applied.as_mut().filter(|it| it.job == self.job.id) {
            applied.has_failed = status != JobStatus::Succeeded;
        }
        let error = error.map(Problem::bounded);
        self.job.phase = Phase::Done(Ending { status, at: self.now, error, reported_by: None });
    }

    /// Passes the workspace to the next change in its queue.
    pub(crate) fn release_workspace(&mut self) {
        if !self.workspace.is_held_by(&self.job.id) {
            return;
        }
        if self.job.permit.is_some() && !self.job.spec.kind.is_test() {
            // A plan may have read the backend during this apply, and must become stale.
            self.workspace.generation += 1;
            self.workspace.state_summary = state_summary_of(&self.job);
            self.workspace.note_change();
        }
        self.workspace.unblocked |= self.workspace.parked_plans > 0;
        pass_to(&mut self.workspace, self.next.as_mut(), self.now);
    }

    pub(crate) fn set_holder_phase(&mut self, phase: HolderPhase) {
        if let Some(holder) = self.workspace.holder.as_mut().filter(|h| h.job == self.job.id) {
            holder.phase = phase;
            self.workspace.unblocked |=
                phase == HolderPhase::Waiting && self.workspace.parked_plans > 0;
        }
    }

    /// The runner, if it is still working for this job.
    fn busy_runner(&mut self) -> Option<&mut Runner> {
        let work = Work::Busy { job: self.job.reference() };
        self.runner.as_mut().filter(|runner| runner.work == work)
    }

    fn free_runner(&mut self) {
        let since = self.now;
        if let Some(runner) = self.busy_runner() {
            if runner.launch.interruptible {
                return runner
                    .end("its next job could be an apply, and its machine may be taken back");
            }
            if !runner.launch.shape.is_usual() {
                return runner.end("it was shaped for one job");
            }
            runner.work = Work::Idle { since };
            // While the runner was busy, its heartbeats renewed the lease instead of `last_seen`.
            if let Some(registration) = &mut runner.registration {
                registration.last_seen = since;
            }
        }
    }

    pub(crate) fn end_runner(&mut self, reason: &str) {
        if let Some(runner) = self.busy_runner() {
            runner.end(reason);
        }
    }
}
