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
    /// Keep a value that is no secret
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
    /// Keep a secret, from standard input. Nothing gives it back, and logs mask it
    Set {
        #[command(flatten)]
        variable: VariableArgs,
        /// Read it from this file
        #[arg(long, value_name = "FILE")]
        file: Option<PathBuf>,
        /// For an ssh key, its host's keys, as `ssh-keyscan` prints them
        #[arg(long, value_name = "FILE", required_if_eq("kind", "ssh-key"))]
        known_hosts: Option<PathBuf>,
        /// Whom a key or a git token logs in as [default: git, or x-access-token]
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
        /// Only those that this workspace gets, weakest first
        #[arg(long, value_name = "NAME")]
        workspace: Option<WorkspaceName>,
    },
    /// Remove one
    Unset(VariableArgs),
}

#[derive(Args)]
pub(crate) struct VariableArgs {
    /// The variable's name; for a key or a token, HOST[:PORT][/PATH]
    name: String,
    /// What it is used as
    #[arg(long, default_value = "terraform")]
    #[arg(value_parser = one_of(VariableKind::ALL, VariableKind::as_str))]
    kind: VariableKind,
    /// For plan jobs alone, or for changes alone
    #[arg(long, value_parser = one_of([OnlyFor::Plan, OnlyFor::Apply], OnlyFor::as_str))]
    only: Option<OnlyFor>,
    /// The set that it is in [default: default, which the whole team gets]
    #[arg(long, value_name = "NAME")]
    set: Option<SetName>,
    /// The one workspace that it is for
    #[arg(long, value_name = "NAME", conflicts_with = "set")]
    workspace: Option<WorkspaceName>,
}

impl VariableArgs {
    pub(crate) fn split(self) -> (Owner, VariableId) {
        let Self { name, kind, only, set, workspace } = self;
        let owner = workspace.map_or_else(|| Owner::Set(set.unwrap_or_default()), Owner::Workspace);
        (owner, VariableId { kind, name, only })
    }
}

#[derive(Subcommand)]
pub(crate) enum SetCommand {
    /// Make a set, or change which workspaces get it
    Save {
        name: SetName,
        /// Those whose names match, such as 'prod-*' or '*'
        #[arg(long, value_name = "GLOB", required_unless_present_any = ["repository", "paths"])]
        workspaces: Vec<WorkspaceGlob>,
        /// Only those that are bound to a directory that matches, such as 'envs/prod/**'
        #[arg(long, value_name = "GLOB")]
        paths: Vec<PathPattern>,
        /// Only those that are bound to this repository [default: as it was]
        #[arg(long, value_name = "NAME")]
        repository: Option<RepositoryName>,
        /// No longer only those of one repository, or of some directories
        #[arg(long, conflicts_with = "repository")]
        any_repository: bool,
    },
    /// List sets
    List,
    /// Delete a set, with its variables and secrets
    Delete { name: SetName },
}
