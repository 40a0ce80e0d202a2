//! The statuses of a round's commit.

use tfleet_config::ApplyTime;
use tfleet_ports::StatusState::{Failure, Pending, Success};
use tfleet_ports::{STATUS_PREFIX, Status, StatusState};
use tfleet_types::Enforcement;
use tfleet_types::JobId;

use super::{Counts, View};
use crate::limits::ROOT_STATUSES;
use crate::markdown::counted;
use crate::pull_record::{RootSearch, RoundKind};
use crate::root::{Root, Step};

type Verdict = (StatusState, String);

fn first_line(error: &str) -> String {
    error.lines().next().unwrap_or_default().to_owned()
}

fn plan_verdict(root: &Root) -> Verdict {
    match (&root.step, root.plan()) {
        (Step::Planning { .. }, _) => (Pending, "Planning".into()),
        _ if root.outdated => (Pending, "To be planned again".into()),
        (_, Some(plan)) if plan.policy_level == Some(Enforcement::HardMandatory) => {
            (Failure, "A policy refuses the plan".into())
        }
        (_, Some(plan)) if plan.summary.has_changes => (Success, Counts::of([plan]).words()),
        (_, Some(_)) => (Success, "No changes".into()),
        _ if root.is_optional() => (Success, "Removed, and its destroy is not planned".into()),
        (Step::PlanFailed { error, .. }, _) => (Failure, first_line(error)),
        (Step::Canceled, _) => (Failure, "Canceled".into()),
        _ => (Pending, "Waits for `tfleet plan`".into()),
    }
}

fn apply_verdict(root: &Root) -> Verdict {
    match &root.step {
        Step::Applying { .. } => (Pending, "Applying".into()),
        _ if root.is_optional() => (Success, "Removed, and not destroyed".into()),
        _ if root.outdated => (Pending, "To be planned again".into()),
        Step::Applied { .. } => (Success, "Applied".into()),
        Step::ApplyFailed { error, .. } => (Failure, first_line(error)),
        _ if root.is_settled() => (Success, "No changes".into()),
        _ => (Pending, "Not applied".into()),
    }
}

impl View<'_> {
    fn status(&self, name: &str, (state, description): Verdict, job: Option<&JobId>) -> Status {
        let (name, url) = (format!("{STATUS_PREFIX}{name}"), job.and_then(|job| self.link(job)));
        Status { name, state, description, url }
    }

    /// `tfleet/plan`, and `tfleet/apply` where there is one.
    pub(crate) fn overall_statuses(&self) -> Vec<Status> {
        let pull_record = &self.state.pull_record;
        let Some(round) = &pull_record.round else { return Vec::new() };
        let (plan, job) = match &round.root_search {
            RootSearch::Fork => ((Pending, "A maintainer must ask for a fork's plan".into()), None),
            RootSearch::Draft => ((Pending, "A draft is planned when someone asks".into()), None),
            RootSearch::Wanted | RootSearch::Running { .. } => {
                ((Pending, "Finding the affected roots".into()), None)
            }
            RootSearch::Failed { job, error } => ((Failure, first_line(error)), job.as_ref()),
            RootSearch::Done { job } => (self.plans_verdict(), Some(job)),
        };
        let apply = match round.root_search {
            RootSearch::Done { .. } => self.applies_verdict(plan.0),
            // A branch has no comments, so nobody can ask for a retry.
            RootSearch::Failed { .. } if pull_record.subject.pull().is_none() => {
                (Failure, "Not applied".into())
            }
            _ => (Pending, "Not applied".into()),
        };
        let apply = self.status("apply", apply, None);
        let has_apply = match self.apply_time() {
            ApplyTime::Never => false,
            // A pending apply status would block the merge that the apply waits for.
            ApplyTime::AfterMerge if matches!(round.kind, RoundKind::Proposed { .. }) => {
                apply.state == Success
            }
            _ => true,
        };
        [self.status("plan", plan, job)].into_iter().chain(has_apply.then_some(apply)).collect()
    }

    fn count(&self, verdict: fn(&Root) -> Verdict, state: StatusState) -> usize {
        self.state.shown().filter(|root| verdict(root).0 == state).count()
    }

    pub(super) fn plans_verdict(&self) -> Verdict {
        let roots = self.state.shown();
        let all = counted(roots.clone().count(), "root");
        let plans = roots.clone().filter_map(Root::plan);
        let unasked = roots.clone().filter(|root| root.step == Step::Unasked).count();
        match (self.count(plan_verdict, Failure), self.count(plan_verdict, Pending)) {
            _ if roots.clone().next().is_none() => (Success, "No root is affected".into()),
            (0, 0) if self.state.awaits_previews() => (Pending, "Previewing downstream".into()),
            (0, 0) if plans.clone().any(|plan| plan.summary.has_changes) => {
                let downstream = self.downstream_words().map(|words| format!("; {words}"));
                (
                    Success,
                    format!(
                        "{all}: {}{}",
                        Counts::of(plans).words(),
                        downstream.unwrap_or_default()
                    ),
                )
            }
            (0, 0) => (Success, format!("{all}: no changes")),
            (0, pending) if pending > unasked => (Pending, format!("Planning {all}")),
            // A branch has no comments, so nobody can ask for these plans.
            (0, _) if self.state.pull_record.subject.pull().is_none() => {
                (Success, format!("{unasked} of {all} planned only by hand"))
            }
            (0, _) => (Pending, format!("{unasked} of {all} not planned until someone asks")),
            (failed, _)
                if plans.clone().any(|it| it.policy_level == Some(Enforcement::HardMandatory)) =>
            {
                (Failure, format!("{failed} of {all} refused by a policy, or not planned"))
            }
            (failed, _) => (Failure, format!("{failed} of {all} not planned")),
        }
    }

    pub(super) fn applies_verdict(&self, plans: StatusState) -> Verdict {
        let roots = self.state.shown();
        let all = counted(roots.clone().count(), "root");
        let applied = roots.clone().filter(|it| matches!(it.step, Step::Applied { .. })).count();
        let is_branch = self.state.pull_record.subject.pull().is_none();
        match (self.count(apply_verdict, Failure), self.count(apply_verdict, Pending)) {
            (0, 0) if applied == 0 => (Success, "Nothing to apply".into()),
            (0, 0) => (Success, format!("Applied {applied} of {all}")),
            _ if roots.clone().any(Root::is_applying) => (Pending, "Applying".into()),
            (0, _) if is_branch && plans == Failure => (Failure, "A plan failed".into()),
            (0, left) if is_branch && self.state.has_ended() => {
                (Success, format!("{left} of {all} applied only by hand"))
            }
            (0, _) => (Pending, "Not applied".into()),
            (failed, _) => (Failure, format!("{failed} of {all} failed to apply")),
        }
    }

    /// The statuses of the individual roots, each with its root's index.
    pub(crate) fn root_statuses(&self) -> impl Iterator<Item = (usize, Status)> {
        let are_few = self.state.shown().count() <= ROOT_STATUSES;
        let roots = self.state.roots.iter().enumerate();
        let roots = roots.filter(|(_, root)| !matches!(root.step, Step::Void | Step::Unasked));
        roots.flat_map(move |(index, root)| {
            let (name, latest) = (&root.found.name, root.latest_job());
            let planner = root.plan().map(|plan| &plan.job).or(latest);
            let plan = self.status(&format!("plan: {name}"), plan_verdict(root), planner);
            let apply = self.status(&format!("apply: {name}"), apply_verdict(root), latest);
            let has_begun = root.plan().is_some() && !matches!(root.step, Step::Planned { .. });
            // A status that has been posted is always kept up to date.
            let is_wanted = move |(status, is_due): &(Status, bool)| {
                root.statuses.contains_key(&status.name)
                    || *is_due && (are_few || status.state == Failure)
            };
            let wanted = [(plan, true), (apply, has_begun)].into_iter().filter(is_wanted);
            wanted.map(move |(status, _)| (index, status))
        })
    }
}
