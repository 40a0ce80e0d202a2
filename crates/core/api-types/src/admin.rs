//! Request and response bodies of the admin API.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tfleet_types::{
    GroupName, PoolMode, PoolName, ProviderName, Role, Secret, TeamName, Timestamp, Token, TokenId,
    UserName, WorkspaceGlob, WorkspaceName,
};
use utoipa::ToSchema;

use crate::{Manager, StateDownload};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TeamView {
    pub name: TeamName,
}

/// Each member's highest role.
pub type Members = BTreeMap<UserName, Role>;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct MembersView {
    pub team: TeamName,
    /// Rises with each change.
    pub version: u64,
    pub manager: Option<Manager>,
    pub members: Members,
    /// The users whom single sign-on refuses until they are members again.
    #[serde(default)]
    pub removed: Vec<UserName>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MembersRequest {
    /// The complete new list of members.
    pub members: Members,
    /// A user to remove, even a non-member who has only tokens or single sign-on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remove: Option<UserName>,
    /// A change is refused unless this is the current version.
    pub if_version: Option<u64>,
    /// If set, only this manager may change the members afterwards.
    pub manager: Option<Manager>,
    /// Clear the manager, so that other callers may change the members again.
    #[serde(default)]
    pub release: bool,
}

/// A manager's request for one member, whom the team's list then leaves alone.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct MemberDeclaration {
    pub user: UserName,
    /// Null removes the member.
    pub role: Option<Role>,
    pub manager: Manager,
    /// Let other callers change the member again.
    #[serde(default)]
    pub release: bool,
}

/// Users of one team, whom a template's `access` can name together.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Group {
    pub name: GroupName,
    /// Saving a group with no members deletes it.
    pub members: BTreeSet<UserName>,
    /// If set, no other manager may change the group.
    pub manager: Option<Manager>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    /// The user to whom the token's jobs and changes are attributed.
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
    /// It belongs to a browser, or to a link that signs one in.
    #[serde(default)]
    pub is_session: bool,
    /// Null only for the first admin token, which never expires.
    pub expires_at: Option<Timestamp>,
}

impl From<Token> for TokenView {
    fn from(Token { id, principal, expires_at, kind, .. }: Token) -> Self {
        Self {
            id,
            team: principal.team,
            user: principal.name,
            role: principal.role,
            is_session: kind != tfleet_types::TokenKind::Api,
            expires_at,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct IssuedToken {
    /// Shown only once; the server keeps only its hash.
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
    /// Defaults to the caller's team.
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
    /// The user's own backend, if the state is there instead.
    pub backend: Option<String>,
    pub state: Option<StateDownload>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PoolView {
    pub name: PoolName,
    pub provider: ProviderName,
    pub tags: BTreeMap<String, String>,
    pub mode: PoolMode,
    /// The pool runs only the roots that the config binds to it.
    #[serde(default)]
    pub reserved: bool,
    pub max: u32,
    /// The minimum number of idle runners that applies now.
    pub warm: u32,
    pub runners: usize,
    /// Why the pool's launches keep failing, if they do.
    pub launch_error: Option<String>,
    /// A problem that will stop launches unless someone acts, such as an image about to expire.
    pub warning: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PoolModeRequest {
    pub mode: PoolMode,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct UnlinkRequest {
    pub user: UserName,
}
