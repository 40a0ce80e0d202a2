//! What admins and the control plane say to each other.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::StateDownload;
use crate::{Role, Secret, TeamName, Timestamp, TokenId, UserName, WorkspaceGlob, WorkspaceName};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TeamView {
    pub name: TeamName,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    /// Whom its jobs and changes are put down to.
    pub user: UserName,
    pub role: Role,
    /// 90 days when absent.
    pub expires_in_ms: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TokenView {
    pub id: TokenId,
    pub team: TeamName,
    pub user: String,
    pub role: Role,
    /// Null for the first admin token alone.
    pub expires_at: Option<Timestamp>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct IssuedToken {
    /// Shown this once; only its hash is kept.
    pub token: Secret,
    #[serde(flatten)]
    pub about: TokenView,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Revoked {
    /// False when there was no such token.
    pub revoked: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct FreezeScope {
    pub glob: WorkspaceGlob,
    /// In place of the caller's.
    pub team: Option<TeamName>,
    pub all_teams: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct FreezeRequest {
    #[serde(default)]
    pub scope: FreezeScope,
    pub reason: String,
}

/// A workspace, and its current managed state if it has one.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Exported {
    pub workspace: WorkspaceName,
    /// The user's own backend, which has its state instead.
    pub backend: Option<String>,
    pub state: Option<StateDownload>,
}
