//! The declaration record and its state machine. Nothing here does I/O.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tfleet_api_types::{
    Approval, DeclarationStatus, DeclarationView, LifecycleView, Manager, check_version,
};
use tfleet_control::feature::{Features, Record};
use tfleet_ports::Key;
use tfleet_types::{
    Digest, Job, JobId, JobStatus, Operation, Problem, TeamName, TemplateName, Timestamp,
    WorkspaceRef,
};

const FIRST_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Subject {
    Workspace(WorkspaceRef),
    Template(TeamName, TemplateName),
}

impl Subject {
    pub(crate) fn team(&self) -> &TeamName {
        let (Self::Workspace(WorkspaceRef { team, .. }) | Self::Template(team, _)) = self;
        team
    }
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Workspace(at) => write!(f, "workspace `{}`", at.name),
            Self::Template(_, name) => write!(f, "template `{name}`"),
        }
    }
}

/// What a manager last declared for a workspace or template. The record outlives a retraction, so
/// that a late request for an old version is still refused.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Declaration {
    pub(crate) subject: Subject,
    /// `None` once the declaration is retracted.
    pub(crate) manager: Option<Manager>,
    pub(crate) version: u64,
    /// The hash of what this version declares. `None` if this version destroys or retracts.
    pub(crate) fingerprint: Option<Digest>,
    pub(crate) job: Option<JobId>,
    /// The workspace's generation when the manager took it over. Cleared after a version succeeds.
    #[serde(default)]
    pub(crate) taken_at: Option<u64>,
    /// Whether its manager last asked that a person approve each plan.
    #[serde(default)]
    pub(crate) is_manual: bool,
    /// The id of the workspace that this declaration built from a template. The owner can delete
    /// that workspace, and anyone can then create another with the same name.
    #[serde(default)]
    built: Option<String>,
    /// How the job ended. It is copied here because the job's record expires.
    ended: Option<JobStatus>,
    template_version: Option<u32>,
    failure: Option<Failure>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Failure {
    count: u32,
    error: Problem,
    retry_at: Timestamp,
}

impl Record for Declaration {
    type Owner = Features;
    type Id = Subject;

    fn id(&self) -> Subject {
        self.subject.clone()
    }

    fn key(subject: &Subject) -> Key {
        match subject {
            Subject::Workspace(at) => {
                Key::new(format!("declared#{}#{}", at.team, at.name), "workspace")
            }
            Subject::Template(team, name) => {
                Key::new(format!("declared#{team}#{name}"), "template")
            }
        }
    }
}

pub(crate) enum Next {
    Nothing,
    Start,
    Apply(JobId),
}

impl Declaration {
    pub(crate) fn none(subject: Subject) -> Self {
        let (manager, fingerprint, job, ended, template_version, failure) = Default::default();
        Self {
            subject,
            manager,
            version: 0,
            fingerprint,
            job,
            taken_at: None,
            is_manual: false,
            built: None,
            ended,
            template_version,
            failure,
        }
    }

    pub(crate) fn next_version(
        &self,
        manager: Option<&Manager>,
        fingerprint: Option<Digest>,
    ) -> Self {
        let (manager, version) = (manager.cloned(), self.version + 1);
        let taken_at = self.taken_at.filter(|_| manager.is_some() && !self.has_succeeded());
        let is_manual = self.is_manual && manager.is_some();
        let built = self.built.clone().filter(|_| manager.is_some());
        let blank = Self::none(self.subject.clone());
        Self { manager, version, fingerprint, taken_at, is_manual, built, ..blank }
    }

    /// Returns the next version, or `None` if this version already declares `fingerprint`.
    pub(crate) fn changed_to(
        &self,
        manager: &Manager,
        fingerprint: Digest,
        if_version: Option<u64>,
    ) -> Result<Option<Self>, Problem> {
        manager.check_is(self.manager.as_ref(), &self.subject.to_string())?;
        if self.fingerprint.as_ref() == Some(&fingerprint) {
            return Ok(None);
        }
        check_version(if_version, self.version, &format!("the declaration of {}", self.subject))?;
        Ok(Some(self.next_version(Some(manager), Some(fingerprint))))
    }

    /// This version with `job` started. Without a job there was nothing to run, so it succeeds.
    pub(crate) fn running(&self, job: Option<&JobId>) -> Self {
        let ended = job.is_none().then_some(JobStatus::Succeeded);
        Self { job: job.cloned(), ended, ..self.clone() }
    }

    /// The declaration's job, until the end of that job has been recorded here.
    pub(crate) fn open_job(&self) -> Option<&JobId> {
        self.job.as_ref().filter(|_| self.ended.is_none())
    }

    pub(crate) fn has_succeeded(&self) -> bool {
        self.ended == Some(JobStatus::Succeeded)
    }

    /// Whether `workspace` is a different workspace with the name of the one that was built.
    pub(crate) fn was_displaced_by(&self, workspace: &LifecycleView) -> bool {
        self.built.as_ref().is_some_and(|id| *id != workspace.id)
    }

    pub(crate) fn is_destroying(&self) -> bool {
        self.manager.is_some() && self.fingerprint.is_none()
    }

    /// Updates the declaration from its open job. A plan that can still be applied keeps it open.
    pub(crate) fn update_from_job(&mut self, job: &Job) {
        self.job = Some(job.id.clone());
        self.template_version = job.spec.kind.template().map(|run| run.version);
        let subject = job.spec.kind.template().and_then(|run| run.subject.as_ref());
        self.built = subject.map(|it| it.id.clone());
        let Some(ending) = job.ending().filter(|_| !job.holds_unspent_plan()) else { return };
        self.ended = Some(match ending.status {
            JobStatus::Succeeded if job.spec.kind.operation() == Operation::Plan => {
                JobStatus::Canceled
            }
            status => status,
        });
        self.failure = ending.error.clone().filter(|_| self.has_failed()).map(|error| {
            let count = self.failure.as_ref().map_or(0, |failure| failure.count);
            let pause = FIRST_PAUSE.saturating_mul(1 << count.min(20)).min(LONGEST_PAUSE);
            Failure { count: count.saturating_add(1), error, retry_at: ending.at + pause }
        });
    }

    fn has_failed(&self) -> bool {
        matches!(self.ended, Some(JobStatus::Failed | JobStatus::Lost))
    }

    /// What to do next. `open` is the open job, or `None` if that has expired or is a stale plan.
    pub(crate) fn next(&self, open: Option<&Job>, approval: &Approval, now: Timestamp) -> Next {
        let is_approved = |plan: &Job| {
            *approval == Approval::Automatic
                || *approval == Approval::Plan(Some(plan.id.clone()))
                || plan.progress.plan.as_ref().is_some_and(|plan| !plan.has_changes)
        };
        let may_retry = self.failure.as_ref().is_none_or(|failure| failure.retry_at <= now);
        match open {
            _ if self.has_failed() && may_retry => Next::Start,
            _ if self.ended.is_some() => Next::Nothing,
            Some(plan) if plan.holds_unspent_plan() && is_approved(plan) => {
                Next::Apply(plan.id.clone())
            }
            Some(_) => Next::Nothing,
            None => Next::Start,
        }
    }

    pub(crate) fn view(&self, open: Option<&Job>) -> DeclarationView {
        let plan =
            open.filter(|job| job.holds_unspent_plan()).and_then(|job| job.progress.plan.as_ref());
        let unapproved = open
            .filter(|job| job.phase == tfleet_types::Phase::Unapproved)
            .and_then(Job::plan_summary);
        let plan = plan.filter(|plan| plan.has_changes).or(unapproved);
        let status = match self.ended {
            _ if self.manager.is_none() => DeclarationStatus::Removed,
            None if plan.is_some() => DeclarationStatus::AwaitingApproval,
            None => DeclarationStatus::Running,
            Some(JobStatus::Succeeded) => DeclarationStatus::Applied,
            Some(JobStatus::Canceled) => DeclarationStatus::Canceled,
            Some(_) => DeclarationStatus::Failed,
        };
        let failure = self.failure.as_ref();
        DeclarationView {
            manager: self.manager.clone(),
            version: self.version,
            status,
            destroying: self.is_destroying(),
            job: self.job.clone(),
            job_created_at: open.map(|job| job.created_at),
            changes: plan.map(|plan| plan.changes),
            needs_review: unapproved.is_some(),
            template_version: self.template_version,
            failures: failure.map_or(0, |failure| failure.count),
            error: failure.map(|failure| failure.error.clone()),
            retry_at: failure.map(|failure| failure.retry_at).filter(|_| self.has_failed()),
        }
    }
}
