//! What is kept about each root of a topic.

use serde::{Deserialize, Serialize};
use tfleet_types::{
    Digest, FoundRoot, GitUrl, JobId, PlanSummary, RootId, Timestamp, WorkspaceName,
};

use crate::pull_record::PostedStatuses;
use crate::subject::VcsSubject;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Root {
    #[serde(rename = "topic")]
    pub(crate) subject: VcsSubject,
    pub(crate) found: FoundRoot,
    /// As of its latest job or survey.
    pub(crate) workspace: WorkspaceName,
    /// It comes after the roots that it follows.
    pub(crate) position: usize,
    pub(crate) step: Step,
    /// It is to be planned again, once the roots that it follows are not changing.
    pub(crate) outdated: bool,
    /// It stays in the round even if the change does not reach it.
    pub(crate) kept: bool,
    /// This topic has begun an apply there, so every later commit must be planned there too.
    pub(crate) touched: bool,
    /// Another pull request held its workspace when the base was last read.
    pub(crate) was_held: bool,
    /// Its topic gets a turn when its workspace is held or freed.
    #[serde(default)]
    pub(crate) watches_holds: bool,
    /// The fingerprint of the plan that was on show when the pull request was merged.
    pub(crate) reviewed: Option<Digest>,
    #[serde(rename = "order")]
    pub(crate) apply_request: Option<ApplyRequest>,
    /// Why it is where it is, in Markdown.
    pub(crate) note: Option<String>,
    pub(crate) statuses: PostedStatuses,
}

/// A job's id is recorded before the job is made, so no crash can make two.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub(crate) enum Step {
    /// It was in an earlier round, and the survey has yet to say whether it is in this one.
    Void,
    /// It is planned only when someone asks.
    Unasked,
    Planning {
        job: JobId,
    },
    PlanFailed {
        job: Option<JobId>,
        error: String,
    },
    Planned {
        plan: Plan,
    },
    Applying {
        job: JobId,
        plan: Plan,
    },
    /// With `unspent`, the apply never began, and the plan is still good.
    ApplyFailed {
        job: Option<JobId>,
        error: String,
        plan: Plan,
        unspent: bool,
    },
    Applied {
        job: JobId,
        plan: Plan,
    },
    Canceled,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Plan {
    pub(crate) job: JobId,
    pub(crate) summary: PlanSummary,
    /// Each of these is among both the summary's adds and its destroys.
    pub(crate) replacements: u32,
    pub(crate) fingerprint: Digest,
    pub(crate) at: Timestamp,
    /// It was made from no state, so it makes everything.
    #[serde(default)]
    pub(crate) has_no_state: bool,
}

/// Leave to apply a root when its turn comes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ApplyRequest {
    pub(crate) consent: Consent,
    pub(crate) by: Option<String>,
    pub(crate) override_reason: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Consent {
    /// To this very plan. If the root is planned again meanwhile, that only checks it.
    Plan(Plan),
    /// To a plan with this fingerprint.
    Same(Digest),
    Any,
}

impl ApplyRequest {
    pub(crate) fn of_a_push() -> Self {
        Self { consent: Consent::Any, by: None, override_reason: None }
    }
}

impl Root {
    pub(crate) fn new(subject: VcsSubject, found: FoundRoot, repository: &GitUrl) -> Self {
        Self {
            subject,
            workspace: id_of(&found, repository).default_name(),
            found,
            position: 0,
            step: Step::Void,
            outdated: false,
            kept: false,
            touched: false,
            was_held: false,
            watches_holds: false,
            reviewed: None,
            apply_request: None,
            note: None,
            statuses: PostedStatuses::new(),
        }
    }

    pub(crate) fn running_job(&self) -> Option<&JobId> {
        match &self.step {
            Step::Planning { job } | Step::Applying { job, .. } => Some(job),
            _ => None,
        }
    }

    /// The job whose log tells the most.
    pub(crate) fn latest_job(&self) -> Option<&JobId> {
        match &self.step {
            Step::Planned { plan } => Some(&plan.job),
            Step::Planning { job } | Step::Applying { job, .. } | Step::Applied { job, .. } => {
                Some(job)
            }
            Step::PlanFailed { job, .. } | Step::ApplyFailed { job, .. } => job.as_ref(),
            Step::Void | Step::Unasked | Step::Canceled => None,
        }
    }

    pub(crate) fn plan(&self) -> Option<&Plan> {
        match &self.step {
            Step::Planned { plan }
            | Step::Applying { plan, .. }
            | Step::ApplyFailed { plan, .. }
            | Step::Applied { plan, .. } => Some(plan),
            _ => None,
        }
    }

    /// Its plan, if that could be applied.
    pub(crate) fn unspent_plan(&self) -> Option<&Plan> {
        match &self.step {
            Step::Planned { plan } | Step::ApplyFailed { plan, unspent: true, .. } => Some(plan),
            _ => None,
        }
    }

    pub(crate) fn is_applying(&self) -> bool {
        matches!(self.step, Step::Applying { .. })
    }

    /// Whether its workspace is as the commit says.
    pub(crate) fn is_settled(&self) -> bool {
        !self.outdated
            && match &self.step {
                Step::Planned { plan } => !plan.summary.has_changes,
                step => matches!(step, Step::Applied { .. }),
            }
    }
}

/// The server finds a root's workspace by this, so a repository's own config cannot reach another
/// workspace's state or secrets.
pub(crate) fn id_of(root: &FoundRoot, repository: &GitUrl) -> RootId {
    RootId::in_git(repository, &root.dir, &root.cli_workspace, &root.backend_files)
}
