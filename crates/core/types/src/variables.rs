//! The variables and secrets that a team keeps for its jobs.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Operation, PathPattern, Problem, RepositoryName, Secret, SetName, WorkspaceGlob, WorkspaceName,
    limits,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum VariableKind {
    /// A value for one of the root's variables, as `TF_VAR_` gives it.
    Terraform,
    /// A variable in the engine's environment.
    Env,
    /// A deploy key. Deploy keys, git tokens and registry tokens are named `HOST[:PORT][/PATH]`.
    SshKey,
    GitToken,
    RegistryToken,
}

impl VariableKind {
    pub const ALL: [Self; 5] =
        [Self::Terraform, Self::Env, Self::SshKey, Self::GitToken, Self::RegistryToken];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Terraform => "terraform",
            Self::Env => "env",
            Self::SshKey => "ssh-key",
            Self::GitToken => "git-token",
            Self::RegistryToken => "registry-token",
        }
    }

    pub fn is_for_git(self) -> bool {
        matches!(self, Self::SshKey | Self::GitToken)
    }
}

/// Restricts a variable to one kind of job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnlyFor {
    Plan,
    /// Every job that may change the state, including its plan stage, which locks the backend too.
    Apply,
}

impl OnlyFor {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Plan => "plan",
            Self::Apply => "apply",
        }
    }
}

/// Identifies a variable within its set.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct VariableId {
    pub kind: VariableKind,
    pub name: String,
    pub only: Option<OnlyFor>,
}

impl VariableId {
    pub fn is_for(&self, operation: Operation) -> bool {
        (operation != Operation::Discover || self.kind.is_for_git())
            && self.only.is_none_or(|only| (only == OnlyFor::Apply) == operation.is_change())
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Variable {
    pub id: VariableId,
    pub value: Secret,
    /// The value is masked in logs, and the API never shows it to users.
    pub secret: bool,
    /// The value of this Terraform variable is an HCL expression, whatever the variable's type.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hcl: bool,
    /// The user name to log in with, for a deploy key or a git token.
    pub user: Option<String>,
    /// For a deploy key, the host's public keys in OpenSSH's `known_hosts` format.
    pub known_hosts: Option<String>,
}

/// The host, port and path for which a key or a token is used.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Address<'a> {
    pub host: &'a str,
    pub port: Option<u16>,
    /// The path prefix of the repositories that the credential is for.
    pub path: &'a str,
}

fn is_made_of(text: &str, marks: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphanumeric() || marks.contains(c))
}

impl<'a> Address<'a> {
    pub fn parse(name: &'a str) -> Option<Self> {
        let (authority, path) = name.split_once('/').unwrap_or((name, ""));
        let (host, port) = match authority.split_once(':') {
            Some((host, port)) => (host, Some(port.parse().ok()?)),
            None => (authority, None),
        };
        let is_plain = host.starts_with(|c: char| c.is_ascii_alphanumeric())
            && is_made_of(host, ".-")
            && is_made_of(path, "._-~/");
        is_plain.then_some(Self { host, port, path })
    }

    /// `HOST[:PORT]`.
    pub fn authority(&self) -> String {
        self.port.map_or_else(|| self.host.to_owned(), |port| format!("{}:{port}", self.host))
    }
}

impl Variable {
    pub fn new(id: VariableId, value: Secret, secret: bool) -> Self {
        Self { id, value, secret, hcl: false, user: None, known_hosts: None }
    }

    /// Refuses a variable that could not be given to a job. The error never contains the value.
    pub fn check(&self) -> Result<(), Problem> {
        let VariableId { kind, name, .. } = &self.id;
        let size = |text: &str| text.len() as u64;
        limits::check("a variable's name", size(name), limits::VARIABLE_NAME_BYTES)?;
        limits::check("a variable's value", size(self.value.expose()), limits::VARIABLE_BYTES)?;
        // A wrong name may be `NAME=VALUE`, so quote nothing after the `=`.
        let name = name.split_inclusive('=').next().unwrap_or_default();
        let refuse = |fault| format!("{name:?} cannot be kept as {}: {fault}", kind.as_str());
        let fault = self.fault_of_name().or_else(|| self.fault_of_value());
        fault.map_or(Ok(()), |fault| Err(Problem::invalid(refuse(fault))))
    }

    fn fault_of_name(&self) -> Option<&'static str> {
        let name = self.id.name.as_str();
        let is_word = |mark| {
            name.starts_with(|c: char| c.is_alphabetic() || c == '_')
                && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == mark)
        };
        Some(match (self.id.kind, Address::parse(name)) {
            (VariableKind::Terraform, _) if !is_word('-') => "that cannot name a variable",
            (VariableKind::Env, _) if !is_word('_') => "use letters, digits and `_`",
            (VariableKind::Terraform | VariableKind::Env, _) if name.starts_with("TF_VAR_") => {
                "set it without `TF_VAR_`, as the kind `terraform`"
            }
            (VariableKind::Env, _)
                if name.starts_with("TFLEET_") || matches!(name, "PATH" | "HOME") =>
            {
                "the runner sets that variable itself"
            }
            (VariableKind::Terraform | VariableKind::Env, _) => return None,
            (_, None) => "name it HOST[:PORT][/PATH], as in `git.example.com/acme/`",
            (VariableKind::RegistryToken, Some(at)) if !at.path.is_empty() => "name only the host",
            _ => return None,
        })
    }

    fn fault_of_value(&self) -> Option<&'static str> {
        use VariableKind::{GitToken, RegistryToken, SshKey};
        let (kind, value) = (self.id.kind, self.value.expose());
        let is_a_user = |user: &str| {
            (1..=100).contains(&user.len()) && !user.starts_with('-') && is_made_of(user, "._+-")
        };
        let has_hosts = self.known_hosts.as_ref().is_some_and(|hosts| !hosts.trim().is_empty());
        Some(match kind {
            _ if value.contains('\0') => "the value holds a NUL",
            _ if self.secret && value.is_empty() => "the secret is empty",
            _ if self.hcl && kind != VariableKind::Terraform => {
                "only a Terraform variable can be HCL"
            }
            _ if self.user.is_some() && !kind.is_for_git() => {
                "only an ssh key or a git token takes a user"
            }
            _ if !self.user.as_deref().is_none_or(is_a_user) => {
                "a user is 1 to 100 letters, digits or any of `._+-`"
            }
            SshKey | GitToken | RegistryToken if !self.secret => "it must be a secret",
            SshKey if !value.contains("PRIVATE KEY-----") => "that is not a private key",
            SshKey if !has_hosts => "it needs the host's known keys, which `ssh-keyscan` prints",
            SshKey => return None,
            _ if self.known_hosts.is_some() => "only an ssh key has known hosts",
            GitToken | RegistryToken if !value.bytes().all(|byte| byte.is_ascii_graphic()) => {
                "a token is one word of ASCII"
            }
            _ => return None,
        })
    }
}

/// The variable set or workspace that a variable belongs to.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Owner {
    Set(SetName),
    /// A single workspace, which need not exist yet.
    Workspace(WorkspaceName),
}

impl std::fmt::Display for Owner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Set(name) => write!(f, "set {name}"),
            Self::Workspace(name) => write!(f, "workspace {name}"),
        }
    }
}

/// Selects the workspaces that get a variable set.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct VariableScope {
    /// Empty selects all of the team's workspaces.
    pub workspaces: Vec<WorkspaceGlob>,
    /// Only workspaces bound to this repository. A planner can choose a name, but not a binding.
    pub repository: Option<RepositoryName>,
    /// Only workspaces bound to one of these directories. Empty allows any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<PathPattern>,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_that_could_escape_its_place_is_refused_without_being_quoted() {
        let key = "-----BEGIN OPENSSH PRIVATE KEY-----";
        for (kind, name, value, user, cause) in [
            ("env", "A=hunter2", "v", None, "letters, digits"),
            ("env", "TFLEET_MACHINE", "v", None, "the runner sets"),
            ("env", "A", "hunter2\0", None, "NUL"),
            ("env", "A", "", None, "empty"),
            ("terraform", "TF_VAR_a", "v", None, "without `TF_VAR_`"),
            ("terraform", "a b", "v", None, "cannot name"),
            ("git_token", "https://example.com", "v", None, "HOST[:PORT]"),
            ("git_token", "example.com\nProxyCommand x", "v", None, "HOST[:PORT]"),
            ("git_token", "example.com", "hunter2\nhost=other", None, "one word"),
            ("git_token", "example.com", "v", Some("-oProxyCommand"), "a user is"),
            ("registry_token", "example.com/a", "v", None, "only the host"),
            ("ssh_key", "example.com", "ssh-ed25519 hunter2", None, "not a private key"),
            ("ssh_key", "example.com", key, None, "ssh-keyscan"),
        ] {
            let id = json!({"kind": kind, "name": name});
            let variable = json!({"id": id, "value": value, "secret": true, "user": user});
            let refusal =
                serde_json::from_value::<Variable>(variable).unwrap().check().unwrap_err();
            assert!(refusal.message.contains(cause), "{name}: {refusal}");
            assert!(!refusal.message.contains("hunter2"));
        }
    }
}
