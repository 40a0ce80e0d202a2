//! What people and policies have said about a plan.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{JobId, Principal, Problem, Timestamp, Verdict, limits};

/// A job's part in approval rules and policies.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Review {
    /// Who asked for the job. For the plan of a pull request, that is its author.
    pub requester: Option<Principal>,
    /// On a plan, those given to it. On its apply, the reviews at the forge when it was asked for.
    pub approvals: Vec<PlanApproval>,
    pub verdict: Option<Verdict>,
    pub policy_override: Option<Override>,
    /// When the plan was made, it needed an approval or an override.
    pub lacks_approval: bool,
    /// The requester had broken the glass of the workspace when they asked.
    pub break_glass: Option<Override>,
    /// The apply waits for its plan to be approved, and does not fail.
    pub waits: bool,
    /// The apply has met its repository's `require`, or repeats one that had.
    pub meets_requirements: bool,
    /// A rule or a policy covers the apply. So its runner checks the plan against what was reviewed,
    /// and gets write credentials only with the permit.
    pub is_guarded: bool,
    /// The apply was asked for without a plan, and tfleet made its plan in another job.
    pub has_own_plan: bool,
    /// On such a plan, its apply.
    pub planned_for: Option<JobId>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PlanApproval {
    pub by: Principal,
    pub at: Timestamp,
    /// It is a review of the pull request at the forge.
    pub is_review: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Override {
    pub by: String,
    pub reason: String,
}

impl Override {
    pub fn new(by: &Principal, reason: &str) -> Result<Self, Problem> {
        limits::check("the reason", reason.len() as u64, limits::REASON_BYTES)?;
        match reason.trim() {
            "" => Err(Problem::invalid("give a reason, for the audit log")),
            reason => Ok(Self { by: by.name.clone(), reason: reason.into() }),
        }
    }
}

impl std::fmt::Display for Override {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} ({})", self.by, self.reason)
    }
}

/// For a time, one admin needs no approval or override in a workspace.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BreakGlass {
    #[serde(flatten)]
    pub cause: Override,
    pub until: Timestamp,
}
