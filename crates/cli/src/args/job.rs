use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use tfleet_types::{JobId, JobStatus, WorkspaceName};

use super::{CountArgs, one_of};

#[derive(Subcommand)]
pub(crate) enum JobCommand {
    /// List jobs, newest first
    List {
        /// Only this workspace's
        #[arg(long, value_name = "NAME")]
        workspace: Option<WorkspaceName>,
        /// Only those with this status
        #[arg(long, value_parser = one_of(JobStatus::ALL, JobStatus::as_str))]
        status: Option<JobStatus>,
        /// Only plans that can be applied
        #[arg(long)]
        awaiting_approval: bool,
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
    /// List, print or fetch the files that an apply wrote or removed
    Files(FilesArgs),
    /// Draw a job's resources, with their dependencies, agents and apps
    Graph {
        job: JobId,
        #[arg(long, default_value = "mermaid")]
        format: Notation,
    },
    /// Show how long each stage and each resource took
    Timings { job: JobId },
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
pub(crate) struct FilesArgs {
    pub(crate) job: JobId,
    /// Print this file, named as the list names it
    pub(crate) path: Option<String>,
    /// Write and remove them in this directory, which stands for the top of the job's source
    #[arg(long, value_name = "DIR", conflicts_with = "path")]
    pub(crate) into: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Notation {
    Mermaid,
    Dot,
}
