//! The commands about teams, tokens, freezes and pools.

use std::time::Duration;

use clap::{Args, Subcommand};
use tfleet_api_types::FreezeScope;
use tfleet_client::Client;
use tfleet_types::{
    GroupName, PoolName, Problem, Role, TeamName, TokenId, UserName, WorkspaceGlob, parse_duration,
};

use super::one_of;

#[derive(Subcommand)]
pub(crate) enum TeamCommand {
    /// Create a team. Other teams cannot see its jobs and workspaces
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
    /// The team [default: your own]
    #[arg(long, global = true, value_name = "NAME")]
    team: Option<TeamName>,
}

impl<C: Subcommand> InTeam<C> {
    /// Returns the subcommand and its team: `--team`, or else the caller's team.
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
    /// Add a member or change their role. Revokes their tokens that have a higher role
    Set {
        user: UserName,
        #[arg(long, value_parser = one_of(Role::ALL, Role::as_str))]
        role: Role,
    },
    /// Remove a user: revoke their tokens and sessions, and refuse their single sign-on
    Remove { user: UserName },
    /// Let a different single sign-on account take over a user's name, roles and workspaces
    Unlink { user: UserName },
    /// Stop a manager, such as a Kubernetes resource, from controlling the list of members
    Release,
}

#[derive(Subcommand)]
pub(crate) enum GroupCommand {
    /// List a team's groups
    List,
    /// Make a group, or replace its members
    Set {
        name: GroupName,
        #[arg(required = true)]
        users: Vec<UserName>,
    },
    /// Delete a group
    Delete { name: GroupName },
}

#[derive(Subcommand)]
pub(crate) enum TokenCommand {
    /// Create a token and print it. It is shown only once
    Create {
        /// The user that the token acts as
        user: UserName,
        #[arg(long, value_parser = one_of(Role::ALL, Role::as_str))]
        role: Role,
        /// How long the token is valid [default: 90d]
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
    /// A glob of workspace names, such as 'prod-*' [default: all]
    glob: Option<WorkspaceGlob>,
    /// The team [default: your own]
    #[arg(long, value_name = "NAME")]
    team: Option<TeamName>,
    /// Match the workspaces of every team, not only yours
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
    /// The reason, shown to anyone whose apply is refused
    #[arg(long, required_unless_present = "list")]
    pub(crate) reason: Option<String>,
    /// Only list the active freezes
    #[arg(long, conflicts_with_all = ["reason", "glob", "team", "all_teams"])]
    pub(crate) list: bool,
}

#[derive(Subcommand)]
pub(crate) enum PoolCommand {
    /// List pools
    List,
    /// Start no new jobs on a pool. Running jobs continue, and warm runners stay
    Pause { name: PoolName },
    /// Start no new jobs on a pool, and stop each runner once it is idle
    Drain { name: PoolName },
    /// Start jobs again on a paused or drained pool
    Resume { name: PoolName },
}
