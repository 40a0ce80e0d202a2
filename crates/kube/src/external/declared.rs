//! What workspaces and templates share: a declaration on the server.

use std::time::Duration;

use tfleet_api_types::{DeclarationStatus, DeclarationView};

use crate::context::now;
use crate::managed::{Managed, Outcome, Pass};
use crate::status::{Reason, format_problem};
use crate::values::Secrets;

const BUSY_POLLS: (Duration, Duration) = (Duration::from_secs(1), Duration::from_secs(30));

impl<K: Managed> Pass<'_, K> {
    pub(super) fn holds(&self, view: &DeclarationView) -> bool {
        view.manager.as_ref() == Some(&self.manager)
    }

    /// Whether the last pass declared this generation of the resource, and its first job is still
    /// running. If so, this pass need not read the Secrets and declare it again.
    pub(super) fn is_still_running(&self, view: &DeclarationView, job: Option<&str>) -> bool {
        let generation = self.resource.meta().generation;
        view.status == DeclarationStatus::Running
            && view.error.is_none()
            && view.job_created_at.is_some()
            && view.job.as_ref().map(|job| job.as_str()) == job
            && self.resource.status().is_some_and(|it| it.has(Reason::ReconcileSuccess, generation))
    }

    /// Polls again after a fifth of `pace`, within `BUSY_POLLS`. `pace` is how long the awaited
    /// work has taken, or may take.
    pub(super) fn poll_at(&mut self, pace: Duration) {
        self.look_again_in((pace / 5).clamp(BUSY_POLLS.0, BUSY_POLLS.1));
    }

    pub(super) fn outcome_of(&mut self, view: &DeclarationView, secrets: &Secrets) -> Outcome {
        let job = view.job.as_ref().map_or("its job", |job| job.as_str());
        let error = view.error.as_ref().map(|error| secrets.mask(&format_problem(error)));
        let age = view.job_created_at.map_or(Duration::ZERO, |at| now().since(at));
        match (view.status, error) {
            (DeclarationStatus::Applied | DeclarationStatus::Removed, _) => Outcome::Done,
            (DeclarationStatus::Running, error) => {
                self.poll_at(age);
                match error {
                    Some(error) => Outcome::Failed(format!("{job} is trying again after: {error}")),
                    None => Outcome::Pending(format!("waiting for {job}")),
                }
            }
            (DeclarationStatus::AwaitingApproval, _) if view.needs_review => {
                // The approval comes from outside the cluster, so no watch reports it.
                self.poll_at(age);
                Outcome::Pending(format!(
                    "a rule or a policy holds the plan ({}): see `tfleet job show {job}`",
                    view.changes.unwrap_or_default()
                ))
            }
            (DeclarationStatus::AwaitingApproval, _) => Outcome::Pending(format!(
                "a plan awaits approval ({}): set spec.forProvider.approvePlan to {job}",
                view.changes.unwrap_or_default()
            )),
            (DeclarationStatus::Canceled, _) if view.destroying => Outcome::Failed(format!(
                "{job} was canceled: take Delete out of managementPolicies to orphan the workspace"
            )),
            (DeclarationStatus::Canceled, _) => Outcome::Failed(format!(
                "{job} was canceled: change spec.forProvider.revision to run it again"
            )),
            (DeclarationStatus::Failed, error) => {
                self.look_again_in(view.retry_at.map_or(Duration::ZERO, |at| at.since(now())));
                Outcome::Failed(format!("{job} failed: {}", error.unwrap_or_default()))
            }
        }
    }
}
