//! The commands about approvals, policies, workload identity and keys.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use tfleet_api_types::PolicyScope;
use tfleet_types::{
    Enforcement, JobId, KeyKind, PathPattern, PolicyName, RepositoryName, WorkspaceGlob,
    WorkspaceName, parse_duration,
};

use super::one_of;

#[derive(Args)]
pub(crate) struct BreakGlassArgs {
    pub(crate) workspace: WorkspaceName,
    /// Why, for the audit log and the notification
    #[arg(long, required_unless_present = "end")]
    pub(crate) reason: Option<String>,
    /// For how long, up to 24h [default: 1h]
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration)]
    pub(crate) duration: Option<Duration>,
    /// Make the rules hold again now
    #[arg(long, conflicts_with = "duration")]
    pub(crate) end: bool,
}

#[derive(Subcommand)]
pub(crate) enum PolicyCommand {
    /// Create or replace a set of policies for your team, from a directory
    Push {
        name: PolicyName,
        dir: PathBuf,
        /// What follows when a `deny` rule fails [default: as before, or hard-mandatory]
        #[arg(long, value_name = "LEVEL", value_parser = one_of(Enforcement::ALL, Enforcement::as_str))]
        enforcement: Option<Enforcement>,
        #[command(flatten, next_help_heading = "Scope [default: as before, or all workspaces]")]
        scope: PolicyScopeArgs,
    },
    /// List your team's policy sets
    List,
    /// Remove a set that was pushed
    Remove { name: PolicyName },
    /// Run the `test_` rules below a directory, with its JSON and YAML files as data
    Test { dir: PathBuf },
    /// Try a directory of policies on plans, and enforce nothing. Exits with 1 if a plan would be stopped
    Check(PolicyCheckArgs),
    /// Let a plan be applied although it fails a soft-mandatory policy
    Override {
        job: JobId,
        /// Why, for the audit log
        #[arg(long)]
        reason: String,
    },
}

#[derive(Args)]
pub(crate) struct PolicyScopeArgs {
    /// Only workspaces whose names match
    #[arg(long, value_name = "GLOB")]
    workspaces: Vec<WorkspaceGlob>,
    /// Only workspaces of this repository
    #[arg(long, value_name = "NAME")]
    repository: Vec<RepositoryName>,
    /// Only roots whose directories match
    #[arg(long, value_name = "GLOB")]
    paths: Vec<PathPattern>,
    /// Only workspaces with this tag
    #[arg(long, value_name = "KEY[=VALUE]")]
    tag: Vec<String>,
}

impl PolicyScopeArgs {
    pub(crate) fn given(self) -> Option<PolicyScope> {
        let tags = self
            .tag
            .iter()
            .map(|it| it.split_once('=').unwrap_or((it, "")))
            .map(|(key, value)| (key.into(), value.into()));
        let scope = PolicyScope {
            tags: tags.collect(),
            workspaces: self.workspaces,
            repositories: self.repository,
            paths: self.paths,
        };
        (scope != PolicyScope::default()).then_some(scope)
    }
}

#[derive(Args)]
#[command(group = clap::ArgGroup::new("plans").required(true).args(["plan", "file", "recent"]))]
pub(crate) struct PolicyCheckArgs {
    pub(crate) dir: PathBuf,
    /// The plan that this job made
    #[arg(long, value_name = "JOB")]
    pub(crate) plan: Option<JobId>,
    /// The output of `terraform show -json`
    #[arg(long, value_name = "FILE")]
    pub(crate) file: Option<PathBuf>,
    /// The plans of your team's latest jobs
    #[arg(long, value_name = "JOBS", num_args = 0..=1, default_missing_value = "100")]
    pub(crate) recent: Option<usize>,
}

#[derive(Subcommand)]
pub(crate) enum IdentityCommand {
    /// Show the issuer, and the subjects of a workspace's tokens
    Subjects { workspace: WorkspaceName },
    /// Write the issuer's discovery files into a directory, for a server that clouds cannot reach
    Export { dir: PathBuf },
}

#[derive(Subcommand)]
pub(crate) enum KeyRingCommand {
    /// List the versions of each key
    List,
    /// Add a new version of a key. The old one is deleted once nothing needs it
    Rotate {
        #[arg(value_parser = one_of(KeyKind::ALL, KeyKind::as_str))]
        key: KeyKind,
        /// When the new version takes over [default: 24h for identity, else 10s]
        #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
        after: Option<Duration>,
    },
    /// Delete a key's old versions now, as after a leak. Tokens that they signed stop working
    Retire {
        #[arg(value_parser = one_of(KeyKind::ALL, KeyKind::as_str))]
        key: KeyKind,
    },
}
