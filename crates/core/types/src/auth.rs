//! Roles, principals and tokens.

use crate::GroupName;
use std::collections::BTreeMap;
use std::collections::BTreeSet;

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
    /// The admins who made the token, or the token that it was made with. Each has seen a secret that
    /// leads to it.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub issued_by: BTreeSet<String>,
    /// The single sign-on groups of the user that a rule names.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub groups: BTreeSet<GroupName>,
}

/// Stands for the first admin token in `issued_by`. No user can have this name.
const FIRST_ADMIN: &str = "(the first admin token)";

impl Principal {
    pub fn new(team: TeamName, name: impl Into<String>, role: Role) -> Self {
        Self { team, name: name.into(), role, issued_by: BTreeSet::new(), groups: BTreeSet::new() }
    }

    /// The `issued_by` of a token that this principal makes.
    pub fn as_issuer(&self) -> BTreeSet<String> {
        let own = if *self == Self::admin() { FIRST_ADMIN } else { &self.name };
        self.issued_by.iter().cloned().chain([own.to_owned()]).collect()
    }

    /// Everyone who may be using the token. The holder of the first admin token is left out: they
    /// can edit the config too, and without single sign-on someone must make everyone's token.
    pub fn people(&self) -> impl Iterator<Item = &str> {
        [&self.name]
            .into_iter()
            .chain(&self.issued_by)
            .map(String::as_str)
            .filter(|it| *it != FIRST_ADMIN)
    }

    /// Someone who may be acting both as this principal and as `later`.
    pub fn shared_person(&self, later: &Self) -> Option<&str> {
        let made_it = *self == Self::admin() && later.issued_by.contains(FIRST_ADMIN);
        self.people().find(|own| made_it || later.people().any(|it| it.eq_ignore_ascii_case(own)))
    }

    pub fn is_webhook(&self) -> bool {
        self.name.starts_with("webhook:")
    }

    /// Whether this is an account at a forge, as `github:octocat`, that is tied to no member.
    pub fn is_forge_account(&self) -> bool {
        self.name.contains(':') && !self.is_webhook()
    }

    /// The principal of a deployment's first admin token.
    pub fn admin() -> Self {
        Self::new(TeamName::default(), "admin", Role::Admin)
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
