//! Decisions about one pull request or tracked branch. Nothing here does I/O.

mod outcomes;
mod progress;
mod requests;
mod rounds;
#[cfg(test)]
mod tests;

use crate::reconcile::Previews;
use std::collections::BTreeMap;

use tfleet_config::Repository;
use tfleet_types::{JobId, Timestamp, WorkspaceName};

pub(crate) use self::outcomes::{Ended, error_text};
pub(crate) use self::requests::{CLOCK_TOLERANCE, CommentCommand};
use crate::pull_record::{PullRecord, RootSearch};
use crate::root::{Consent, Root, Step};

const AWAITS_PROMOTION: &str = "Its group waits for its own `tfleet apply`.";

/// A pull request or tracked branch and its roots, during one reconcile pass.
pub(crate) struct PullState<'a> {
    pub(crate) pull_record: PullRecord,
    /// Sorted by `Root::position`.
    pub(crate) roots: Vec<Root>,
    pub(crate) repository: &'a Repository,
    /// The repository's held workspaces, with the pull request that holds each.
    pub(crate) holds: BTreeMap<WorkspaceName, u64>,
    pub(crate) now: Timestamp,
    pub(crate) new_job: &'a (dyn Fn() -> JobId + Sync),
    pub(crate) cancellations: Cancellations,
    /// Of the plans on show, if those change any outputs.
    pub(crate) previews: Option<Previews>,
}

/// Side effects to carry out before the pull state is saved. Each is idempotent, and is derived
/// again after a crash.
#[derive(Debug, Default)]
pub(crate) struct Cancellations {
    /// Jobs to cancel and plans to discard, unless they are being applied.
    pub(crate) withdraw: Vec<JobId>,
    /// Applies to stop even if they have begun, each with the login that asked.
    pub(crate) interrupt: Vec<(JobId, String)>,
    pub(crate) release: Vec<WorkspaceName>,
}

impl PullState<'_> {
    /// The other pull request that holds `root`'s workspace.
    pub(crate) fn holder_of(&self, root: &Root) -> Option<u64> {
        let holder = self.holds.get(&root.workspace).copied();
        holder.filter(|&holder| Some(holder) != self.pull_record.subject.pull())
    }

    pub(crate) fn own_holds(&self) -> impl Iterator<Item = &WorkspaceName> {
        let own =
            self.holds.iter().filter(|&(_, &pull)| Some(pull) == self.pull_record.subject.pull());
        own.map(|(workspace, _)| workspace)
    }

    /// The roots of this round.
    pub(crate) fn shown(&self) -> impl Iterator<Item = &Root> + Clone {
        self.roots.iter().filter(|root| root.step != Step::Void)
    }

    /// Whether a job is running, whose end will trigger another reconcile pass.
    pub(crate) fn is_busy(&self) -> bool {
        matches!(self.pull_record.root_search(), Some(RootSearch::Running { .. }))
            || self.roots.iter().any(|root| root.running_job().is_some())
    }

    /// Whether this is a branch or a closed pull request, with no job running or waiting to run.
    pub(crate) fn has_ended(&self) -> bool {
        let is_open_pull =
            self.pull_record.subject.pull().is_some() && self.pull_record.closure.is_none();
        !is_open_pull
            && !self.is_busy()
            && self.roots.iter().all(|root| root.apply_request.is_none())
    }

    fn start_plan(&mut self, index: usize) {
        let root = &mut self.roots[index];
        root.outdated = root.is_applying();
        if root.outdated {
            return;
        }
        let ordered = match root.apply_request.as_ref().map(|apply_request| &apply_request.consent)
        {
            Some(Consent::Plan(plan)) => Some(&plan.job),
            _ => None,
        };
        let earlier = root.running_job().or(root.unspent_plan().map(|plan| &plan.job));
        self.cancellations.withdraw.extend(earlier.filter(|job| Some(*job) != ordered).cloned());
        root.step = match &root.found.refusal {
            Some(why) => Step::PlanFailed { job: None, error: why.clone() },
            None => Step::Planning { job: (self.new_job)() },
        };
    }

    fn drop_apply_request(&mut self, index: usize) {
        let root = &mut self.roots[index];
        if let Some(Consent::Plan(ordered)) =
            root.apply_request.take().map(|apply_request| apply_request.consent)
            && root.plan() != Some(&ordered)
        {
            self.cancellations.withdraw.push(ordered.job);
        }
    }

    /// Drops a root's apply request, and withdraws its job and plan. An apply that has begun
    /// continues.
    fn withdraw(&mut self, index: usize) {
        self.drop_apply_request(index);
        let root = &mut self.roots[index];
        let plan = if root.is_applying() { root.plan() } else { root.unspent_plan() };
        let jobs = root.running_job().into_iter().chain(plan.map(|plan| &plan.job));
        self.cancellations.withdraw.extend(jobs.cloned());
        (root.outdated, root.note) = (false, None);
        if matches!(root.step, Step::Planning { .. }) {
            root.step = Step::Canceled;
        }
    }

    fn withdraw_root_search(&mut self) {
        self.pull_record.requests.clear();
        let Some(round) = &mut self.pull_record.round else { return };
        if let RootSearch::Running { job, .. } = &round.root_search {
            self.cancellations.withdraw.push(job.clone());
        }
        if matches!(round.root_search, RootSearch::Running { .. } | RootSearch::Wanted) {
            round.root_search = RootSearch::Failed { job: None, error: "canceled".into() };
        }
    }
}
