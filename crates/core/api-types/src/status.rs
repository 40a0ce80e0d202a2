//! What people are told of a job or a workspace. The console and the command line both use this.

use serde::{Deserialize, Serialize};
use tfleet_types::{ChangeAction, Changes, JobStatus, list_first_few};
use utoipa::ToSchema;

use crate::JobView;

/// A job's status, and for a finished plan what has become of it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DetailedStatus {
    #[default]
    Queued,
    Running,
    Canceling,
    AwaitingApproval,
    /// The plan's apply is queued, is running or has run.
    Approved,
    Discarded,
    Stale,
    RefusedByPolicy,
    Previewed,
    Rehearsed,
    Succeeded,
    Failed,
    Canceled,
    Lost,
}

impl DetailedStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Canceling => "canceling",
            Self::AwaitingApproval => "awaiting approval",
            Self::Approved => "approved",
            Self::Discarded => "discarded",
            Self::Stale => "stale",
            Self::RefusedByPolicy => "refused by a policy",
            Self::Previewed => "succeeded, as a preview",
            Self::Rehearsed => "succeeded, as a rehearsal",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Canceled => "canceled",
            Self::Lost => "lost",
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum WorkspaceStatus {
    #[default]
    Idle,
    Changing,
    Locked,
    ApplyFailed,
    NeedsRecovery,
    Importing,
    Deleted,
}

impl WorkspaceStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Idle => "idle",
            Self::Changing => "changing",
            Self::Locked => "locked",
            Self::ApplyFailed => "partly applied",
            Self::NeedsRecovery => "needs recovery",
            Self::Importing => "importing",
            Self::Deleted => "deleted",
        }
    }
}

/// What became of a planned change, in an apply that did not succeed. The worst comes first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ChangeOutcome {
    /// The engine created the resource, but the state lacks it.
    NotInState,
    Tainted,
    Unfinished,
    HalfReplaced,
    /// The apply was lost, and its log does not name the resource.
    Unknown,
    NotBegun,
    Done,
}

impl ChangeOutcome {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NotInState => "not in the state",
            Self::Tainted => "tainted",
            Self::Unfinished => "unfinished",
            Self::HalfReplaced => "half replaced",
            Self::Unknown => "maybe begun",
            Self::NotBegun => "not begun",
            Self::Done => "done",
        }
    }
}

pub struct ResourceOutcome {
    pub address: String,
    pub action: ChangeAction,
    pub outcome: ChangeOutcome,
    pub id: Option<String>,
}

impl JobView {
    /// Such as `+2 ~0 -1, 3 moved`. An apply that stopped early has what it did, and not its plan.
    pub fn counts(&self) -> Option<String> {
        let (plan, planned) = (self.plan.as_ref()?, self.changes.in_short());
        if self.has_stopped_early() {
            return Some(match self.applied {
                Some(applied) => format!("{} of {planned}", applied.in_short()),
                None => format!("an unknown part of {planned}"),
            });
        }
        let mut parts = Vec::from_iter((self.changes != Changes::default()).then_some(planned));
        for (count, verb) in
            [(plan.imports, "imported"), (plan.moves, "moved"), (plan.forgets, "forgotten")]
        {
            parts.extend((count > 0).then(|| format!("{count} {verb}")));
        }
        Some(match (parts.is_empty(), plan.has_changes, plan.changed_outputs.is_empty()) {
            (false, ..) => parts.join(", "),
            (true, false, _) => "none".into(),
            (true, true, false) => "outputs only".into(),
            (true, true, true) => "state only".into(),
        })
    }

    pub fn has_stopped_early(&self) -> bool {
        self.operation.applies_a_plan()
            && self.status.is_final()
            && self.status != JobStatus::Succeeded
    }

    /// What a reviewer must know, and the diff does not show.
    pub fn cautions(&self) -> Vec<String> {
        let named = |names: &[String]| list_first_few(names.iter().map(|it| format!("`{it}`")));
        let failed = self.plan.as_ref().and_then(|plan| named(&plan.failed_checks));
        let cautions = [
            failed.map(|it| format!("A check fails: {it}. The plan's log says why.")),
            named(&self.targets)
                .map(|it| format!("The plan covers only {it}, and may leave out other changes.")),
            named(&self.excludes).map(|it| format!("The plan leaves out {it}.")),
            self.skip_refresh.then(|| "The plan was made without a refresh.".into()),
        ];
        let changed =
            self.changed_variables.iter().map(|it| format!("{it} was set after this plan began."));
        cautions.into_iter().flatten().chain(changed).collect()
    }
}
