//! The commands about teams, tokens and freezes.

use std::time::Duration;

use clap::{Args, Subcommand};
use tfleet_model::wire::FreezeScope;
use tfleet_model::{Role, TeamName, TokenId, UserName, WorkspaceGlob, parse_duration};

#[derive(Subcommand)]
pub(crate) enum TeamCommand {
    /// Make a team, whose jobs and workspaces no other can see
    Create { name: TeamName },
    /// List teams
    List,
    /// Revoke all of a team's tokens. Its workspaces and states stay
    Revoke { name: TeamName },
}

#[derive(Args)]
pub(crate) struct TokenArgs {
    #[command(subcommand)]
    pub(crate) command: TokenCommand,
    /// [default: your own]
    #[arg(long, global = true, value_name = "NAME")]
    pub(crate) team: Option<TeamName>,
}

#[derive(Subcommand)]
pub(crate) enum TokenCommand {
    /// Make a token, and print it this once
    Create {
        /// Whom its jobs are put down to
        user: UserName,
        #[arg(long, value_name = "viewer|planner|applier|admin")]
        role: Role,
        /// How long it is good for [default: 90d]
        #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
        expires: Option<Duration>,
    },
    /// List tokens
    List,
    /// Revoke a token
    Revoke { id: TokenId },
}

#[derive(Args)]
pub(crate) struct ScopeArgs {
    /// The workspaces' names, such as 'prod-*' [default: all]
    glob: Option<WorkspaceGlob>,
    /// [default: your own]
    #[arg(long, value_name = "NAME")]
    team: Option<TeamName>,
    /// In every team, and not only yours
    #[arg(long, conflicts_with = "team")]
    all_teams: bool,
}

impl From<ScopeArgs> for FreezeScope {
    fn from(ScopeArgs { glob, team, all_teams }: ScopeArgs) -> Self {
        Self { glob: glob.unwrap_or_default(), team, all_teams }
    }
}

#[derive(Args)]
pub(crate) struct FreezeArgs {
    #[command(flatten)]
    pub(crate) scope: ScopeArgs,
    /// What to tell those whom it stops
    #[arg(long, required_unless_present = "list")]
    pub(crate) reason: Option<String>,
    /// Only list the freezes that hold
    #[arg(long, conflicts_with_all = ["reason", "glob", "team", "all_teams"])]
    pub(crate) list: bool,
}
