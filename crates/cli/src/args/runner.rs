//! The commands about runners.

use std::num::NonZeroU8;
use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use tfleet_types::{PoolName, ProviderName, RunnerName, TokenId};

use super::InTeam;

#[derive(Subcommand)]
pub(crate) enum RunnerCommand {
    /// List live runners
    List,
    /// Run a server's jobs on this machine. One signal drains it, and a second interrupts its jobs
    Start(StartArgs),
    /// Make, list and revoke the keys of external runners
    Key(InTeam<KeyCommand>),
}

#[derive(Subcommand)]
pub(crate) enum KeyCommand {
    /// Make a key, and print it this once
    Create {
        /// The external pool whose jobs it opens
        #[arg(long, value_name = "NAME")]
        pool: PoolName,
    },
    /// List keys
    List,
    /// Revoke a key, and end its runners
    Revoke { id: TokenId },
}

#[derive(Args)]
pub(crate) struct StartArgs {
    /// From `tfleet runner key create` [default: TFLEET_RUNNER_KEY]
    #[arg(long)]
    pub(crate) key: Option<String>,
    /// A file that holds the key
    #[arg(long, value_name = "FILE", conflicts_with = "key")]
    pub(crate) key_file: Option<PathBuf>,
    /// The server [default: TFLEET_URL]
    #[arg(long)]
    pub(crate) url: Option<String>,
    /// Trust the server's certificate from these CAs too
    #[arg(long, value_name = "FILE")]
    pub(crate) ca_file: Option<PathBuf>,
    /// What `runner list` calls this machine [default: its host name]
    #[arg(long)]
    pub(crate) name: Option<RunnerName>,
    /// How many jobs to run at once
    #[arg(long, value_name = "N", default_value = "1")]
    pub(crate) jobs: NonZeroU8,
    /// What each job runs in; `auto` is a sandbox, and `process` isolates nothing
    #[arg(long, env = "TFLEET_PROVIDER", default_value = "auto", value_parser = provider())]
    pub(crate) provider: ProviderName,
    /// Let sandboxes read this file or directory too
    #[arg(long, value_name = "PATH")]
    pub(crate) read_only: Vec<PathBuf>,
    /// Let sandboxes reach this machine's loopback and link-local addresses too
    #[arg(long)]
    pub(crate) host_network: bool,
}

pub(super) fn provider() -> impl TypedValueParser<Value = ProviderName> {
    PossibleValuesParser::new(["auto", "sandbox", "process"]).try_map(ProviderName::try_from)
}
