//! `runner start`.

use std::process::ExitCode;

use tfleet_external_runner::Options;
use tfleet_files::read_text;
use tfleet_types::{ProviderName, RunnerName, Secret};

use super::Outcome;
use crate::args::StartArgs;
use crate::connection::{server_url, setting};
use crate::failure::Failure;
use crate::follow::Interrupts;

const KEY_FILE_BYTES: u64 = 4096;

pub(super) async fn start(args: StartArgs) -> Outcome {
    let mut interrupts = Interrupts::listen()?;
    let no_server = || Failure::usage("the runner has no server", "give --url, or set TFLEET_URL");
    let url = args.url.clone().or_else(server_url).ok_or_else(no_server)?;
    let (key, name) = (key(&args)?, name(&args)?);
    if args.key.is_some() && args.provider == ProviderName::process() {
        tracing::warn!("jobs can read --key from the list of processes; set TFLEET_RUNNER_KEY");
    }
    let StartArgs { ca_file, jobs, provider, read_only, host_network, .. } = args;
    let options = Options { url, key, ca_file, name, jobs, provider, read_only, host_network };
    tfleet_external_runner::run(options, async || interrupts.next().await).await?;
    Ok(ExitCode::SUCCESS)
}

fn key(args: &StartArgs) -> Result<Secret, Failure> {
    let key = match (&args.key, &args.key_file) {
        (Some(key), _) => Some(key.clone()),
        (_, Some(file)) => Some(read_text(file, KEY_FILE_BYTES)?),
        _ => setting("TFLEET_RUNNER_KEY"),
    };
    let key = key.filter(|key| !key.trim().is_empty());
    let hint = "give --key or --key-file, or set TFLEET_RUNNER_KEY";
    Ok(key.ok_or_else(|| Failure::usage("the runner has no key", hint))?.trim().into())
}

fn name(args: &StartArgs) -> Result<RunnerName, Failure> {
    let host = || nix::unistd::gethostname().ok()?.to_str()?.parse().ok();
    let unusable =
        || Failure::usage("this machine's host name is not a valid runner name", "give --name");
    args.name.clone().or_else(host).ok_or_else(unusable)
}
