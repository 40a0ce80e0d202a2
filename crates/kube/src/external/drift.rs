//! A Workspace's drift: its settings, what was found, and the approval of a correction.

use std::time::Duration;

use tfleet_api_types::{DriftStatus, DriftView, JobRequest};
use tfleet_client::unless_missing;
use tfleet_config::DriftSettings;
use tfleet_types::{
    JobId, Operation, Origin, Problem, Source, WorkspaceName, millis, parse_duration,
};

use crate::Result;
use crate::context::now;
use crate::events::EventText;
use crate::kinds::{ApprovalMode, DriftObservation, PendingPlan, Policy, Workspace};
use crate::managed::Pass;
use crate::values::Secrets;

/// The server starts a check a little after it is due.
const START_OF_A_CHECK: Duration = Duration::from_secs(3);

impl Pass<'_, Workspace> {
    pub(super) async fn reconcile_drift(
        &mut self,
        name: &WorkspaceName,
        secrets: &Secrets,
    ) -> Result<()> {
        let mut view = self.fleet.drift(name).await?;
        if self.is_managing {
            view = self.settle_settings(name, view).await?;
        }
        let is_approved = self.is_managing
            && self.may(Policy::Update)
            && self.approve_correction(name, &view).await?;
        if view.running.is_some() || is_approved {
            self.poll_at(
                view.settings.every().filter(|_| !is_approved).unwrap_or(START_OF_A_CHECK * 5),
            );
        } else if let Some(next) = view.next_check_at {
            self.look_again_in(
                next.since(now()).max(START_OF_A_CHECK).saturating_add(START_OF_A_CHECK),
            );
            // On AWS a check may start minutes late.
            self.requeue_after =
                self.requeue_after.max(now().since(next).min(Duration::from_secs(60)));
        }
        self.observe_drift(&view, secrets);
        Ok(())
    }

    pub(super) fn may_correct(&self) -> bool {
        self.may(Policy::Update)
            && self.resource.spec.for_provider.approval != Some(ApprovalMode::Manual)
    }

    async fn settle_settings(
        &self,
        name: &WorkspaceName,
        mut view: DriftView,
    ) -> Result<DriftView> {
        let wanted = &self.resource.spec.for_provider;
        let may_correct = self.may_correct();
        let own = match &wanted.drift {
            Some(drift) => {
                let every = drift.every.as_deref().map(parse_duration).transpose();
                let every =
                    every.map_err(|fault| Problem::invalid(format!("drift.every: {fault}")))?;
                Some(DriftSettings {
                    every_ms: every.map(millis),
                    correct: drift.correct && may_correct,
                    follow: drift.follow,
                })
            }
            // The server's config may turn correction on, but this resource does not allow
            // automatic applies.
            None if !may_correct && (view.settings.correct || view.has_own_settings) => {
                Some(DriftSettings { correct: false, ..view.settings })
            }
            None => None,
        };
        if own != view.has_own_settings.then_some(view.settings) {
            view = self.fleet.set_drift(name, own).await?;
        }
        Ok(view)
    }

    pub(super) async fn stop_correcting(&self, name: &WorkspaceName) -> Result<()> {
        let settings = unless_missing(self.fleet.drift(name).await)?.map(|view| view.settings);
        if let Some(settings) = settings.filter(|settings| settings.correct) {
            self.fleet.set_drift(name, Some(DriftSettings { correct: false, ..settings })).await?;
        }
        Ok(())
    }

    /// Applies the drift plan that `approvePlan` names. The plan may come from an earlier check
    /// than the last, if nothing was applied since.
    async fn approve_correction(&self, name: &WorkspaceName, view: &DriftView) -> Result<bool> {
        let named = self
            .resource
            .spec
            .for_provider
            .approve_plan
            .as_deref()
            .and_then(|it| it.parse::<JobId>().ok());
        let Some(job) = named.filter(|_| view.status == DriftStatus::Drifted) else {
            return Ok(false);
        };
        let plan = unless_missing(self.fleet.job(&job).await)?;
        if !plan.is_some_and(|it| {
            it.awaiting_approval && it.origin == Origin::Drift && it.workspace == *name
        }) {
            return Ok(false);
        }
        let key = format!("approve-{job}");
        let apply = self
            .fleet
            .submit_once(&JobRequest::new(Operation::Apply, Source::Plan { job }), &key)
            .await?;
        apply.error.map_or(Ok(true), Err)
    }

    fn observe_drift(&mut self, view: &DriftView, secrets: &Secrets) {
        let resources = view
            .resources
            .iter()
            .map(|it| format!("{} {}", it.action.as_str(), secrets.mask(&it.address)));
        let drift = DriftObservation {
            status: format!("{:?}", view.status),
            resources: resources.collect(),
            checked_at: view.checked_at.map(|at| at.to_string()),
            reason: view.reason.as_deref().map(|reason| secrets.mask(reason)),
        };
        let is_new =
            self.seen.drift.as_ref().is_none_or(|old| {
                (&old.status, &old.resources) != (&drift.status, &drift.resources)
            });
        if is_new && !matches!(view.status, DriftStatus::Unchecked | DriftStatus::InSync) {
            self.news.push(EventText {
                is_bad: view.status != DriftStatus::Corrected,
                reason: if view.status == DriftStatus::Drifted {
                    "Drifted".into()
                } else {
                    format!("Drift{}", drift.status)
                },
                message: drift
                    .resources
                    .iter()
                    .chain(&drift.reason)
                    .cloned()
                    .collect::<Vec<_>>()
                    .join("; "),
            });
        }
        if let Some(check) = view.check.as_ref().filter(|_| view.awaiting_approval) {
            let summary = format!("undoes the drift of {} resources", view.resource_count);
            self.seen.pending_plan.get_or_insert(PendingPlan { job: check.to_string(), summary });
        }
        let is_watched = view.settings.every_ms.is_some() || view.status != DriftStatus::Unchecked;
        self.seen.drift = is_watched.then_some(drift);
    }
}
