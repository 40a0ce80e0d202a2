//! Roles, principals and tokens.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Digest, Problem, ProblemCode, TeamName, Timestamp, TokenId};

pub const ADMIN_TOKEN_HINT: &str = "set TFLEET_TOKEN; the admin token is in the server's \
    $TFLEET_HOME/admin.token, or on AWS in the bucket's `secrets/admin-token`";

/// What a token may do. Each role includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Viewer,
    /// May create workspaces from templates, but may not run their own code.
    Developer,
    Planner,
    Applier,
    Admin,
}

impl std::str::FromStr for Role {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let found = Self::ALL.into_iter().find(|role| role.as_str() == text);
        found.ok_or("the roles are viewer, developer, planner, applier and admin")
    }
}

impl Role {
    pub const ALL: [Self; 5] =
        [Self::Viewer, Self::Developer, Self::Planner, Self::Applier, Self::Admin];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Viewer => "viewer",
            Self::Developer => "developer",
            Self::Planner => "planner",
            Self::Applier => "applier",
            Self::Admin => "admin",
        }
    }
}

/// Who is calling.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Principal {
    pub team: TeamName,
    pub name: String,
    pub role: Role,
}

impl Principal {
    /// The principal of a deployment's first admin token.
    pub fn admin() -> Self {
        Self { team: TeamName::default(), name: "admin".into(), role: Role::Admin }
    }

    pub fn is_fleet_admin(&self) -> bool {
        self.role == Role::Admin && self.team == TeamName::default()
    }

    pub fn require_fleet_admin(&self, action: &str) -> Result<(), Problem> {
        let message = || format!("only an admin of the default team may {action}");
        if self.is_fleet_admin() {
            Ok(())
        } else {
            Err(Problem::new(ProblemCode::Forbidden, message()))
        }
    }

    pub fn require(&self, role: Role, action: &str) -> Result<(), Problem> {
        if self.role >= role {
            return Ok(());
        }
        let message = format!("the {} role may not {action}", self.role.as_str());
        Err(Problem::new(ProblemCode::Forbidden, message)
            .hint(format!("use a token with the {} role", role.as_str())))
    }
}

/// A user's bearer token, of which only the hash is kept.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Token {
    pub id: TokenId,
    pub principal: Principal,
    pub hash: Digest,
    pub expires_at: Option<Timestamp>,
    #[serde(default)]
    pub kind: TokenKind,
    /// The id and hash of the token that created this token, which works only while its parent
    /// does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parent: Option<(TokenId, Digest)>,
    /// For a single sign-on session, the user's role in each team, from their groups.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub teams: Grants,
}

pub type Grants = BTreeMap<TeamName, Role>;

/// A token is accepted only where its own kind is expected.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenKind {
    #[default]
    Api,
    /// A browser's cookie.
    Session,
    /// A sign-in ticket, which can be exchanged once for a session.
    Ticket,
    /// The code that `terraform login` exchanges once for a token.
    AuthorizationCode,
}

impl Token {
    pub fn new(
        id: TokenId,
        principal: Principal,
        hash: Digest,
        expires_at: Option<Timestamp>,
    ) -> Self {
        Self {
            id,
            principal,
            hash,
            expires_at,
            kind: TokenKind::Api,
            parent: None,
            teams: Grants::new(),
        }
    }
}
