//! The stored record of each root of a pull request or tracked branch.

use serde::{Deserialize, Serialize};
use tfleet_types::Enforcement;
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
    /// The root's workspace, as of its latest job or root search.
    pub(crate) workspace: WorkspaceName,
    /// The sort position. A root comes after the roots that it follows.
    pub(crate) position: usize,
    pub(crate) step: Step,
    /// The root must be planned again, once the roots that it follows have stopped changing.
    pub(crate) outdated: bool,
    /// The root stays in the round even if the change does not affect it.
    pub(crate) kept: bool,
    /// The subject has begun an apply of this root, so every later commit must plan it too.
    pub(crate) touched: bool,
    /// Another pull request held the root's workspace when the base was last read.
    pub(crate) was_held: bool,
    /// Whether the subject is marked as due when the root's workspace is held or freed.
    #[serde(default)]
    pub(crate) watches_holds: bool,
    /// The fingerprint of the plan that was on show when the pull request was merged.
    pub(crate) reviewed: Option<Digest>,
    /// The fingerprint of the latest plan, and when a plan first had it. An earlier review saw another plan.
    #[serde(default)]
    pub(crate) shown: Option<(Digest, Timestamp)>,
    #[serde(rename = "order")]
    pub(crate) apply_request: Option<ApplyRequest>,
    /// An explanation of the root's status, in Markdown.
    pub(crate) note: Option<String>,
    pub(crate) statuses: PostedStatuses,
}

/// A root's progress. A job's id is saved before the job is created, so a crash cannot create two.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub(crate) enum Step {
    /// The root was in an earlier round, and the root search has not yet placed it in this one.
    Void,
    /// The root is planned only when someone asks.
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
    /// The number of replacements. The summary counts each as both an add and a destroy.
    pub(crate) replacements: u32,
    pub(crate) fingerprint: Digest,
    pub(crate) at: Timestamp,
    /// The workspace had no state, so the plan creates everything.
    #[serde(default)]
    pub(crate) has_no_state: bool,
    /// The strictest level among the policies that the plan fails.
    #[serde(default)]
    pub(crate) policy_level: Option<Enforcement>,
    /// What rules and policies say about the plan, one line each.
    #[serde(default)]
    pub(crate) review: Vec<String>,
}

/// A request to apply a root once the roots that it follows are done.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct ApplyRequest {
    pub(crate) consent: Consent,
    pub(crate) by: Option<String>,
    pub(crate) override_reason: Option<String>,
}

/// Which plan an apply request agrees to.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Consent {
    /// Exactly this plan. A replan in the meantime only verifies that it is still the same.
    Plan(Box<Plan>),
    /// Any plan with this fingerprint.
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
            shown: None,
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

    /// The root's latest job, whose log is the most useful to link to.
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

    /// The root's plan, if it can still be applied.
    pub(crate) fn unspent_plan(&self) -> Option<&Plan> {
        match &self.step {
            Step::Planned { plan } | Step::ApplyFailed { plan, unspent: true, .. } => Some(plan),
            _ => None,
        }
    }

    /// A removed root holds up nothing until someone asks to destroy it.
    pub(crate) fn is_optional(&self) -> bool {
        self.found.is_removed
            && self.apply_request.is_none()
            && !matches!(
                self.step,
                Step::Applying { .. } | Step::ApplyFailed { .. } | Step::Applied { .. }
            )
    }

    pub(crate) fn is_applying(&self) -> bool {
        matches!(self.step, Step::Applying { .. })
    }

    /// Whether the root's workspace matches the commit: it was applied, or has no changes.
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
    RootId {
        backend_settings: root.backend_settings.clone(),
        ..RootId::in_git(repository, &root.dir, &root.cli_workspace, &root.backend_files)
    }
}
