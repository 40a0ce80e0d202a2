//! The command line.

mod admin;
mod guardrails;
mod habits;
mod job;
mod layers;
mod migrate;
mod operations;
#[cfg(test)]
mod reference;
mod run;
mod runner;
mod state;
mod templates;
mod variables;

use std::ffi::OsString;
use std::path::PathBuf;

pub(crate) use admin::*;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
pub(crate) use guardrails::*;
pub(crate) use job::*;
pub(crate) use layers::*;
pub(crate) use migrate::*;
pub(crate) use operations::*;
pub(crate) use run::*;
pub(crate) use runner::*;
pub(crate) use state::*;
pub(crate) use templates::*;
use tfleet_types::EngineKind;
pub(crate) use variables::*;

const ENVIRONMENT: &str = "\
Environment:
  TFLEET_URL, TFLEET_TOKEN  The server to use. Without one or a login, a command runs its own fleet.
  TFLEET_HOME               Where that fleet and `serve` keep their data [default: ~/.tfleet]

Terraform's own spellings, such as -var and -auto-approve, work too.
Exit status: 0 success, 1 failure, 2 changes (with --detailed-exitcode), 64 wrong usage.";

/// Runs Terraform and OpenTofu jobs on a fleet that scales to zero.
#[derive(Parser)]
#[command(name = "tfleet", version, after_help = ENVIRONMENT)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    pub(crate) command: Command,
    /// Print one JSON document to standard output, and everything else to standard error
    #[arg(long, global = true, help_heading = "Output")]
    pub(crate) json: bool,
    /// Print no colours
    #[arg(long, global = true, help_heading = "Output")]
    pub(crate) no_color: bool,
    /// Change to this directory first
    #[arg(long, value_name = "DIR")]
    pub(crate) chdir: Option<PathBuf>,
}

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Show what an apply would change, and save the plan
    Plan(PlanArgs),
    /// Plan and apply a root, or apply a saved plan
    Apply(ApplyArgs),
    /// Destroy the resources in a root's workspace
    Destroy(RunArgs),
    /// Approve someone else's plan, for the approval rules that cover it
    Approve { job: tfleet_types::JobId },
    /// For an admin in an emergency: do without approvals in one workspace, for a time
    BreakGlass(BreakGlassArgs),
    /// Push, test and override policies
    #[command(subcommand)]
    Policy(PolicyCommand),
    /// Show what clouds must trust to accept the tokens of jobs
    #[command(subcommand)]
    Identity(IdentityCommand),
    /// Rotate the fleet's own keys
    #[command(subcommand)]
    Key(KeyRingCommand),
    /// Add an existing object to a root's state, as a job
    Import {
        address: String,
        /// The object's id, as its provider knows it
        id: String,
        #[command(flatten)]
        root: Box<RootArgs>,
    },
    /// Print a workspace's outputs
    Output(OutputArgs),
    /// Run a root's tests, as a job
    Test {
        /// Run only this test file
        #[arg(long, value_name = "FILE")]
        filter: Vec<String>,
        #[command(flatten)]
        root: Box<RootArgs>,
    },
    /// Find the workspace that owns a resource, or those that use a module, provider or engine
    Search(SearchArgs),
    /// Plan workspaces with another engine or newer providers, and report the plans that differ. Changes
    /// nothing, and exits with 2 unless every plan is the same
    Rehearse(RehearseArgs),
    /// Open the web console, signed in
    Ui {
        /// Only print the sign-in link, which works once
        #[arg(long)]
        no_browser: bool,
    },
    /// Show what the fleet is doing, and what each queued job waits for
    Status,
    /// Check engines, stored data, sandbox, config, server, pools and forges, and say what to fix
    Doctor {
        #[command(flatten)]
        config: ConfigArgs,
        /// Instead, run a small job on each pool, and print a summary for a bug report. Creates no
        /// cloud resources except runners
        #[arg(long)]
        end_to_end: bool,
    },
    /// Save a server's URL and a token for later commands. Prompts for the token, or reads it from
    /// standard input
    Login {
        url: String,
        /// Without asking, also let `terraform` and `tofu` reach the server, even without TLS
        #[arg(long)]
        configure_engines: bool,
    },
    /// Forget the saved server and token. The token stays valid
    Logout,
    /// List, follow and cancel jobs
    #[command(subcommand)]
    Job(JobCommand),
    /// Read, write and edit state
    #[command(subcommand)]
    State(StateCommand),
    /// List and recover workspaces; create, start, stop and delete template workspaces
    #[command(subcommand)]
    Workspace(WorkspaceCommand),
    /// Publish roots as templates, from which others create workspaces
    #[command(subcommand)]
    Template(TemplateCommand),
    /// Publish and list the team's private modules
    #[command(subcommand)]
    Module(ModuleCommand),
    /// Move in from HCP Terraform, or from local states
    #[command(subcommand)]
    Migrate(MigrateCommand),
    /// Limit the daily cost of template workspaces
    Budget(InTeam<BudgetCommand>),
    /// Release the state lock in a root's own backend, as a job
    ForceUnlock(UnlockArgs),
    /// Refuse applies and destroys from every source, until `unfreeze`
    Freeze(FreezeArgs),
    /// Lift a freeze
    Unfreeze(ScopeArgs),
    /// Create and list teams
    #[command(subcommand)]
    Team(TeamCommand),
    /// Manage a team's members and their roles
    Member(InTeam<MemberCommand>),
    /// Manage the groups that `template access` can name
    Group(InTeam<GroupCommand>),
    /// Create, list and revoke tokens
    Token(InTeam<TokenCommand>),
    /// List who ran, approved or read what, newest first
    Audit(AuditArgs),
    /// Store variables for a team's jobs
    Var(InTeam<VarCommand>),
    /// Store secrets, deploy keys and tokens for a team's jobs
    Secret(InTeam<SecretCommand>),
    /// Choose which workspaces get a set of variables and secrets
    Varset(InTeam<SetCommand>),
    /// Write every managed state into a new directory, as plain .tfstate files
    Export { dir: PathBuf },
    /// Back up the data in TFLEET_HOME to a new file
    Backup {
        file: PathBuf,
        /// Encrypt it to this age public key; may be repeated
        #[arg(long, value_name = "age1…")]
        recipient: Vec<String>,
        /// Back up the server that you are logged in to, through its API
        #[arg(long, requires = "recipient")]
        server: bool,
    },
    /// Restore a backup into a new TFLEET_HOME, or repair one whose database is lost or damaged
    Restore {
        #[arg(required_unless_present = "without_backup")]
        file: Option<PathBuf>,
        /// Rebuild the workspaces from the states that are in TFLEET_HOME
        #[arg(long, conflicts_with = "file")]
        without_backup: bool,
        /// The age key file that opens an encrypted backup
        #[arg(long, value_name = "FILE", requires = "file")]
        identity: Option<PathBuf>,
        /// Restore into the new server that you are logged in to, through its API
        #[arg(long, requires = "file")]
        server: bool,
    },
    /// Replace a key in TFLEET_HOME that is permanently lost
    ResetKey {
        /// The name that the error gives, such as variables-key
        name: tfleet_types::SecretName,
    },
    /// List, pause and drain a server's pools
    #[command(subcommand)]
    Pool(PoolCommand),
    /// List runners, or use this machine as a runner
    #[command(subcommand)]
    Runner(RunnerCommand),
    /// Run the server: the API, the console, webhooks and the fleet
    Serve(ServeArgs),
    /// Show what a directory declares, without running an engine
    Inspect(InspectArgs),
    /// Show the resources, agents, apps and parameters in a Coder template's plan or state
    Graph {
        /// The output of `terraform show -json`
        #[arg(long, value_name = "FILE")]
        show: PathBuf,
        /// The output of `terraform graph -type=plan`
        #[arg(long, value_name = "FILE")]
        dot: PathBuf,
    },
    /// List the roots in this repository that a change affects, including uncommitted changes
    Affected {
        /// Compare with the merge base of HEAD and this revision, such as origin/main
        #[arg(long, value_name = "REV")]
        base: String,
    },
    /// Print the completion script for a shell
    Completions { shell: clap_complete::Shell },
    /// Write the man pages into a directory
    Man { dir: PathBuf },
    #[command(hide = true, subcommand)]
    Agent(tfleet_agent::Command),
}

#[derive(Args)]
pub(crate) struct CountArgs {
    /// How many entries to list
    #[arg(long, value_name = "N", default_value_t = 100)]
    limit: usize,
    /// List all entries
    #[arg(long, conflicts_with = "limit")]
    all: bool,
}

impl CountArgs {
    pub(crate) fn most(&self) -> usize {
        if self.all { usize::MAX } else { self.limit }
    }
}

#[derive(Args)]
pub(crate) struct ServeArgs {
    /// The address to listen on; port 0 picks a free port
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7480")]
    pub(crate) listen: String,
    /// How jobs run in pools that name no provider; `auto` is a sandbox, and `process` isolates
    /// nothing
    #[arg(long, env = "TFLEET_PROVIDER", default_value = "auto", value_parser = runner::provider())]
    pub(crate) provider: tfleet_types::ProviderName,
    /// Serve HTTPS with this certificate chain, in PEM. SIGHUP reads it again
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub(crate) tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub(crate) tls_key: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) config: ConfigArgs,
}

#[derive(Args)]
pub(crate) struct InspectArgs {
    #[arg(default_value = ".")]
    pub(crate) dir: PathBuf,
    /// Read the files that this engine reads [default: tofu if there are .tofu files]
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
        let matches = Self::command()
            .try_get_matches_from(with_long_flags(args))
            .map_err(habits::with_advice)?;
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

/// Rewrites Terraform-style flags such as `-var` to `--var`. Unknown flags are rewritten too, so
/// that the error names the whole flag instead of its first letter.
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

/// A parser whose choices show in the help and in completions.
fn one_of<T, const N: usize>(
    all: [T; N],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T>
where
    T: Copy + Send + Sync + 'static,
{
    let find =
        move |text: String| all.into_iter().find(|it| name(*it) == text).ok_or("it is not known");
    PossibleValuesParser::new(all.map(name)).try_map(find)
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
