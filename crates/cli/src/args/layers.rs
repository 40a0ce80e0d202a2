//! The commands that span workspaces.

use clap::{ArgGroup, Args};
use tfleet_types::{EngineKind, WorkspaceGlob, WorkspaceName};

use super::tag;

#[derive(Args)]
pub(crate) struct DependenciesArgs {
    /// Only what this workspace reads or is read by, directly or not
    pub(crate) name: Option<WorkspaceName>,
    /// Print a Mermaid flowchart
    #[arg(long, conflicts_with = "json")]
    pub(crate) mermaid: bool,
    /// Make the workspace depend on this one, as NAME or TEAM/NAME; for admins
    #[arg(long, value_name = "WORKSPACE", requires = "name")]
    pub(crate) add: Option<String>,
    /// With --add, depend only on this output
    #[arg(long, value_name = "NAME", requires = "add")]
    pub(crate) output: Vec<String>,
    /// Remove a dependency that --add made
    #[arg(long, value_name = "WORKSPACE", requires = "name", conflicts_with = "add")]
    pub(crate) remove: Option<String>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("what").required(true).args(["text", "module", "provider", "engine"])))]
pub(crate) struct SearchArgs {
    /// Part of a resource's id, ARN, name, type or address
    pub(crate) text: Option<String>,
    /// List the workspaces that use a module whose source has this text
    #[arg(long, value_name = "TEXT")]
    pub(crate) module: Option<String>,
    /// List the workspaces that use a provider whose source has this text
    #[arg(long, value_name = "TEXT")]
    pub(crate) provider: Option<String>,
    /// List the workspaces that use this engine, or this version of any engine
    #[arg(long, value_name = "terraform|tofu|VERSION")]
    pub(crate) engine: Option<String>,
    /// Only versions that start with this, such as 5 or 5.31
    #[arg(long, conflicts_with = "text")]
    pub(crate) version: Option<String>,
}

#[derive(Args)]
#[command(group(ArgGroup::new("what").required(true).multiple(true).args(["engine", "engine_version", "upgrade", "provider"])))]
pub(crate) struct RehearseArgs {
    /// Only the workspaces whose names match, such as 'dev-*' [default: all that have a state]
    #[arg(value_name = "GLOB")]
    pub(crate) workspaces: Vec<WorkspaceGlob>,
    /// Try this engine
    #[arg(long, value_name = "terraform|tofu")]
    pub(crate) engine: Option<EngineKind>,
    /// Try this version or constraint, whatever the roots require
    #[arg(long, value_name = "VERSION")]
    pub(crate) engine_version: Option<String>,
    /// Try the newest providers that each root allows, whatever its lock file says
    #[arg(long)]
    pub(crate) upgrade: bool,
    /// As --upgrade, and with this constraint in place of the root's own, such as 'aws=~> 6.0'
    #[arg(long, value_name = "NAME=CONSTRAINT", value_parser = tag)]
    pub(crate) provider: Vec<(String, String)>,
    /// How many workspaces to plan at once
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = clap::value_parser!(u8).range(1..))]
    pub(crate) at_once: u8,
}
