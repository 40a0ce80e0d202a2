//! The plans that await approval, and what a user may do about one.

use std::collections::BTreeSet;

use futures_util::{StreamExt, TryStreamExt, stream};
use tfleet_api_types::JobView;
use tfleet_ports::Query;
use tfleet_types::{Job, Override, Principal, Role, WorkspaceKey};

use crate::jobs::step::StepRunner;
use crate::storage::records::partition;
use crate::{Jobs, Result};

/// What a user may do with a plan now.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct PlanActions {
    /// Give an approval that a rule counts.
    pub approve: bool,
    pub override_policies: bool,
    pub apply: bool,
}

impl Jobs {
    /// Newest first.
    pub async fn awaiting_approval(&self, principal: &Principal) -> Result<Vec<JobView>> {
        let all = Query::new(partition::open_plans(&principal.team), usize::MAX);
        let mut entries = self.db.entries::<Job>(&all).await?;
        let ids = BTreeSet::from_iter(
            entries.iter().filter_map(|it| it.sort.split('#').next()?.parse().ok()),
        );
        let fresh_prefix = |id| async move {
            let key = WorkspaceKey { team: principal.team.clone(), id };
            let workspace = self.workspaces().workspace_by_key(&key).await;
            workspace.map(|it| format!("{}#{}", key.id, it.generation))
        };
        let fresh: BTreeSet<_> =
            stream::iter(ids).map(fresh_prefix).buffered(16).try_collect().await?;
        entries.retain(|it| {
            it.sort.rsplit_once('#').is_some_and(|(prefix, _)| fresh.contains(prefix))
        });
        let mut plans = self.summaries(entries).await?;
        plans.retain(|plan| plan.awaiting_approval);
        plans.sort_by(|a, b| b.id.cmp(&a.id));
        Ok(plans)
    }

    /// Tries each action on a copy of the plan, so the answer is that of the real request.
    pub async fn plan_actions(&self, who: &Principal, plan: &JobView) -> Result<PlanActions> {
        if !plan.awaiting_approval {
            return Ok(PlanActions::default());
        }
        let may_apply = who.role >= Role::Applier && plan.queued_apply.is_none();
        let Some(review) = &plan.review else {
            return Ok(PlanActions { apply: may_apply, ..PlanActions::default() });
        };
        let at = self.planner_of(who, &plan.id).await?.reference();
        let (_, mut snapshot) = self.read_snapshot(&at, StepRunner::OwnRunner).await?;
        let guardrails = self.guardrails(&snapshot.workspace, Some(&snapshot.job)).await?;
        let has_broken_glass = snapshot.workspace.glass_broken_by(who, self.now()).is_some();
        let cause = Override { by: who.name.clone(), reason: String::new() };
        Ok(PlanActions {
            approve: review.rules.iter().any(|it| !it.is_met())
                && snapshot.approve(&guardrails, who) == Ok(true),
            override_policies: snapshot.override_policies(who, cause) == Ok(true),
            apply: may_apply && (review.blocker.is_none() || has_broken_glass),
        })
    }
}
