//! The commands about variables, secrets and their sets.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use tfleet_types::{
    OnlyFor, Owner, PathPattern, RepositoryName, SetName, VariableId, VariableKind, WorkspaceGlob,
    WorkspaceName,
};

use super::one_of;

#[derive(Subcommand)]
pub(crate) enum VarCommand {
    /// Store a value that is not secret
    Set {
        #[command(flatten)]
        variable: VariableArgs,
        #[arg(allow_negative_numbers = true)]
        value: String,
    },
    #[command(flatten)]
    Common(CommonCommand),
}

#[derive(Subcommand)]
pub(crate) enum SecretCommand {
    /// Store a secret from standard input. It cannot be read back, and logs mask it
    Set {
        #[command(flatten)]
        variable: VariableArgs,
        /// Read the secret from this file
        #[arg(long, value_name = "FILE")]
        file: Option<PathBuf>,
        /// For an SSH key: the host's public keys, as `ssh-keyscan` prints them
        #[arg(long, value_name = "FILE", required_if_eq("kind", "ssh-key"))]
        known_hosts: Option<PathBuf>,
        /// The user name for an SSH key or a git token [default: git, or x-access-token]
        #[arg(long)]
        user: Option<String>,
    },
    #[command(flatten)]
    Common(CommonCommand),
}

#[derive(Subcommand)]
pub(crate) enum CommonCommand {
    /// List variables, and the names of secrets
    List {
        /// Only variables that this workspace gets, lowest precedence first
        #[arg(long, value_name = "NAME")]
        workspace: Option<WorkspaceName>,
    },
    /// Remove a variable or secret
    Unset(VariableArgs),
}

#[derive(Args)]
pub(crate) struct VariableArgs {
    /// The variable's name; for a key or a token, HOST[:PORT][/PATH]
    name: String,
    /// How jobs use the value
    #[arg(long, default_value = "terraform")]
    #[arg(value_parser = one_of(VariableKind::ALL, VariableKind::as_str))]
    kind: VariableKind,
    /// Give the value only to plan jobs, or only to jobs that make changes
    #[arg(long, value_parser = one_of([OnlyFor::Plan, OnlyFor::Apply], OnlyFor::as_str))]
    only: Option<OnlyFor>,
    /// The variable set [default: default, which the whole team gets]
    #[arg(long, value_name = "NAME")]
    set: Option<SetName>,
    /// The value is an HCL expression, whatever the variable's type
    #[arg(long)]
    pub(crate) hcl: bool,
    /// Use the variable in this workspace only
    #[arg(long, value_name = "NAME", conflicts_with = "set")]
    workspace: Option<WorkspaceName>,
}

impl VariableArgs {
    pub(crate) fn split(self) -> (Owner, VariableId) {
        let Self { name, kind, only, set, workspace, .. } = self;
        let owner = workspace.map_or_else(|| Owner::Set(set.unwrap_or_default()), Owner::Workspace);
        (owner, VariableId { kind, name, only })
    }
}

#[derive(Subcommand)]
pub(crate) enum SetCommand {
    /// Create a set, or change which workspaces get it
    Save {
        name: SetName,
        /// Workspaces whose names match, such as 'prod-*' or '*'
        #[arg(long, value_name = "GLOB", required_unless_present_any = ["repository", "paths"])]
        workspaces: Vec<WorkspaceGlob>,
        /// Only workspaces bound to a matching directory, such as 'envs/prod/**'
        #[arg(long, value_name = "GLOB")]
        paths: Vec<PathPattern>,
        /// Only workspaces bound to this repository [default: unchanged]
        #[arg(long, value_name = "NAME")]
        repository: Option<RepositoryName>,
        /// Remove the set's restriction to a repository and paths
        #[arg(long, conflicts_with = "repository")]
        any_repository: bool,
    },
    /// List sets
    List,
    /// Delete a set, with its variables and secrets
    Delete { name: SetName },
}
