//! The command line.

mod admin;
mod state;

use std::ffi::OsString;
use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgMatches, Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use tfleet_model::{
    CliWorkspace, CommitHash, EngineKind, GitRef, JobId, WorkspaceName, parse_duration,
};

pub(crate) use admin::*;
pub(crate) use state::*;

const ENVIRONMENT: &str = "\
Environment:
  TFLEET_URL, TFLEET_TOKEN  The server to use. Without one, a command runs its own fleet.
  TFLEET_HOME               Where that fleet and `serve` keep their data [default: ~/.tfleet]

Terraform's own spellings, such as -var and -auto-approve, work too.
Exit status: 0 success, 1 failure, 2 changes (with --detailed-exitcode), 64 wrong usage.";

/// Runs Terraform and OpenTofu jobs on a fleet that scales to zero.
#[derive(Parser)]
#[command(name = "tfleet", version, after_help = ENVIRONMENT)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// Print one JSON document, and all else to standard error
    #[arg(long, global = true, help_heading = "Output")]
    pub(crate) json: bool,
    /// Print no colours
    #[arg(long, global = true, help_heading = "Output")]
    pub(crate) no_color: bool,
    /// Enter this directory first
    #[arg(long, value_name = "DIR")]
    pub(crate) chdir: Option<PathBuf>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Show what an apply would change, and save the plan
    Plan(PlanArgs),
    /// Plan and apply a root, or apply a saved plan
    Apply(ApplyArgs),
    /// Destroy what a root's workspace holds
    Destroy(RunArgs),
    /// List, follow and cancel jobs
    #[command(subcommand)]
    Job(JobCommand),
    /// Read, write and edit state
    #[command(subcommand)]
    State(StateCommand),
    /// List, show and recover workspaces
    #[command(subcommand)]
    Workspace(WorkspaceCommand),
    /// Release the lock of a root's own backend, as a job
    ForceUnlock(UnlockArgs),
    /// Refuse applies and destroys from every source, until `unfreeze`
    Freeze(FreezeArgs),
    /// Lift a freeze
    Unfreeze(ScopeArgs),
    /// Make and list teams
    #[command(subcommand)]
    Team(TeamCommand),
    /// Make, list and revoke tokens
    Token(TokenArgs),
    /// Write every managed state into a new directory, as plain .tfstate files
    Export { dir: PathBuf },
    /// Write all that TFLEET_HOME has stored to a new file
    Backup { file: PathBuf },
    /// Fill a new TFLEET_HOME from a backup
    Restore { file: PathBuf },
    /// List runners
    #[command(subcommand)]
    Runner(RunnerCommand),
    /// Run the server: the API, webhooks and the fleet
    Serve(ServeArgs),
    /// Show what a directory declares, without running an engine
    Inspect(InspectArgs),
    #[command(hide = true, subcommand)]
    Agent(tfleet_agent::Command),
}

#[derive(Args)]
pub(crate) struct PlanArgs {
    #[command(flatten)]
    pub(crate) run: RunArgs,
    /// Exit with 2 when there are changes
    #[arg(long, conflicts_with = "detach")]
    pub(crate) detailed_exitcode: bool,
    /// Taken only to say what to do instead.
    #[arg(long, hide = true)]
    pub(crate) out: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct ApplyArgs {
    #[command(flatten)]
    pub(crate) run: RunArgs,
    /// Apply the plan that this job saved, without asking
    #[arg(long, value_name = "JOB", conflicts_with_all = ["planning", "git", "dir", "tag"])]
    pub(crate) plan: Option<JobId>,
}

#[derive(Args, Default)]
pub(crate) struct RunArgs {
    /// The root's directory; with --git, its path in the repository [default: .]
    pub(crate) dir: Option<PathBuf>,
    /// The workspace whose state to use [default: named after the repository and path]
    #[arg(long, value_name = "NAME")]
    pub(crate) workspace: Option<WorkspaceName>,
    /// Set a variable
    #[arg(long, value_name = "NAME=VALUE")]
    var: Vec<String>,
    /// Set variables from a file
    #[arg(long, value_name = "FILE")]
    var_file: Vec<PathBuf>,
    /// `var` and `var_file` together, in the order given.
    #[arg(skip)]
    pub(crate) variables: Vec<VariableArg>,
    /// Run on a pool that has this tag
    #[arg(long, value_name = "KEY=VALUE", value_parser = tag)]
    pub(crate) tag: Vec<(String, String)>,
    /// Apply without asking
    #[arg(long)]
    pub(crate) auto_approve: bool,
    /// Queue the job on the server and return at once
    #[arg(long)]
    pub(crate) detach: bool,
    /// Stop the job after this long, such as 30m
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub(crate) timeout: Option<Duration>,
    /// Taken for Terraform's sake: no job ever prompts.
    #[arg(long, hide = true)]
    input: Option<bool>,
    #[command(flatten, next_help_heading = "Planning")]
    pub(crate) planning: PlanningArgs,
    #[command(flatten, next_help_heading = "Git source")]
    pub(crate) source: GitArgs,
}

#[derive(Args, Default)]
#[group(id = "planning")]
pub(crate) struct PlanningArgs {
    /// Plan only this resource and what it needs
    #[arg(long, value_name = "ADDRESS")]
    pub(crate) target: Vec<String>,
    /// Replace this resource
    #[arg(long, value_name = "ADDRESS", conflicts_with_all = ["destroy", "refresh_only"])]
    pub(crate) replace: Vec<String>,
    /// Plan to destroy everything
    #[arg(long)]
    pub(crate) destroy: bool,
    /// Only bring the state up to date
    #[arg(long, conflicts_with = "destroy")]
    pub(crate) refresh_only: bool,
    /// Whether to read the real resources first [default: true]
    #[arg(long, value_name = "BOOL")]
    pub(crate) refresh: Option<bool>,
    /// How many resources to work on at once
    #[arg(long, value_name = "N")]
    pub(crate) parallelism: Option<NonZeroU16>,
    /// Complete the root's backend block
    #[arg(long, value_name = "KEY=VALUE|FILE")]
    pub(crate) backend_config: Vec<String>,
    /// The engine's own workspace [default: TF_WORKSPACE, or the one selected in DIR]
    #[arg(long, value_name = "NAME")]
    pub(crate) cli_workspace: Option<CliWorkspace>,
    /// Which engine to run
    #[arg(long, value_name = "terraform|tofu")]
    pub(crate) engine: Option<EngineKind>,
}

#[derive(Args, Default)]
pub(crate) struct GitArgs {
    // Checked later: clap would quote a URL that holds a credential.
    /// Have the runner fetch this repository, instead of uploading local files
    #[arg(long, value_name = "URL")]
    pub(crate) git: Option<String>,
    /// A branch or tag [default: the default branch]
    #[arg(long = "ref", value_name = "REF", requires = "git")]
    pub(crate) reference: Option<GitRef>,
    /// A commit; with --ref, one in its history
    #[arg(long, value_name = "HASH", requires = "git")]
    pub(crate) commit: Option<CommitHash>,
}

#[derive(Clone)]
pub(crate) enum VariableArg {
    Assignment(String),
    File(PathBuf),
}

#[derive(Subcommand)]
pub(crate) enum JobCommand {
    /// List jobs, newest first
    List {
        /// Only this workspace's
        #[arg(long, value_name = "NAME")]
        workspace: Option<WorkspaceName>,
        #[command(flatten)]
        count: CountArgs,
    },
    /// Show a job and its results
    Show { job: JobId },
    /// Print a job's log, and follow it until the job ends
    Logs {
        job: JobId,
        /// Print what there is, and return
        #[arg(long)]
        no_follow: bool,
    },
    /// Print a job's diff; with --json, the engine's plan JSON, secrets and all
    Plan { job: JobId },
    /// Cancel a job, or discard its saved plan. A running engine is interrupted, and saves its state
    Cancel {
        job: JobId,
        /// Kill the engine. What it was making may be missing from the state
        #[arg(long)]
        force: bool,
    },
    /// Wait until a job ends, and fail unless it succeeded
    Wait { job: JobId },
}

#[derive(Args)]
pub(crate) struct CountArgs {
    /// How many to list
    #[arg(long, value_name = "N", default_value_t = 100)]
    limit: usize,
    /// List every one
    #[arg(long, conflicts_with = "limit")]
    all: bool,
}

impl CountArgs {
    pub(crate) fn most(&self) -> usize {
        if self.all { usize::MAX } else { self.limit }
    }
}

#[derive(Subcommand)]
pub(crate) enum RunnerCommand {
    /// List live runners
    List,
}

#[derive(Args)]
pub(crate) struct ServeArgs {
    /// The address to listen on; port 0 takes a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7480")]
    pub(crate) listen: String,
    /// [default: tfleet.toml here, else in TFLEET_HOME]
    #[arg(long, value_name = "FILE")]
    pub(crate) config: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct InspectArgs {
    #[arg(default_value = ".")]
    pub(crate) dir: PathBuf,
    /// Read the files that this engine would [default: tofu if there are .tofu files]
    #[arg(long, value_name = "terraform|tofu")]
    pub(crate) engine: Option<EngineKind>,
}

fn tag(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write it as KEY=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

impl Arguments {
    pub(crate) fn read(args: impl IntoIterator<Item = OsString>) -> Result<Self, clap::Error> {
        let matches = Self::command().try_get_matches_from(with_long_flags(args))?;
        let mut arguments = Self::from_arg_matches(&matches)?;
        if let Command::Plan(PlanArgs { run, .. })
        | Command::Apply(ApplyArgs { run, .. })
        | Command::Destroy(run) = &mut arguments.command
            && let Some((_, matches)) = matches.subcommand()
        {
            run.order_variables(matches);
        }
        Ok(arguments)
    }
}

impl RunArgs {
    /// A later `--var` or `--var-file` beats an earlier one of either kind.
    fn order_variables(&mut self, matches: &ArgMatches) {
        let places = |flag| matches.indices_of(flag).into_iter().flatten();
        let assignments = places("var").zip(self.var.drain(..).map(VariableArg::Assignment));
        let files = places("var_file").zip(self.var_file.drain(..).map(VariableArg::File));
        let mut all: Vec<_> = assignments.chain(files).collect();
        all.sort_by_key(|(place, _)| *place);
        self.variables = all.into_iter().map(|(_, variable)| variable).collect();
    }
}

/// Gives Terraform's `-var` and its kin their second dash, so that an unknown one is named whole.
fn with_long_flags(args: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut past_flags = false;
    let respell = |arg: OsString| {
        past_flags |= arg == "--";
        let text = arg.to_string_lossy();
        let name = text.strip_prefix('-').and_then(|flag| flag.split('=').next());
        match !past_flags && name.is_some_and(|name| name.len() > 1 && !name.starts_with('-')) {
            true => OsString::from_iter(["-".as_ref(), arg.as_os_str()]),
            false => arg,
        }
    };
    args.into_iter().map(respell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(line: &str) -> Result<Arguments, clap::Error> {
        Arguments::read(line.split(' ').map(OsString::from))
    }

    #[test]
    fn terraform_spellings_work_and_variables_keep_their_order() {
        let line = "tfleet apply -var a=1 -var-file=f --var=b=-var -auto-approve -input=false";
        let Command::Apply(ApplyArgs { run, .. }) = read(line).unwrap().command else { panic!() };
        let variables: Vec<_> = run
            .variables
            .iter()
            .map(|variable| match variable {
                VariableArg::Assignment(text) => text.clone(),
                VariableArg::File(path) => path.display().to_string(),
            })
            .collect();
        assert_eq!(variables, ["a=1", "f", "b=-var"]);
        assert!(run.auto_approve);
    }

    #[test]
    fn saved_plan_takes_variables_but_no_planning_flags() {
        assert!(read("tfleet apply --plan job-1 --var a=1").is_ok());
        for flag in ["--target=a.b", "--engine=tofu", "--destroy", "dir"] {
            assert!(read(&format!("tfleet apply --plan job-1 {flag}")).is_err(), "{flag}");
        }
    }
}
