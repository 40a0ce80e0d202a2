//! The commands about teams, tokens, freezes and pools.

use std::time::Duration;

use clap::{Args, Subcommand};
use tfleet_api_types::FreezeScope;
use tfleet_client::Client;
use tfleet_types::{
    PoolName, Problem, Role, TeamName, TokenId, UserName, WorkspaceGlob, parse_duration,
};

use super::one_of;

#[derive(Subcommand)]
pub(crate) enum TeamCommand {
    /// Make a team, whose jobs and workspaces no other can see
    Create { name: TeamName },
    /// List teams
    List,
    /// Revoke all of a team's tokens and runner keys. Its workspaces and states stay
    Revoke { name: TeamName },
}

#[derive(Args)]
pub(crate) struct InTeam<C: Subcommand> {
    #[command(subcommand)]
    command: C,
    /// [default: your own]
    #[arg(long, global = true, value_name = "NAME")]
    team: Option<TeamName>,
}

impl<C: Subcommand> InTeam<C> {
    /// The command, and the team that it is for.
    pub(crate) async fn resolve(self, client: &Client) -> Result<(C, TeamName), Problem> {
        match self.team {
            Some(team) => Ok((self.command, team)),
            None => Ok((self.command, client.caller().await?.team)),
        }
    }
}

#[derive(Subcommand)]
pub(crate) enum MemberCommand {
    /// List a team's members
    List,
    /// Add a member or change their role. Their tokens with a higher one are revoked
    Set {
        user: UserName,
        #[arg(long, value_parser = one_of(Role::ALL, Role::as_str))]
        role: Role,
    },
    /// Remove a user: revoke their tokens and sessions, and refuse their single sign-on
    Remove { user: UserName },
    /// Let another single sign-on account take a user's name, with its roles and workspaces
    Unlink { user: UserName },
    /// Take the list of members back from whatever declares it, such as a cluster
    Release,
}

#[derive(Subcommand)]
pub(crate) enum TokenCommand {
    /// Make a token, and print it this once
    Create {
        /// Whom its jobs are put down to
        user: UserName,
        #[arg(long, value_parser = one_of(Role::ALL, Role::as_str))]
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

#[derive(Subcommand)]
pub(crate) enum PoolCommand {
    /// List pools
    List,
    /// Start no more jobs there. Running ones go on, and warm runners stay
    Pause { name: PoolName },
    /// Start no more jobs there, and end each runner once it is idle
    Drain { name: PoolName },
    /// Start jobs there again
    Resume { name: PoolName },
}
