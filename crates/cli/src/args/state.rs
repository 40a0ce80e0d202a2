//! The commands about states and workspaces.

use std::path::PathBuf;
use tfleet_api_types::SettingsRequest;
use tfleet_types::OnTrigger;

use clap::{Args, Subcommand};
use tfleet_types::{
    CliWorkspace, EngineKind, RelativePath, RepositoryName, TemplateName, WorkspaceName,
};

use super::{
    BuildCommand, CountArgs, GitArgs, PlanningArgs, RunArgs, ScheduleArgs, VariableArg, tag,
};

#[derive(Args)]
pub(crate) struct WorkspaceArg {
    /// The workspace [default: the current directory's workspace]
    #[arg(long, value_name = "NAME")]
    pub(crate) workspace: Option<WorkspaceName>,
}

#[derive(Args)]
pub(crate) struct OutputArgs {
    /// Print only this output, even if it is sensitive
    pub(crate) name: Option<String>,
    /// Print a string, number or boolean as it is, with no quotes and no newline
    #[arg(long, requires = "name", conflicts_with = "json")]
    pub(crate) raw: bool,
    #[command(flatten)]
    pub(crate) of: WorkspaceArg,
}

#[derive(Subcommand)]
pub(crate) enum StateCommand {
    /// Print the current state
    Pull {
        #[command(flatten)]
        of: WorkspaceArg,
        /// Print this version instead
        #[arg(long, value_name = "N")]
        version: Option<u64>,
    },
    /// Make a state file the current state
    Push {
        /// The state file; - for standard input
        file: PathBuf,
        #[command(flatten)]
        of: WorkspaceArg,
        /// Push the state even if its lineage or serial does not follow the current state
        #[arg(long)]
        force: bool,
    },
    /// List the state's versions, newest first
    List {
        #[command(flatten)]
        of: WorkspaceArg,
        #[command(flatten)]
        count: CountArgs,
    },
    /// Make an earlier version of a managed state current. Changes no resources
    Rollback {
        /// The version number, as `state list` shows it
        version: u64,
        #[command(flatten)]
        of: WorkspaceArg,
    },
    /// Print one resource of the state, as a job
    Show {
        address: String,
        #[command(flatten)]
        root: Box<RootArgs>,
    },
    /// Give a resource another address in the state, as a job
    Mv {
        from: String,
        to: String,
        #[command(flatten)]
        root: Box<RootArgs>,
    },
    /// Forget resources without destroying them, as a job
    Rm {
        #[arg(required = true, value_name = "ADDRESS")]
        addresses: Vec<String>,
        #[command(flatten)]
        root: Box<RootArgs>,
    },
}

#[derive(Args)]
pub(crate) struct UnlockArgs {
    /// The lock's ID, as the engine's error shows it
    #[arg(value_name = "LOCK_ID")]
    pub(crate) id: String,
    #[command(flatten)]
    pub(crate) root: RootArgs,
    /// Accepted for compatibility with Terraform, and ignored: this command never prompts
    #[arg(long, hide = true)]
    force: bool,
}

/// The root whose state a job edits. The root's backend determines where the state is.
#[derive(Args)]
pub(crate) struct RootArgs {
    /// The root's directory; with --git, its path in the repository [default: .]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// The workspace [default: named after the repository and path]
    #[arg(long, value_name = "NAME")]
    workspace: Option<WorkspaceName>,
    /// Add settings to the root's backend block
    #[arg(long, value_name = "KEY=VALUE|FILE")]
    backend_config: Vec<String>,
    /// Set a variable
    #[arg(long, value_name = "NAME=VALUE")]
    var: Vec<String>,
    /// Set variables from a file; --var overrides them
    #[arg(long, value_name = "FILE")]
    var_file: Vec<PathBuf>,
    /// Fail if the workspace, or the root's own backend, stays locked for this long
    #[arg(long, value_name = "DURATION", value_parser = tfleet_types::parse_duration)]
    lock_timeout: Option<std::time::Duration>,
    /// The Terraform CLI workspace
    #[arg(long, value_name = "NAME")]
    cli_workspace: Option<CliWorkspace>,
    /// Which engine to run
    #[arg(long, value_name = "terraform|tofu")]
    engine: Option<EngineKind>,
    /// Run on a pool that has this tag
    #[arg(long, value_name = "KEY=VALUE", value_parser = tag)]
    tag: Vec<(String, String)>,
    #[command(flatten, next_help_heading = "Git source")]
    source: GitArgs,
}

impl From<RootArgs> for RunArgs {
    fn from(root: RootArgs) -> Self {
        let RootArgs {
            dir,
            workspace,
            backend_config,
            var,
            var_file,
            lock_timeout,
            cli_workspace,
            engine,
            tag,
            source,
        } = root;
        let planning = PlanningArgs { backend_config, cli_workspace, engine, ..Default::default() };
        let files = var_file.into_iter().map(VariableArg::File);
        let variables = files.chain(var.into_iter().map(VariableArg::Assignment)).collect();
        Self {
            dir,
            lock_timeout,
            workspace,
            variables,
            tag,
            planning,
            source,
            ..Default::default()
        }
    }
}

#[derive(Subcommand)]
pub(crate) enum WorkspaceCommand {
    /// List workspaces
    List {
        /// Only workspaces created from this template
        #[arg(long, value_name = "NAME")]
        template: Option<TemplateName>,
        /// Only this owner's workspaces
        #[arg(long, value_name = "USER")]
        owner: Option<String>,
    },
    /// Show a workspace
    Show { name: WorkspaceName },
    #[command(flatten)]
    Build(BuildCommand),
    #[command(flatten)]
    Manage(ManageCommand),
    /// List a workspace's builds, newest first
    Builds {
        name: WorkspaceName,
        #[command(flatten)]
        count: CountArgs,
    },
    /// Show or change when a workspace is automatically started, stopped and deleted
    Schedule {
        name: WorkspaceName,
        #[command(flatten)]
        change: ScheduleArgs,
    },
    /// Show a workspace's drift; with flags, check for it now or on a schedule
    Drift(DriftArgs),
    /// Show which workspace reads which, and what waits for changed outputs; with flags, add an edge
    Dependencies(super::DependenciesArgs),
    /// Print a workspace's outputs, with the values of sensitive ones
    Outputs { name: WorkspaceName },
    /// Stop a manager, such as a Kubernetes resource, from controlling a workspace. The workspace's
    /// resources stay
    Release { name: WorkspaceName },
    /// Report on an interrupted apply; with flags, repair the workspace
    Recover(RecoverArgs),
}

#[derive(Subcommand)]
pub(crate) enum ManageCommand {
    /// Rename a workspace, keeping its state, jobs and own variables; for admins
    Rename { old: WorkspaceName, new: WorkspaceName },
    /// Bind a workspace to a root in a repository, so that the root's pull requests use it; for
    /// admins
    Bind(BindArgs),
    /// Remove a workspace's binding to a root; for admins
    Unbind { name: WorkspaceName },
    /// Change a workspace's settings; for admins
    Set(SettingsArgs),
    /// Break the lock of a `terraform` or `tofu` that ran on someone's machine and has stopped
    Unlock { name: WorkspaceName },
}

#[derive(Args)]
pub(crate) struct SettingsArgs {
    pub(crate) name: WorkspaceName,
    /// Where `terraform` and `tofu` run a root with a `cloud` block: on the fleet, or on your machine
    #[arg(long, value_name = "MODE", value_parser = ["remote", "local"])]
    execution: Option<String>,
    /// Which engine to run
    #[arg(long, value_name = "terraform|tofu")]
    engine: Option<EngineKind>,
    /// A version or a constraint, which outranks the root's version files; `latest` for none
    #[arg(long, value_name = "VERSION")]
    engine_version: Option<String>,
    /// Where the root is among the files that a remote run uploads
    #[arg(long, value_name = "DIR")]
    working_directory: Option<RelativePath>,
    /// The project that the workspace is in
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// Add a tag, by which a `cloud` block selects workspaces
    #[arg(long, value_name = "KEY[=VALUE]")]
    tag: Vec<String>,
    /// Remove a tag
    #[arg(long, value_name = "KEY")]
    untag: Vec<String>,
    /// Let this workspace's jobs read the outputs; TEAM/NAME in another team
    #[arg(long, value_name = "WORKSPACE")]
    share_outputs_with: Vec<String>,
    /// Take that back
    #[arg(long, value_name = "WORKSPACE")]
    unshare_outputs_with: Vec<String>,
    /// Whether every job of the team may read the outputs
    #[arg(long, value_name = "BOOL")]
    share_outputs_with_team: Option<bool>,
    /// What to do when outputs that the workspace reads have changed
    #[arg(long, value_name = "ACTION", value_parser = OnTrigger::ALL.map(OnTrigger::as_str))]
    on_trigger: Option<String>,
    /// Whether a plan in another repository may preview this workspace with that plan's outputs
    #[arg(long, value_name = "BOOL")]
    allow_previews: Option<bool>,
    /// Whether its jobs get identity tokens, although it is not bound to a repository
    #[arg(long, value_name = "BOOL")]
    trusted: Option<bool>,
}

impl From<SettingsArgs> for SettingsRequest {
    fn from(args: SettingsArgs) -> Self {
        let pair = |text: &String| {
            let (key, value) = text.split_once('=').unwrap_or((text, ""));
            (key.to_owned(), value.to_owned())
        };
        Self {
            add_tags: args.tag.iter().map(pair).collect(),
            remove_tags: args.untag,
            project: args.project,
            engine: args.engine,
            engine_version: args.engine_version,
            working_directory: args.working_directory,
            local_execution: args.execution.map(|mode| mode == "local"),
            shares_outputs_with_team: args.share_outputs_with_team,
            add_output_readers: args.share_outputs_with,
            on_trigger: OnTrigger::ALL
                .into_iter()
                .find(|it| Some(it.as_str()) == args.on_trigger.as_deref()),
            allows_previews: args.allow_previews,
            trusted: args.trusted,
            // Its first job may need a token.
            create: args.trusted == Some(true),
            remove_output_readers: args.unshare_outputs_with,
            ..Self::default()
        }
    }
}

#[derive(Args)]
pub(crate) struct BindArgs {
    pub(crate) name: WorkspaceName,
    /// The repository's name in the server's config
    #[arg(long, value_name = "NAME")]
    pub(crate) repository: RepositoryName,
    /// The root's path in the repository
    #[arg(long)]
    pub(crate) dir: RelativePath,
    /// The Terraform CLI workspace [default: the one that the workspace already uses]
    #[arg(long, value_name = "NAME")]
    pub(crate) cli_workspace: Option<CliWorkspace>,
    /// One of the root's `backend_files`, relative to the top of the repository; repeat in order
    #[arg(long, value_name = "FILE")]
    pub(crate) backend_file: Vec<RelativePath>,
    /// One of the backend settings that the repository's config gives the root
    #[arg(long, value_name = "KEY=VALUE", value_parser = tag)]
    pub(crate) backend_config: Vec<(String, String)>,
}

#[derive(Args)]
pub(crate) struct DriftArgs {
    pub(crate) name: WorkspaceName,
    /// Check now, and exit with 2 if there is drift
    #[arg(long)]
    pub(crate) check: bool,
    /// Check this often, such as 6h
    #[arg(long, value_name = "DURATION", group = "settings", value_parser = tfleet_types::parse_duration)]
    pub(crate) every: Option<std::time::Duration>,
    /// Correct drift with an apply, unless that would destroy something
    #[arg(long, requires = "every")]
    pub(crate) correct: bool,
    /// Check against the latest commit of the source's ref, not the commit that was applied
    #[arg(long, requires = "every")]
    pub(crate) follow: bool,
    /// Turn scheduled checks off, overriding the server's config
    #[arg(long, group = "settings")]
    pub(crate) off: bool,
    /// Use the drift settings in the server's config again
    #[arg(long, group = "settings")]
    pub(crate) reset: bool,
}

#[derive(Args)]
pub(crate) struct RecoverArgs {
    pub(crate) name: WorkspaceName,
    /// Release the backend's lock, if the interrupted job's runner took it
    #[arg(long)]
    pub(crate) unlock: bool,
    /// Make this state version current, such as one that `state list` shows as kept aside
    #[arg(long, value_name = "VERSION")]
    pub(crate) take_state: Option<u64>,
    /// Write import blocks for the resources missing from the state to this new file
    #[arg(long, value_name = "FILE")]
    pub(crate) imports: Option<PathBuf>,
    /// Allow applies in the workspace again
    #[arg(long)]
    pub(crate) resume: bool,
}
