//! The arguments of `plan`, `apply` and `destroy`.

use std::num::NonZeroU16;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgMatches, Args};
use tfleet_types::{
    CliWorkspace, CommitHash, EngineKind, GitRef, JobId, JobShape, Problem, WorkspaceName,
    parse_duration,
};

use super::tag;

// A plan accepts `--auto-approve`, so that a script can pass one set of flags to every command.
#[derive(Args)]
#[command( mut_arg("auto_approve", |arg| arg.hide(true)), mut_arg("wait_for_approval", |arg| arg.hide(true)))]
pub(crate) struct PlanArgs {
    #[command(flatten)]
    pub(crate) run: RunArgs,
    /// Exit with 2 when there are changes
    #[arg(long, conflicts_with = "detach")]
    pub(crate) detailed_exitcode: bool,
    /// Then preview the workspaces that read the outputs which the plan changes
    #[arg(long, conflicts_with_all = ["detach", "generate_config_out"])]
    pub(crate) downstream: bool,
    /// Write configuration for the `import` blocks that lack it to this new file
    #[arg(long, value_name = "FILE", conflicts_with_all = ["detach", "destroy", "refresh_only"])]
    pub(crate) generate_config_out: Option<PathBuf>,
    /// Accepted only so that the error can say what to use instead
    #[arg(long, hide = true)]
    pub(crate) out: Option<PathBuf>,
}

#[derive(Args)]
pub(crate) struct ApplyArgs {
    #[command(flatten)]
    pub(crate) run: RunArgs,
    /// Apply the plan that this job saved, without asking
    #[arg(long, value_name = "JOB", conflicts_with_all = ["planning", "git", "dir", "tag", "shape"])]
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
    pub(super) var: Vec<String>,
    /// Set variables from a file
    #[arg(long, value_name = "FILE")]
    pub(super) var_file: Vec<PathBuf>,
    /// `var` and `var_file` together, in the order given.
    #[arg(skip)]
    pub(crate) variables: Vec<VariableArg>,
    /// Run on a pool that has this tag
    #[arg(long, value_name = "KEY=VALUE", value_parser = tag)]
    pub(crate) tag: Vec<(String, String)>,
    /// Override a setting of the runner's machine: instance_type, cpu, memory_mib, disk_gib, image
    /// or spot
    #[arg(long, value_name = "KEY=VALUE", value_parser = shape)]
    pub(crate) shape: Vec<String>,
    /// Apply without asking
    #[arg(long)]
    pub(crate) auto_approve: bool,
    /// If a rule needs someone else's approval, wait for it [default: at a terminal, or with --detach]
    #[arg(long)]
    pub(crate) wait_for_approval: bool,
    /// Queue the job on the server and return at once
    #[arg(long)]
    pub(crate) detach: bool,
    /// Stop the job after this long, such as 30m
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub(crate) timeout: Option<Duration>,
    /// Fail if the workspace, or the root's own backend, stays locked for this long
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub(crate) lock_timeout: Option<Duration>,
    /// Accepted for compatibility with Terraform, and ignored: jobs never prompt
    #[arg(long, hide = true)]
    pub(super) input: Option<bool>,
    #[command(flatten, next_help_heading = "Planning")]
    pub(crate) planning: PlanningArgs,
    #[command(flatten, next_help_heading = "Git source")]
    pub(crate) source: GitArgs,
}

#[derive(Args, Default)]
#[group(id = "planning")]
pub(crate) struct PlanningArgs {
    /// Plan only this resource and its dependencies
    #[arg(long, value_name = "ADDRESS")]
    pub(crate) target: Vec<String>,
    /// Plan everything but this resource and what depends on it; OpenTofu only
    #[arg(long, value_name = "ADDRESS", conflicts_with = "target")]
    pub(crate) exclude: Vec<String>,
    /// Replace this resource
    #[arg(long, value_name = "ADDRESS", conflicts_with_all = ["destroy", "refresh_only"])]
    pub(crate) replace: Vec<String>,
    /// Plan to destroy everything
    #[arg(long)]
    pub(crate) destroy: bool,
    /// Only refresh the state
    #[arg(long, conflicts_with = "destroy")]
    pub(crate) refresh_only: bool,
    /// Whether to read the real resources first [default: true]
    #[arg(long, value_name = "BOOL")]
    pub(crate) refresh: Option<bool>,
    /// How many resources to work on at once
    #[arg(long, value_name = "N")]
    pub(crate) parallelism: Option<NonZeroU16>,
    /// Add settings to the root's backend block
    #[arg(long, value_name = "KEY=VALUE|FILE")]
    pub(crate) backend_config: Vec<String>,
    /// The Terraform CLI workspace [default: TF_WORKSPACE, or the one selected in DIR]
    #[arg(long, value_name = "NAME")]
    pub(crate) cli_workspace: Option<CliWorkspace>,
    /// Which engine to run
    #[arg(long, value_name = "terraform|tofu")]
    pub(crate) engine: Option<EngineKind>,
}

#[derive(Args, Default)]
pub(crate) struct GitArgs {
    // Parsed later, because clap's error would print the URL, which may contain a credential.
    /// Have the runner fetch this repository, instead of uploading local files
    #[arg(long, value_name = "URL")]
    pub(crate) git: Option<String>,
    /// A branch or tag [default: the default branch]
    #[arg(long = "ref", value_name = "REF", requires = "git")]
    pub(crate) reference: Option<GitRef>,
    /// A commit; with --ref, it must be in that ref's history
    #[arg(long, value_name = "HASH", requires = "git")]
    pub(crate) commit: Option<CommitHash>,
}

#[derive(Clone)]
pub(crate) enum VariableArg {
    Assignment(String),
    File(PathBuf),
}

impl RunArgs {
    pub(crate) fn of(dir: PathBuf, planning: PlanningArgs) -> Self {
        Self { dir: Some(dir), planning, ..Self::default() }
    }

    /// Merges `--var` and `--var-file` in command-line order, because a later value wins.
    pub(super) fn order_variables(&mut self, matches: &ArgMatches) {
        let places = |flag| matches.indices_of(flag).into_iter().flatten();
        let assignments = places("var").zip(self.var.drain(..).map(VariableArg::Assignment));
        let files = places("var_file").zip(self.var_file.drain(..).map(VariableArg::File));
        let mut all: Vec<_> = assignments.chain(files).collect();
        all.sort_by_key(|(place, _)| *place);
        self.variables = all.into_iter().map(|(_, variable)| variable).collect();
    }
}

fn shape(text: &str) -> Result<String, Problem> {
    JobShape::default().set(text).map(|()| text.to_owned())
}
