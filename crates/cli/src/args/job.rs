//! The arguments of `tfleet job`.

use std::path::PathBuf;

use clap::{Args, Subcommand, ValueEnum};
use tfleet_types::{JobId, JobStatus, WorkspaceName};

use super::{CountArgs, one_of};

#[derive(Subcommand)]
pub(crate) enum JobCommand {
    /// List jobs, newest first
    List {
        /// Only this workspace's jobs
        #[arg(long, value_name = "NAME")]
        workspace: Option<WorkspaceName>,
        /// Only jobs with this status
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
        /// Print the log so far, and exit
        #[arg(long)]
        no_follow: bool,
    },
    /// Print a job's diff; with --json, the engine's plan JSON, which includes secrets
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
        /// Kill the engine. Resources that it was creating may be missing from the state
        #[arg(long)]
        force: bool,
    },
    /// Wait until a job ends, and fail unless it succeeded
    Wait { job: JobId },
}

#[derive(Args)]
pub(crate) struct FilesArgs {
    pub(crate) job: JobId,
    /// Print this file. Give the path as the list shows it
    pub(crate) path: Option<String>,
    /// Write and remove the files in this directory, treated as the top of the job's source
    #[arg(long, value_name = "DIR", conflicts_with = "path")]
    pub(crate) into: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(crate) enum Notation {
    Mermaid,
    Dot,
}
