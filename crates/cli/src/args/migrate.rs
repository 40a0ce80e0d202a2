//! The commands that move a team in, and those about its modules.

use std::path::PathBuf;

use clap::{Args, Subcommand};
use tfleet_types::{GitRef, HCP_HOST, ModuleName, TeamName, WorkspaceGlob};

#[derive(Subcommand)]
pub(crate) enum MigrateCommand {
    /// Copy an organization from HCP Terraform or Terraform Enterprise; for admins. Run it again to
    /// go on, or to copy what is new. Takes the token from TFE_TOKEN, or from `terraform login`
    Hcp(HcpArgs),
    /// Make every local state below a directory the managed state of its root
    Local {
        #[arg(default_value = ".")]
        dir: PathBuf,
        #[command(flatten)]
        mode: MigrateMode,
    },
}

#[derive(Args, Clone, Copy)]
pub(crate) struct MigrateMode {
    /// Only show what would be copied
    #[arg(long)]
    pub(crate) dry_run: bool,
    /// Then plan each workspace, and exit with 2 unless every plan is empty
    #[arg(long, conflicts_with = "dry_run")]
    pub(crate) verify: bool,
}

#[derive(Args)]
pub(crate) struct HcpArgs {
    /// The organization [default: the name of your team]
    pub(crate) organization: Option<TeamName>,
    /// The source's host
    #[arg(long, value_name = "HOST", default_value = HCP_HOST)]
    pub(crate) hostname: String,
    /// Only the workspaces whose names match, such as 'dev-*'
    #[arg(long, value_name = "GLOB")]
    pub(crate) workspaces: Vec<WorkspaceGlob>,
    /// A YAML file with the values of sensitive variables, by the keys that this command lists
    #[arg(long, value_name = "FILE")]
    pub(crate) secrets: Option<PathBuf>,
    /// Lock each workspace at the source before its state is copied, and leave it locked
    #[arg(long)]
    pub(crate) cut_over: bool,
    /// The most requests a second to the source
    #[arg(long, value_name = "N", default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..=1000))]
    pub(crate) rate: u32,
    #[command(flatten)]
    pub(crate) mode: MigrateMode,
}

#[derive(Subcommand)]
pub(crate) enum ModuleCommand {
    /// Publish a version of a module, from a directory or a git tag; for admins
    Publish(PublishArgs),
    /// List the team's modules
    List,
}

#[derive(Args)]
pub(crate) struct PublishArgs {
    /// NAME/SYSTEM, such as vpc/aws
    pub(crate) name: ModuleName,
    /// The module's directory; with --git, its path in the repository
    #[arg(default_value = ".")]
    pub(crate) dir: PathBuf,
    /// Such as 1.2.0 [default: the version that --tag ends in]
    #[arg(long, required_unless_present = "tag", value_parser = |it: &str| it.trim_start_matches('v').parse::<semver::Version>())]
    pub(crate) version: Option<semver::Version>,
    /// Take the files from this repository, with your own git credentials
    #[arg(long, value_name = "URL", requires = "tag")]
    pub(crate) git: Option<String>,
    /// The tag to publish, such as v1.2.0
    #[arg(long, requires = "git")]
    pub(crate) tag: Option<GitRef>,
}
