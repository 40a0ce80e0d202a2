//! The `--config` flag, and the arguments of `tfleet audit`.

use std::path::PathBuf;

use clap::Args;
use tfleet_types::{AuditAction, TeamName, WorkspaceName};

use super::{CountArgs, one_of};

#[derive(Args)]
pub(crate) struct ConfigArgs {
    /// The server's config [default: tfleet.toml here, else in TFLEET_HOME]
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct AuditArgs {
    /// The team whose audit log to list [default: your own]
    #[arg(long, value_name = "NAME")]
    pub(crate) team: Option<TeamName>,
    /// Only actions in this workspace
    #[arg(long, value_name = "NAME")]
    pub(crate) workspace: Option<WorkspaceName>,
    /// Only actions by this user
    #[arg(long, value_name = "NAME")]
    pub(crate) actor: Option<String>,
    /// Only this kind of action
    #[arg(long = "deed", value_name = "DEED")]
    #[arg(value_parser = one_of(AuditAction::ALL, AuditAction::as_str))]
    pub(crate) action: Option<AuditAction>,
    #[command(flatten)]
    pub(crate) count: CountArgs,
}
