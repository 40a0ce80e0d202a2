//! Each team's log of who did what.

use tfleet_api_types::{AuditFilter, Page, PageQuery};
use tfleet_ports::{Key, MAX_WRITES, Query};
use tfleet_types::PlanApproval;
use tfleet_types::VcsTrigger;
use tfleet_types::{
    AuditAction, AuditEntry, Job, JobId, Principal, TeamName, WorkspaceName, shorten,
};

use crate::jobs::views::{next_cursor, page_query, search};
use crate::storage::db::{Core, Record, Tx, committed_unless_raced};
use crate::{AuditLog, Result};

fn partition(team: &TeamName) -> String {
    format!("audit#{team}")
}

impl Record for AuditEntry {
    type Owner = Core;
    type Id = (TeamName, String);

    fn id(&self) -> Self::Id {
        (self.team.clone(), self.id.clone())
    }

    fn key((team, id): &Self::Id) -> Key {
        Key::new(partition(team), id)
    }
}

/// An audit entry without its actor and time, which are added when it is recorded.
pub struct AuditEvent<'a> {
    action: AuditAction,
    detail: String,
    team: Option<&'a TeamName>,
    workspace: Option<&'a WorkspaceName>,
    job: Option<&'a JobId>,
}

impl<'a> AuditEvent<'a> {
    pub fn new(action: AuditAction, detail: impl AsRef<str>) -> Self {
        Self {
            action,
            detail: shorten(detail.as_ref(), 1000),
            team: None,
            workspace: None,
            job: None,
        }
    }

    /// Records the event in `team`'s log instead of the actor's team's.
    #[must_use]
    pub fn in_team(self, team: &'a TeamName) -> Self {
        Self { team: Some(team), ..self }
    }

    #[must_use]
    pub fn in_workspace(self, workspace: &'a WorkspaceName) -> Self {
        Self { workspace: Some(workspace), ..self }
    }

    #[must_use]
    pub fn of_job(self, job: &'a Job) -> Self {
        Self { job: Some(&job.id), ..self.in_workspace(&job.workspace) }
    }

    /// Applying a saved plan approves it, unless that is for others to do.
    pub(crate) fn queuing(job: &'a Job, needs_approval: bool) -> Self {
        let operation = job.spec.kind.operation().as_str();
        let (action, mut detail) = match job.reviewed_plan() {
            Some(plan)
                if needs_approval || job.vcs_trigger.is_some() || job.origin.is_a_rerun() =>
            {
                (AuditAction::Ran, format!("{operation} of the plan {}", plan.id))
            }
            Some(plan) => (AuditAction::Approved, format!("the plan {}", plan.id)),
            None => (AuditAction::Ran, operation.to_owned()),
        };
        detail.extend(job.vcs_trigger.iter().map(|it| format!(", for {}", it.subject)));
        detail.extend(
            job.review
                .break_glass
                .iter()
                .map(|it| format!(", with the glass broken: {}", it.reason)),
        );
        Self::new(action, detail).of_job(job)
    }

    /// The reviews and the override with which a pull request's apply was asked for, each with its actor.
    pub(crate) fn of_a_pull_request(job: &'a Job) -> Vec<(Principal, Self)> {
        let (Some(VcsTrigger { subject, override_reason }), Some(plan)) =
            (&job.vcs_trigger, job.reviewed_plan())
        else {
            return Vec::new();
        };
        let event = |action, detail| Self::new(action, detail).of_job(job);
        let review = |it: &PlanApproval| {
            (
                it.by.clone(),
                event(
                    AuditAction::Approved,
                    format!("the plan {}, with a review of {subject}", plan.id),
                ),
            )
        };
        let overridden = |why| {
            (
                job.requester(),
                event(AuditAction::Overrode, format!("the requirements of {subject}: {why}")),
            )
        };
        job.review
            .approvals
            .iter()
            .map(review)
            .chain(override_reason.iter().map(overridden))
            .collect()
    }
}

impl AuditLog {
    pub(crate) fn audit_entry(&self, by: &Principal, event: AuditEvent<'_>) -> AuditEntry {
        let at = self.now();
        AuditEntry {
            id: format!("{}-{:016x}", at.sort_key(), self.random()),
            at,
            team: event.team.unwrap_or(&by.team).clone(),
            actor: by.name.clone(),
            actor_team: by.team.clone(),
            action: event.action,
            workspace: event.workspace.cloned(),
            job: event.job.cloned(),
            detail: event.detail,
        }
    }

    pub async fn audit(&self, by: &Principal, event: AuditEvent<'_>) -> Result<()> {
        let entry = self.audit_entry(by, event);
        let AuditEntry { team, actor, action, workspace, detail, .. } = &entry;
        let workspace = workspace.as_ref().map(WorkspaceName::as_str);
        tracing::info!(%team, actor, workspace, detail, "{}", action.as_str());
        self.db.change(None, Some(&entry)).await
    }

    /// Lists a team's audit entries, newest first.
    pub async fn list_audit(
        &self,
        principal: &Principal,
        team: &TeamName,
        filter: &AuditFilter,
        page: &PageQuery,
    ) -> Result<Page<AuditEntry>> {
        self.identity().check_admin_of(principal, team, "read the audit log").await?;
        let read = |query: Query| async move {
            let mut entries = self.db.list::<AuditEntry>(&query).await?;
            let next = next_cursor(&mut entries, &query, |entry| entry.id.clone());
            let items = entries.into_iter().map(|it| it.record).filter(|it| filter.admits(it));
            Ok(Page { items: items.collect(), next })
        };
        let query = page_query(partition(team), page)?.descending();
        search(query, *filter != AuditFilter::default(), read, |entry| entry.id.clone()).await
    }

    pub(crate) async fn trim_audit_logs(&self) -> Result<()> {
        let cutoff = self.now() - self.config().audit.retention;
        for team in self.identity().teams().await? {
            let mut is_more = true;
            while is_more {
                let oldest =
                    self.db.list::<AuditEntry>(&Query::new(partition(&team), MAX_WRITES)).await?;
                let mut tx = Tx::default();
                for entry in oldest.iter().filter(|entry| entry.at <= cutoff) {
                    tx.change(Some(entry), None)?;
                }
                let is_full = !tx.has_room_for(1);
                is_more = committed_unless_raced(self.db.commit(tx).await)? && is_full;
            }
        }
        Ok(())
    }
}
