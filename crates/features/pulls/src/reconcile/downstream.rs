//! The part of a reconcile pass that previews the readers of a pull request's planned outputs.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tfleet_api_types::Downstream;
use tfleet_control::Result;
use tfleet_types::{Digest, Principal, Role, Timestamp};

use super::{Reconciler, each};
use crate::decide::PullState;
use crate::pull_record::{RootSearch, RoundKind};
use crate::root::{Root, Step};
use crate::subject::VcsSubject;

/// How long previews may keep `tfleet/plan` pending. They may be queued in another team's pool.
const LONGEST_WAIT: Duration = Duration::from_secs(900);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Previews {
    pub(crate) subject: VcsSubject,
    /// The hash of the plans that they are of.
    plans: Digest,
    started_at: Timestamp,
    pub(crate) downstream: Downstream,
}

impl PullState<'_> {
    pub(crate) fn awaits_previews(&self) -> bool {
        self.previews
            .as_ref()
            .is_some_and(|it| !it.downstream.is_done && self.now < it.started_at + LONGEST_WAIT)
    }

    /// The jobs to start from, once every root is planned and none is being applied.
    fn plans_to_preview(&self) -> Option<Vec<&tfleet_types::JobId>> {
        let round = self.pull_record.live_round()?;
        let is_at_rest = |root: &Root| {
            root.running_job().is_none() && !root.outdated && root.apply_request.is_none()
        };
        let changes_outputs = |root: &Root| {
            root.unspent_plan().is_some_and(|it| !it.summary.changed_outputs.is_empty())
        };
        let is_wanted = matches!(
            (&round.kind, &round.root_search),
            (RoundKind::Proposed { .. }, RootSearch::Done { .. })
        ) && self.shown().all(is_at_rest)
            && self.shown().any(changes_outputs);
        // A root may have failed only because it uses an output that is yet to be applied.
        let plans = self.shown().filter_map(|root| match &root.step {
            Step::PlanFailed { job, .. } => job.as_ref(),
            _ => root.unspent_plan().map(|it| &it.job),
        });
        is_wanted.then(|| plans.collect())
    }
}

impl Reconciler<'_> {
    pub(super) async fn preview_downstream(&mut self) -> Result<()> {
        let Some(ids) = self.state.plans_to_preview() else { return Ok(()) };
        let (db, subject, repository) =
            (self.control.db(), &self.state.pull_record.subject, self.state.repository);
        let (before, plans) =
            (db.get::<Previews>(subject).await?, Digest::of(serde_json::to_vec(&ids)?));
        let fresh = Previews {
            subject: subject.clone(),
            plans,
            started_at: self.state.now,
            downstream: Downstream::default(),
        };
        let mut previews =
            before.as_deref().filter(|it| it.plans == fresh.plans).cloned().unwrap_or(fresh);
        if !previews.downstream.is_done {
            let jobs: Vec<_> =
                each(ids.into_iter().map(|id| self.job(id))).await?.into_iter().flatten().collect();
            let by = Principal::new(
                repository.team.clone(),
                format!("webhook:{}", repository.name),
                Role::Planner,
            );
            previews.downstream =
                tfleet_dependencies::preview(self.control, &by, &jobs, Some(subject.to_string()))
                    .await?;
            db.change(before.as_ref(), Some(&previews)).await?;
        }
        self.state.previews = Some(previews);
        Ok(())
    }
}
