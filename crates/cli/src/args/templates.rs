//! The commands about templates, their workspaces and budgets.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Subcommand};
use tfleet_api_types::BudgetScope;
use tfleet_types::{
    EngineKind, Problem, Schedule, TemplateName, UserName, WorkspaceName, millis, parse_duration,
};

use super::{CountArgs, GitArgs, tag};

#[derive(Subcommand)]
pub(crate) enum TemplateCommand {
    /// Add a version. If its import job succeeds, it becomes the active version
    Push(Box<PushArgs>),
    /// List templates, or one template's versions
    List {
        name: Option<TemplateName>,
        #[command(flatten)]
        count: CountArgs,
    },
    /// Show a version's parameters, presets, resources and cost
    Show {
        name: TemplateName,
        /// The version to show [default: the active one, or else the latest]
        #[arg(long, value_name = "N")]
        version: Option<u32>,
    },
    /// Make a version active, so that new workspaces and updates use it
    Promote { name: TemplateName, version: u32 },
    /// Show or replace the list of who may create workspaces from a template. Admins always may
    Access {
        name: TemplateName,
        /// Allow this user
        #[arg(long, value_name = "USER")]
        user: Vec<UserName>,
        /// Allow this group of the team
        #[arg(long, value_name = "NAME")]
        group: Vec<tfleet_types::GroupName>,
        /// Allow every developer, as a new template does
        #[arg(long, conflicts_with_all = ["user", "group", "admins_only"])]
        everyone: bool,
        /// Allow nobody else
        #[arg(long, conflicts_with_all = ["user", "group"])]
        admins_only: bool,
    },
    /// Allow no new workspaces from a template. Existing workspaces keep working
    Archive {
        name: TemplateName,
        /// Archive only this version
        #[arg(long, value_name = "N")]
        version: Option<u32>,
        /// Unarchive the template or version
        #[arg(long)]
        undo: bool,
    },
}

#[derive(Args)]
pub(crate) struct PushArgs {
    pub(crate) name: TemplateName,
    /// The root's directory; with --git, its path in the repository
    #[arg(default_value = ".")]
    pub(crate) dir: PathBuf,
    /// What is new in this version
    #[arg(short, long, default_value = "", hide_default_value = true)]
    pub(crate) message: String,
    /// Set a variable for all the template's workspaces. Overrides any --var-file
    #[arg(long, value_name = "NAME=VALUE")]
    pub(crate) var: Vec<String>,
    /// Set variables from a file
    #[arg(long, value_name = "FILE")]
    pub(crate) var_file: Vec<PathBuf>,
    /// Do not inherit variable values from the active version
    #[arg(long)]
    pub(crate) fresh_variables: bool,
    /// Run the template's jobs on a pool that has this tag
    #[arg(long, value_name = "KEY=VALUE", value_parser = tag)]
    pub(crate) tag: Vec<(String, String)>,
    /// Which engine to run
    #[arg(long, value_name = "terraform|tofu")]
    pub(crate) engine: Option<EngineKind>,
    /// Do not make the new version active
    #[arg(long)]
    pub(crate) no_promote: bool,
    /// Queue the import on the server and return at once
    #[arg(long)]
    pub(crate) detach: bool,
    #[command(flatten, next_help_heading = "Git source")]
    pub(crate) source: GitArgs,
}

#[derive(Subcommand)]
pub(crate) enum BuildCommand {
    /// Create a workspace from a template, and start it
    Create {
        #[command(flatten)]
        build: BuildArgs,
        #[arg(long, value_name = "NAME")]
        template: TemplateName,
        /// The workspace's owner; for admins [default: you]
        #[arg(long, value_name = "USER")]
        owner: Option<UserName>,
        #[command(flatten)]
        setup: SetupArgs,
        #[command(flatten, next_help_heading = "Schedule")]
        schedule: ScheduleArgs,
    },
    /// Start a workspace, keeping its template version
    Start {
        #[command(flatten)]
        build: BuildArgs,
        #[command(flatten)]
        values: ValueArgs,
        /// Do not ask before new values destroy or replace a persistent resource
        #[arg(long, visible_alias = "yes")]
        auto_approve: bool,
    },
    /// Stop a workspace. Its persistent resources stay
    Stop(BuildArgs),
    /// Update a workspace to its template's active version, or change its parameters
    Update {
        #[command(flatten)]
        build: BuildArgs,
        #[command(flatten)]
        setup: SetupArgs,
        /// Do not ask before the update destroys or replaces a persistent resource
        #[arg(long, visible_alias = "yes")]
        auto_approve: bool,
    },
    /// Delete a workspace, and free its name. A template workspace's resources are destroyed first
    Delete {
        #[command(flatten)]
        build: BuildArgs,
        /// Forget the resources without destroying them; for admins
        #[arg(long, conflicts_with = "dry_run")]
        orphan: bool,
        /// Delete without asking
        #[arg(long, visible_alias = "yes")]
        auto_approve: bool,
    },
}

#[derive(Args)]
pub(crate) struct BuildArgs {
    pub(crate) name: WorkspaceName,
    /// Only show the plan and the cost
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Queue the job on the server and return at once
    #[arg(long)]
    pub(crate) detach: bool,
}

#[derive(Args, Default)]
pub(crate) struct SetupArgs {
    /// Use this version instead of the active one; for admins
    #[arg(long, value_name = "N")]
    pub(crate) version: Option<u32>,
    /// Use this preset's values; '' for no preset
    #[arg(long, value_name = "NAME")]
    pub(crate) preset: Option<String>,
    #[command(flatten)]
    pub(crate) values: ValueArgs,
}

#[derive(Args, Default)]
pub(crate) struct ValueArgs {
    /// Set a parameter. Write a list as JSON or as comma-separated items
    #[arg(long, alias = "parameter", value_name = "NAME=VALUE", value_parser = tag)]
    pub(crate) param: Vec<(String, String)>,
    /// Do not prompt for parameter values
    #[arg(long)]
    pub(crate) no_input: bool,
}

#[derive(Args)]
pub(crate) struct ScheduleArgs {
    /// Start the workspace at these times, such as '30 8 * * MON-FRI'; `off` for never
    #[arg(long, value_name = "CRON")]
    start_at: Option<String>,
    /// Stop the workspace at these times, or `off`
    #[arg(long, value_name = "CRON")]
    stop_at: Option<String>,
    /// The time zone of --start-at and --stop-at, such as Europe/Berlin [default: UTC]
    #[arg(long, alias = "timezone", value_name = "ZONE")]
    time_zone: Option<String>,
    /// Stop the workspace this long after each start, such as 8h, or `off`
    #[arg(long, value_name = "DURATION", value_parser = timer)]
    stop_after: Option<Duration>,
    /// Destroy the workspace this long from now, such as 7d, or `off`
    #[arg(long, value_name = "DURATION", value_parser = timer)]
    delete_after: Option<Duration>,
}

fn timer(text: &str) -> Result<Duration, Problem> {
    match text {
        "off" => Ok(Duration::ZERO),
        _ => match parse_duration(text)? {
            short if short < Duration::from_secs(1) => {
                Err(Problem::invalid("the duration must be at least 1s, or `off`"))
            }
            long_enough => Ok(long_enough),
        },
    }
}

impl ScheduleArgs {
    /// Returns `None` if no schedule flag was given.
    pub(crate) fn change(self) -> Option<Schedule> {
        let pattern = |text: String| if text == "off" { String::new() } else { text };
        let change = Schedule {
            start_at: self.start_at.map(pattern),
            stop_at: self.stop_at.map(pattern),
            time_zone: self.time_zone,
            stop_after_ms: self.stop_after.map(millis),
            delete_after_ms: self.delete_after.map(millis),
        };
        (change != Schedule::default()).then_some(change)
    }
}

#[derive(Subcommand)]
pub(crate) enum BudgetCommand {
    /// Show the daily budgets, and what is spent
    Show,
    /// Set the team's daily budget, or an owner's
    Set {
        /// The daily limit, in the same unit as the templates' costs
        limit: u64,
        #[command(flatten)]
        of: SpenderArgs,
    },
    /// Remove the team's daily budget, or an owner's
    Unset(SpenderArgs),
}

#[derive(Args)]
pub(crate) struct SpenderArgs {
    /// This owner's budget, which applies within the team's budget
    #[arg(long, value_name = "USER")]
    owner: Option<UserName>,
    /// The default budget for owners who have no budget of their own
    #[arg(long, conflicts_with = "owner")]
    each_owner: bool,
}

impl From<SpenderArgs> for BudgetScope {
    fn from(SpenderArgs { owner, each_owner }: SpenderArgs) -> Self {
        owner.map_or(if each_owner { Self::EachOwner } else { Self::Team }, Self::Owner)
    }
}
