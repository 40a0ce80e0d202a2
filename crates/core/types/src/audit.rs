//! The audit log's entries: who did what.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{JobId, TeamName, Timestamp, WorkspaceName};

/// The kind of action that an audit entry records.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AuditAction {
    Ran,
    /// Approved a plan: by a vote, by a review, or by applying one that needs no other approval.
    Approved,
    /// Overrode a policy or a repository's requirements, or broke the glass.
    Overrode,
    Canceled,
    /// Read a state, or other data that contains a state's secrets.
    ReadState,
    ChangedState,
    SignedIn,
    /// Changed tokens, keys, members or teams.
    ChangedAccess,
    ChangedSettings,
}

impl AuditAction {
    pub const ALL: [Self; 9] = [
        Self::Ran,
        Self::Approved,
        Self::Overrode,
        Self::Canceled,
        Self::ReadState,
        Self::ChangedState,
        Self::SignedIn,
        Self::ChangedAccess,
        Self::ChangedSettings,
    ];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ran => "ran",
            Self::Approved => "approved",
            Self::Overrode => "overrode",
            Self::Canceled => "canceled",
            Self::ReadState => "read_state",
            Self::ChangedState => "changed_state",
            Self::SignedIn => "signed_in",
            Self::ChangedAccess => "changed_access",
            Self::ChangedSettings => "changed_settings",
        }
    }
}

/// One entry of a team's audit log. It never contains a secret or a variable's value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    /// Ids sort by time.
    pub id: String,
    pub at: Timestamp,
    /// The team whose log contains the entry.
    pub team: TeamName,
    pub actor: String,
    /// Differs from `team` when a fleet admin acted on another team.
    pub actor_team: TeamName,
    #[serde(rename = "deed")]
    pub action: AuditAction,
    pub workspace: Option<WorkspaceName>,
    pub job: Option<JobId>,
    pub detail: String,
}

impl AuditEntry {
    pub fn who(&self) -> String {
        match self.actor_team == self.team {
            true => self.actor.clone(),
            false => format!("{} (of team {})", self.actor, self.actor_team),
        }
    }
}
