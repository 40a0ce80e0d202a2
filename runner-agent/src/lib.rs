//! The agent: it calls the control plane, claims a job, runs its stages and reports.
//!
//! Nothing calls it from outside its machine, and it holds its tokens in memory alone.

mod cache;
mod changed_files;
mod checkpoint;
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

/// How long an agent with no job waits for a control plane that is away.
const IDLE_PATIENCE: Duration = Duration::from_secs(120);
const LAUNCH_DATA_BYTES: u64 = 16 * 1024;

#[derive(Debug, Clone, clap::Subcommand)]
pub enum Command {
    /// Run jobs, with launch data from standard input
    Run(Options),
    /// Answer a Lambda MicroVM's lifecycle hooks, and run jobs once it has started
    Microvm(HookOptions),
    /// Within a job, print a profile's credentials as a `credential_process` does
    Credentials { profile: ProfileName },
    /// On a microVM's host, join standard input and output to the server's socket
    Relay { socket: PathBuf },
}

#[derive(Debug, Clone, clap::Args)]
pub struct Options {
    /// The provider's id for this machine
    #[arg(long)]
    pub machine: MachineId,
    #[command(flatten)]
    pub directories: Directories,
    /// How long to go on trying to report once the machine is told to end
    #[arg(long, default_value = "2s", value_parser = parse_duration)]
    pub last_chance: Duration,
    /// The EC2 metadata service, to watch for a spot notice
    #[arg(long, value_name = "URL")]
    pub spot_notices: Option<String>,
    /// Keep this user's other processes, the engine among them, out of the agent's memory
    #[arg(long)]
    pub shield: bool,
    /// Keep the last large trees for later jobs, where the bundles lie on this disk anyway
    #[arg(long)]
    pub spare_trees: bool,
    /// Another directory that only this runner's jobs write to, and that counts towards their limit
    #[arg(long)]
    pub own_dir: Vec<PathBuf>,
    /// What kind of runner this is, for each job's log
    #[arg(long)]
    pub about: Option<String>,
    /// Reach the server by this Unix socket
    #[arg(long)]
    pub socket: Option<PathBuf>,
    /// Trust the server's certificate from these CAs too
    #[arg(long)]
    pub ca_file: Option<PathBuf>,
}

#[derive(Debug, Clone, clap::Args)]
pub struct Directories {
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
    /// The command line that runs this program.
    program: Vec<String>,
    /// Our process id, if we lead a session that holds nothing but our own descendants.
    session: Option<u32>,
    /// Turns true when the machine is told to end.
    shutdown: watch::Receiver<bool>,
}

/// Runs `command` as this process. `prefix` is what comes before it on this program's command line.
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
    // Apart from the launcher's terminal, whose Ctrl-C would reach the engine as a second interrupt.
    let _ = setsid();
    let session = (getsid(None) == Ok(Pid::this())).then(std::process::id);
    if options.shield {
        shield()?;
    }
    tfleet_process::adopt_orphans();
    let launch = read_launch_data()?;
    // A job's own work may block the main thread; heartbeats and uploads run on the others.
    block_on(Builder::new_multi_thread().worker_threads(2), async {
        let shutdown = shutdown::listen(options.spot_notices.clone())?;
        Agent { options, program, session, shutdown }.serve(launch).await
    })
}

/// Only root can trace a process that cannot dump core, or read its memory.
#[cfg(target_os = "linux")]
pub fn shield() -> Result<()> {
    nix::sys::prctl::set_dumpable(false).map_err(failed)
}

/// Only Linux has a way.
#[cfg(not(target_os = "linux"))]
pub fn shield() -> Result<()> {
    Err(Problem::invalid("--shield works on Linux only"))
}

fn read_launch_data() -> Result<LaunchData> {
    let data = serde_json::from_reader(std::io::stdin().lock().take(LAUNCH_DATA_BYTES));
    data.map_err(|_| Problem::invalid("standard input does not hold launch data"))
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
                    // Whoever read our log may be gone, and the job goes on.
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
