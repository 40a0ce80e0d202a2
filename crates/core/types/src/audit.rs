//! Who did what.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{JobId, TeamName, Timestamp, WorkspaceName};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum AuditAction {
    Ran,
    /// Queued the apply of a saved plan.
    Approved,
    Canceled,
    /// Was given a state, or something else that holds its secrets.
    ReadState,
    ChangedState,
    SignedIn,
    /// Tokens, keys, members and teams.
    ChangedAccess,
    ChangedSettings,
}

impl AuditAction {
    pub const ALL: [Self; 8] = [
        Self::Ran,
        Self::Approved,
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
            Self::Canceled => "canceled",
            Self::ReadState => "read_state",
            Self::ChangedState => "changed_state",
            Self::SignedIn => "signed_in",
            Self::ChangedAccess => "changed_access",
            Self::ChangedSettings => "changed_settings",
        }
    }
}

/// It holds no secret, and no value of a variable.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AuditEntry {
    /// Sorts by time.
    pub id: String,
    pub at: Timestamp,
    /// Whose log it is in.
    pub team: TeamName,
    pub actor: String,
    /// Another than `team` where an admin of the fleet has acted.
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
