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
    /// Run a server's jobs on this machine. The first Ctrl-C or SIGTERM drains the runner, and the
    /// second interrupts its jobs
    Start(StartArgs),
    /// Create, list and revoke the keys of external runners
    Key(InTeam<KeyCommand>),
}

#[derive(Subcommand)]
pub(crate) enum KeyCommand {
    /// Create a key and print it. It is shown only once
    Create {
        /// The external pool whose jobs the key may run
        #[arg(long, value_name = "NAME")]
        pool: PoolName,
    },
    /// List keys
    List,
    /// Revoke a key, and stop the runners that use it
    Revoke { id: TokenId },
}

#[derive(Args)]
pub(crate) struct StartArgs {
    /// The key from `tfleet runner key create` [default: TFLEET_RUNNER_KEY]
    #[arg(long)]
    pub(crate) key: Option<String>,
    /// A file that holds the key
    #[arg(long, value_name = "FILE", conflicts_with = "key")]
    pub(crate) key_file: Option<PathBuf>,
    /// The server's URL [default: TFLEET_URL]
    #[arg(long)]
    pub(crate) url: Option<String>,
    /// Also trust the CA certificates in this file
    #[arg(long, value_name = "FILE")]
    pub(crate) ca_file: Option<PathBuf>,
    /// This machine's name in `runner list` [default: its host name]
    #[arg(long)]
    pub(crate) name: Option<RunnerName>,
    /// How many jobs to run at once
    #[arg(long, value_name = "N", default_value = "1")]
    pub(crate) jobs: NonZeroU8,
    /// How jobs run; `auto` is a sandbox, and `process` isolates nothing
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
