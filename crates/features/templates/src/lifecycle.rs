//! A workspace that was made from a template, and its builds, as they are stored.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tfleet_api_types::{Action, BuildView, LifecycleStatus, LifecycleView, NextScheduled};
use tfleet_types::{
    JobId, JobStatus, Principal, Problem, ProblemCode, Role, Schedule, Subject, TemplateName,
    Timestamp, Transition, Values, WorkspaceRef,
};

use crate::template::TemplateRef;

/// A job's end normally arrives as an event. This poll covers jobs run by a one-shot command.
pub(crate) const RECHECK_AFTER: Duration = Duration::from_secs(60);

/// The stored record of a workspace that was made from a template.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Lifecycle {
    pub(crate) at: WorkspaceRef,
    pub(crate) id: String,
    pub(crate) owner: String,
    /// The username that the template gets for `owner`; `None` means `owner` itself. It never
    /// changes, since disks are named after it.
    #[serde(default)]
    pub(crate) username: Option<String>,
    pub(crate) template: TemplateName,
    pub(crate) preset: Option<String>,
    pub(crate) prebuilt: bool,
    /// For a prebuilt workspace, this is when its build ended.
    pub(crate) created_at: Timestamp,
    /// The version of the last build that was permitted to apply, or else of the last build.
    pub(crate) version: u32,
    pub(crate) parameters: Values,
    #[serde(rename = "standing")]
    pub(crate) condition: Condition,
    pub(crate) applied_by: Option<JobId>,
    /// The daily cost that is charged to the team's and the owner's budgets.
    pub(crate) daily_cost: u64,
    /// The last build that was permitted to apply. Only the end of that build may lower the cost.
    pub(crate) reserved_for: u64,
    /// How many builds this name has had.
    pub(crate) builds: u64,
    /// The builds that have not been settled, oldest first.
    pub(crate) pending: Vec<Pending>,
    pub(crate) look_at: Timestamp,
    pub(crate) schedule: Schedule,
    pub(crate) alarms: NextScheduled,
    pub(crate) error: Option<String>,
}

/// The state in which the settled builds have left the workspace.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Condition {
    /// Nothing was applied.
    Empty,
    Started,
    Stopped,
    /// An apply failed, so anything may be running.
    Broken,
    /// The record is kept for the build history.
    Deleted,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pending {
    pub(crate) number: u64,
    pub(crate) job: JobId,
    pub(crate) action: Action,
    pub(crate) transition: Transition,
    /// Whether budgets are skipped: the build is a stop, with values that already passed them.
    pub(crate) is_exempt: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Build {
    pub(crate) workspace: WorkspaceRef,
    pub(crate) about: BuildView,
    /// The resources that the build may destroy without [approval](crate::approval). `None` means
    /// that it needs no approval.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) may_destroy: Option<Vec<String>>,
}

impl Lifecycle {
    pub(crate) fn template_ref(&self) -> TemplateRef {
        TemplateRef { team: self.at.team.clone(), name: self.template.clone() }
    }

    pub(crate) fn subject(&self) -> Subject {
        let Self { id, at, owner, username, .. } = self.clone();
        Subject { id, name: at.name.to_string(), owner, username }
    }

    fn etag(&self) -> String {
        format!("{}.{}", self.id, self.builds)
    }

    /// Refuses a request whose etag belongs to another workspace or to an earlier build.
    pub(crate) fn check_matches(&self, etag: Option<&str>) -> Result<(), Problem> {
        let Some(etag) = etag.filter(|&etag| etag != self.etag()) else { return Ok(()) };
        let (name, owner) = (&self.at.name, &self.owner);
        let message = match etag.starts_with(&self.id) {
            true => format!("workspace `{name}` has had another build since you looked at it"),
            false => format!(
                "the workspace that you looked at is gone; `{name}` is now a new workspace, owned by {owner}"
            ),
        };
        Err(Problem::new(ProblemCode::Stale, message).hint("nothing was changed; look at it again"))
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.condition == Condition::Deleted
    }

    pub(crate) fn may_be_running(&self) -> bool {
        matches!(self.condition, Condition::Started | Condition::Broken)
    }

    pub(crate) fn check_may_change(&self, principal: &Principal) -> Result<(), Problem> {
        principal.require(Role::Developer, "change a workspace")?;
        if principal.role == Role::Admin || principal.name == self.owner && !self.prebuilt {
            return Ok(());
        }
        let message = format!("workspace `{}` belongs to {}", self.at.name, self.owner);
        Err(Problem::new(ProblemCode::Forbidden, message)
            .hint("only its owner or an admin may change it"))
    }

    pub(crate) fn mark_due(&mut self, now: Timestamp) {
        if !self.pending.is_empty() {
            self.look_at = self.look_at.min(now);
        }
    }

    /// When the reporter next processes the workspace. Alarms wait until no build is pending.
    pub(crate) fn next_due(&self) -> Option<Timestamp> {
        let NextScheduled { start, stop, delete } = self.alarms;
        match self.pending.is_empty() {
            true => [start, stop, delete].into_iter().flatten().min(),
            false => Some(self.look_at),
        }
    }

    pub(crate) fn delete(&mut self) {
        (self.condition, self.daily_cost, self.alarms) =
            (Condition::Deleted, 0, NextScheduled::default());
        self.error = None;
    }

    /// Records the end of the oldest pending build. `had_permit` is whether it was permitted to
    /// apply.
    pub(crate) fn conclude(&mut self, build: &BuildView, had_permit: bool) {
        self.pending.retain(|pending| pending.number != build.number);
        self.error.clone_from(&build.error);
        if had_permit || self.condition == Condition::Empty {
            (self.version, self.parameters) = (build.version, build.parameters.clone());
        }
        if !had_permit {
            return;
        }
        self.applied_by.clone_from(&build.job);
        self.condition = match (build.status, build.transition) {
            (Some(JobStatus::Succeeded), Transition::Start) => Condition::Started,
            (Some(JobStatus::Succeeded), Transition::Stop) => Condition::Stopped,
            (Some(JobStatus::Succeeded), Transition::Destroy) => return self.delete(),
            _ => Condition::Broken,
        };
        if self.condition != Condition::Broken && self.reserved_for == build.number {
            self.daily_cost = build.daily_cost.unwrap_or(self.daily_cost);
        }
        if self.prebuilt {
            self.created_at = build.finished_at.unwrap_or(self.created_at);
        }
        self.rearm_after(build);
    }

    pub(crate) fn view(&self, active: Option<u32>) -> LifecycleView {
        let status = match (self.pending.first().map(|it| it.transition), self.condition) {
            (Some(Transition::Start), _) => LifecycleStatus::Starting,
            (Some(Transition::Stop), _) => LifecycleStatus::Stopping,
            (Some(Transition::Destroy), _) => LifecycleStatus::Deleting,
            (None, Condition::Started) => LifecycleStatus::Started,
            (None, Condition::Stopped) => LifecycleStatus::Stopped,
            (None, Condition::Deleted) => LifecycleStatus::Deleted,
            (None, Condition::Empty | Condition::Broken) => LifecycleStatus::Failed,
        };
        LifecycleView {
            name: self.at.name.clone(),
            id: self.id.clone(),
            etag: self.etag(),
            owner: self.owner.clone(),
            template: self.template.clone(),
            version: self.version,
            active_version: active,
            outdated: !self.is_deleted() && active.is_some_and(|active| active != self.version),
            status,
            preset: self.preset.clone(),
            prebuilt: self.prebuilt,
            parameters: self.parameters.clone(),
            daily_cost: self.daily_cost,
            schedule: self.schedule.clone(),
            next: self.alarms,
            applied_by: self.applied_by.clone(),
            error: self.error.clone(),
        }
    }
}
