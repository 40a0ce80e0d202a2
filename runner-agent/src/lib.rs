//! The agent: it calls the control plane, claims a job, runs its stages and reports.
//!
//! Nothing connects to the agent from outside its machine, and it keeps its tokens only in memory.

mod cache;
mod changed_files;
mod checkpoint;
mod cloud_proxy;
mod control;
mod credentials;
mod fetching;
mod import;
mod job;
mod journal;
mod microvm;
pub mod moves;
mod pipeline;
mod relay;
mod results;
mod shutdown;
mod watchdog;
mod work_dir_lock;

use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, SystemTime};
use tfleet_files::Context;

pub use microvm::HookOptions;
use nix::unistd::{Pid, getsid, setsid};
use tfleet_api_types::{Claim, LaunchData, Register};
use tfleet_client::{Client, Route, nonce, pause};
use tfleet_types::{
    AgentVersion, MachineId, Problem, ProfileName, Timestamp, millis, parse_duration,
};
use tokio::runtime::Builder;
use tokio::sync::watch;

type Result<T> = std::result::Result<T, Problem>;

/// How long an idle agent keeps retrying a control plane that is unavailable.
const IDLE_PATIENCE: Duration = Duration::from_secs(120);
const LAUNCH_DATA_BYTES: u64 = 16 * 1024;

#[derive(Debug, Clone, clap::Subcommand)]
pub enum Command {
    /// Run jobs, reading launch data from standard input
    Run(Options),
    /// Serve a Lambda MicroVM's lifecycle hooks, and run jobs once the MicroVM has started
    Microvm(HookOptions),
    /// Print a profile's credentials in `credential_process` format (only inside a job)
    Credentials { profile: ProfileName },
    /// Connect standard input and output to the server's socket (on a microVM's host)
    Relay { socket: PathBuf },
}

#[derive(Debug, Clone, clap::Args)]
pub struct Options {
    /// The compute provider's id for this machine
    #[arg(long)]
    pub machine: MachineId,
    #[command(flatten)]
    pub directories: Directories,
    /// Read the launch data from this file, and not from standard input
    #[arg(long)]
    pub launch_file: Option<PathBuf>,
    /// How long to keep trying to report a job after a shutdown signal
    #[arg(long, default_value = "2s", value_parser = parse_duration)]
    pub last_chance: Duration,
    /// The EC2 metadata service to poll for a spot interruption notice
    #[arg(long, value_name = "URL")]
    pub spot_notices: Option<String>,
    /// Stop this user's other processes, including the engine, from reading the agent's memory
    #[arg(long)]
    pub shield: bool,
    /// Keep recent large source trees for later jobs (use if the bundles are on this disk anyway)
    #[arg(long)]
    pub spare_trees: bool,
    /// A read-only directory of providers that the server has unpacked
    #[arg(long)]
    pub unpacked_providers: Option<PathBuf>,
    /// Another directory that only this runner's jobs write to; it counts towards their disk limit
    #[arg(long)]
    pub own_dir: Vec<PathBuf>,
    /// A description of this runner, shown in each job's log
    #[arg(long)]
    pub about: Option<String>,
    /// Connect to the server through this Unix socket
    #[arg(long)]
    pub socket: Option<PathBuf>,
    /// A file of additional CA certificates to trust for the server
    #[arg(long)]
    pub ca_file: Option<PathBuf>,
}

#[derive(Debug, Clone, clap::Args)]
pub struct Directories {
    /// A directory that only this agent uses
    #[arg(long)]
    pub dir: PathBuf,
    /// The directory for workspaces' files; must be the same on every runner of a pool
    #[arg(long)]
    pub work_dir: PathBuf,
    /// Where downloaded engines are kept
    #[arg(long)]
    pub engine_dir: PathBuf,
}

struct Agent {
    options: Options,
    /// The command line that runs this program.
    program: Vec<String>,
    /// Our process id, if we lead a session that contains only our own descendants.
    session: Option<u32>,
    /// Turns true when the machine is told to shut down.
    shutdown: watch::Receiver<bool>,
}

/// Runs `command` in this process. `prefix` is the arguments before it on the command line.
pub fn main(command: Command, prefix: &[&str]) -> ExitCode {
    let done = own_command_line(prefix).and_then(|program| match command {
        Command::Run(options) => run(options, program),
        Command::Microvm(options) => {
            block_on(&mut Builder::new_current_thread(), microvm::serve(options, program))
        }
        Command::Relay { socket } => {
            relay::run(&socket);
            Ok(())
        }
        Command::Credentials { profile } => {
            let json =
                block_on(&mut Builder::new_current_thread(), credentials::ask_for(&profile))?;
            writeln!(std::io::stdout(), "{json}").map_err(failed)
        }
    });
    match done {
        Ok(()) => ExitCode::SUCCESS,
        Err(problem) => {
            eprintln!("error: {problem}");
            ExitCode::FAILURE
        }
    }
}

fn now() -> Timestamp {
    Timestamp::from_millis(millis(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()))
}

fn failed(error: impl ToString) -> Problem {
    Problem::failed(error.to_string())
}

fn own_command_line(prefix: &[&str]) -> Result<Vec<String>> {
    let program = std::env::current_exe().map_err(failed)?.to_string_lossy().into_owned();
    Ok([program].into_iter().chain(prefix.iter().map(|&word| word.to_owned())).collect())
}

fn block_on<T>(runtime: &mut Builder, work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = runtime.enable_all().build().map_err(failed)?;
    let done = runtime.block_on(work);
    runtime.shutdown_background();
    done
}

fn run(options: Options, program: Vec<String>) -> Result<()> {
    // Leave the launcher's terminal, whose Ctrl-C would reach the engine as a second interrupt.
    let _ = setsid();
    let session = (getsid(None) == Ok(Pid::this())).then(std::process::id);
    if options.shield {
        shield()?;
    }
    tfleet_process::adopt_orphans();
    let launch = read_launch_data(options.launch_file.as_deref())?;
    // A job's own work may block the main thread; heartbeats and uploads run on the others.
    block_on(Builder::new_multi_thread().worker_threads(2), async {
        let shutdown = shutdown::listen(options.spot_notices.clone())?;
        Agent { options, program, session, shutdown }.serve(launch).await
    })
}

/// Marks this process as non-dumpable, so that only root can trace it or read its memory.
#[cfg(target_os = "linux")]
pub fn shield() -> Result<()> {
    nix::sys::prctl::set_dumpable(false).map_err(failed)
}

/// Always fails, since shielding needs Linux.
#[cfg(not(target_os = "linux"))]
pub fn shield() -> Result<()> {
    Err(Problem::invalid("--shield works on Linux only"))
}

fn read_launch_data(file: Option<&std::path::Path>) -> Result<LaunchData> {
    let input: Box<dyn Read> = match file {
        Some(path) => Box::new(std::fs::File::open(path).doing("read", path)?),
        None => Box::new(std::io::stdin().lock()),
    };
    let place = file.map_or("standard input".into(), |it| it.display().to_string());
    serde_json::from_reader(input.take(LAUNCH_DATA_BYTES))
        .map_err(|_| Problem::invalid(format!("{place} does not hold launch data")))
}

impl Agent {
    async fn serve(&self, launch: LaunchData) -> Result<()> {
        let Options { machine, socket, ca_file, .. } = self.options.clone();
        let client = Client::by(&Route { socket, ca_file }, &launch.api_url, launch.launch_token)?
            .retrying_for(IDLE_PATIENCE);
        let request = Register { nonce: nonce(), machine, build: AgentVersion::ours() };
        let Some(registered) = self.unless_shut_down(client.register(&request)).await else {
            return Ok(());
        };
        let client = client.with_token(registered?.runner_token);
        while let Some(claim) = self.unless_shut_down(client.claim()).await {
            match claim? {
                Claim::Run(assignment) => {
                    let (job, workspace) = (assignment.job.clone(), &assignment.workspace);
                    // Ignore write errors: the job must go on even if nobody reads standard error.
                    let _ = writeln!(std::io::stderr(), "{job} has begun in workspace {workspace}");
                    let next = job::run(self, &client, *assignment).await?;
                    let _ = writeln!(std::io::stderr(), "{job} has ended");
                    if next.is_break() {
                        break;
                    }
                }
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
