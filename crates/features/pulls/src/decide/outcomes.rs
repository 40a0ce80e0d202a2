//! Updates a root when its job ends.

use tfleet_types::{FoundRoot, JobId, Problem, ProblemCode};

use super::PullState;
use crate::limits::ERROR_BYTES;
use crate::markdown::printable;
use crate::root::{Consent, Plan, Step};

pub(crate) enum Ended {
    Planned(Plan),
    Applied,
    Failed {
        /// `None` if the job was refused at submission.
        job: Option<JobId>,
        problem: Problem,
        /// Whether the job was permitted to apply.
        began: bool,
    },
}

/// A problem as lines of plain text.
pub(crate) fn error_text(problem: &Problem) -> String {
    let others = problem.diagnostics.iter().skip(1).map(ToString::to_string);
    let hint = problem.hint.iter().map(|hint| format!("hint: {hint}"));
    let parts: Vec<_> = [problem.message.clone()].into_iter().chain(others).chain(hint).collect();
    printable(&parts.join("\n\n"), ERROR_BYTES)
}

impl PullState<'_> {
    pub(crate) fn root_ended(&mut self, index: usize, ended: Ended) {
        let root = &mut self.roots[index];
        match (root.step.clone(), ended) {
            (Step::Planning { .. }, Ended::Planned(plan)) => {
                root.shown.take_if(|(fingerprint, _)| *fingerprint != plan.fingerprint);
                root.shown.get_or_insert((plan.fingerprint.clone(), plan.at));
                root.step = Step::Planned { plan };
            }
            (Step::Planning { .. }, Ended::Failed { job, problem, .. }) => {
                root.step = match problem.code {
                    ProblemCode::Canceled => Step::Canceled,
                    _ => Step::PlanFailed { job, error: error_text(&problem) },
                };
            }
            (Step::Applying { job, plan }, Ended::Applied) => {
                (root.step, root.apply_request) = (Step::Applied { job, plan }, None);
                self.outdate_followers(index);
            }
            (Step::Applying { plan, .. }, Ended::Failed { job, problem, began }) => {
                // With no apply request left, the apply was withdrawn, and so was its plan.
                let apply_request = root.apply_request.take();
                let is_stale = matches!(problem.code, ProblemCode::Stale | ProblemCode::NotFound);
                root.step = match (began, &apply_request) {
                    (false, None) => Step::Canceled,
                    _ => {
                        let unspent = !began && !is_stale;
                        Step::ApplyFailed { job, error: error_text(&problem), plan, unspent }
                    }
                };
                if let Some(apply_request) = apply_request.filter(|_| is_stale && !began) {
                    root.outdated = true;
                    root.note = Some("Planned again: its state has changed.".into());
                    root.apply_request =
                        Some(apply_request).filter(|it| !matches!(it.consent, Consent::Plan(_)));
                }
            }
            _ => {}
        }
    }

    /// Marks the roots that follow this one as outdated: they were planned from its old outputs.
    fn outdate_followers(&mut self, index: usize) {
        let FoundRoot { name, group, .. } = self.roots[index].found.clone();
        let follows = |it: &FoundRoot| it.after.contains(&name) || it.group > group;
        let is_live = self.pull_record.live_round().is_some();
        for root in self.roots.iter_mut().filter(|it| is_live && follows(&it.found)) {
            root.outdated |= !matches!(root.step, Step::Void | Step::Unasked | Step::Canceled);
        }
    }
}
