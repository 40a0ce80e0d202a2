//! The agent: it calls the control plane, claims a job, runs its stages and reports.
//!
//! It has no inbound port, and holds its tokens in memory alone.

mod checkpoint;
mod control;
mod job;
mod journal;
mod pipeline;
mod turn;

use std::io::Read;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use tfleet_client::{Client, nonce, pause};
use tfleet_model::wire::{Claim, LaunchData, Register};
use tfleet_model::{MachineId, Problem};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;

type Result<T> = std::result::Result<T, Problem>;

/// How long an agent with no job waits for a control plane that is away.
const IDLE_PATIENCE: Duration = Duration::from_secs(120);
const LAUNCH_DATA_BYTES: u64 = 16 * 1024;

#[derive(Debug, Clone, clap::Args)]
pub struct Options {
    /// The provider's id for this machine
    #[arg(long)]
    pub machine: MachineId,
    /// A directory for this agent alone
    #[arg(long)]
    pub dir: PathBuf,
    /// Where workspaces' trees go; the same on every runner of a pool
    #[arg(long)]
    pub work_dir: PathBuf,
    /// Where downloaded engines are kept
    #[arg(long)]
    pub engine_dir: PathBuf,
}

struct Agent {
    options: Options,
    /// Our process id, if we lead a session that holds nothing but our own descendants.
    session: Option<u32>,
    /// Turns true when the machine is told to end.
    shutdown: watch::Receiver<bool>,
}

/// Runs an agent as this process, with launch data from standard input.
pub fn main(options: Options) -> ExitCode {
    // Apart from the launcher's terminal, whose Ctrl-C would reach the engine as a second interrupt.
    let session = nix::unistd::setsid().ok().map(|_| std::process::id());
    // A job's own work may block the main thread; heartbeats and uploads run on the others.
    let runtime =
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build();
    let served = runtime.map_err(|error| Problem::failed(error.to_string())).and_then(|runtime| {
        let launch = read_launch_data()?;
        let served = runtime.block_on(async {
            Agent { options, session, shutdown: listen_for_shutdown()? }.serve(launch).await
        });
        runtime.shutdown_background();
        served
    });
    match served {
        Ok(()) => ExitCode::SUCCESS,
        Err(problem) => {
            eprintln!("error: {problem}");
            ExitCode::FAILURE
        }
    }
}

fn read_launch_data() -> Result<LaunchData> {
    let data = serde_json::from_reader(std::io::stdin().lock().take(LAUNCH_DATA_BYTES));
    data.map_err(|_| Problem::invalid("standard input does not hold launch data"))
}

fn listen_for_shutdown() -> Result<watch::Receiver<bool>> {
    let listen = |kind| signal(kind).map_err(|error| Problem::failed(error.to_string()));
    let (mut terminate, mut interrupt) =
        (listen(SignalKind::terminate())?, listen(SignalKind::interrupt())?);
    let (tell, shutdown) = watch::channel(false);
    tokio::spawn(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tell.send_replace(true);
    });
    Ok(shutdown)
}

impl Agent {
    async fn serve(&self, launch: LaunchData) -> Result<()> {
        let client =
            Client::new(&launch.api_url, launch.launch_token)?.with_patience(IDLE_PATIENCE);
        let request = Register { nonce: nonce(), machine: self.options.machine.clone() };
        let Some(registered) = self.unless_shut_down(client.register(&request)).await else {
            return Ok(());
        };
        let client = client.with_token(registered?.runner_token);
        while let Some(claim) = self.unless_shut_down(client.claim()).await {
            match claim? {
                Claim::Run(assignment) => job::run(self, &client, *assignment).await?,
                Claim::Wait { retry_after } => {
                    self.unless_shut_down(tokio::time::sleep(pause(retry_after))).await;
                }
                Claim::Exit => break,
            }
        }
        Ok(())
    }

    async fn unless_shut_down<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let mut shutdown = self.shutdown.clone();
        tokio::select! {
            biased;
            _ = shutdown.wait_for(|&down| down) => None,
            done = work => Some(done),
        }
    }
}
