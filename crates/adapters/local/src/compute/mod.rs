//! The providers whose machines are on this host. Each machine is a directory and the processes
//! that descend from one command, so a server that restarts finds it again.

mod mounts;
mod network;
mod process;
mod qemu;
mod salvage;
mod sandbox;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;
use tfleet_types::HostId;

use async_trait::async_trait;
use futures_util::future::join_all;
use parking_lot::Mutex;
pub use process::Processes;
pub use qemu::{Accelerator, Qemu, QemuSettings};
pub use sandbox::{SandboxSettings, Sandboxes};
use tfleet_api_types::LaunchData;
use tfleet_config::Environment;
use tfleet_ports::{Blobs, Compute, Function, LaunchKey, Queue, Shape, Terminated, Unavailable};
use tfleet_process::{MARK, RunnerProcesses};
use tfleet_types::{LaunchError, Machine, MachineId, Timestamp};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};
use tokio::sync::watch;

use self::salvage::Leftovers;
use crate::durable::{create_private_dir, last_line, names_in};
use crate::{Home, blocking};

const START_TIMEOUT: Duration = Duration::from_secs(20);
const PID_FILE: &str = "pid";
const LOG_FILE: &str = "agent.log";
/// This file's age is the time since the machine was first asked to stop.
const STOPPING_FILE: &str = "stopping";
/// How long to wait before signalling: an agent whose job is over is already exiting.
const EXIT_WAIT: Duration = Duration::from_millis(250);
/// How often to poll an agent that an earlier process started, since we cannot `wait` for it.
const EXIT_POLL: Duration = Duration::from_millis(500);

/// How to run the agent.
#[derive(Debug, Clone)]
pub struct AgentProgram {
    pub path: PathBuf,
    /// The arguments that come before `--dir`, `--machine` and the other per-machine options.
    pub args: Vec<OsString>,
}

impl AgentProgram {
    fn args_for(&self, machine: &MachineId, dir: &Path, home: &Home) -> Vec<OsString> {
        let options: [(&str, OsString); 4] = [
            ("--dir", dir.into()),
            ("--machine", machine.as_str().into()),
            ("--work-dir", home.work().into()),
            ("--engine-dir", home.engines().into()),
        ];
        let options = options.into_iter().flat_map(|(name, value)| [name.into(), value]);
        self.args.iter().cloned().chain(options).collect()
    }
}

/// A machine that is about to start.
pub struct MachineSpec<'a> {
    machine: &'a MachineId,
    /// A new directory that only this machine uses.
    dir: &'a Path,
    shape: &'a Shape,
    data: &'a LaunchData,
}

/// The part that differs between the process, sandbox and QEMU providers.
#[async_trait]
pub trait Launcher: Send + Sync {
    /// If the command's standard input is a pipe, it gets the launch data there.
    fn command(&self, spec: &MachineSpec<'_>, log: File) -> io::Result<Command>;

    /// The agent's process id, if the agent is not the command's own process.
    async fn agent(&self, _command: &mut Child) -> Option<u32> {
        None
    }

    fn ask_to_stop(&self, _dir: &Path, family: &RunnerProcesses) {
        family.ask_to_stop();
    }
}

/// The variables of this process that `environment` passes on to an agent.
fn passed(environment: &Environment) -> impl Iterator<Item = (OsString, OsString)> {
    std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(|n| environment.passes(n)))
}

/// Runs `command` to see whether it works. On failure, the error is its standard error.
async fn probe(mut command: Command) -> io::Result<()> {
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(START_TIMEOUT, output).await??;
    let said = String::from_utf8_lossy(&output.stderr).trim().replace('\n', "; ");
    if output.status.success() { Ok(()) } else { Err(io::Error::other(said)) }
}

pub struct HostSettings {
    /// Holds a directory for each machine.
    pub dir: PathBuf,
    /// How long a machine that was asked to stop has before it is killed.
    pub stop_grace: Duration,
    /// Whether agents write to our own standard error, in place of a file each.
    pub shares_log: bool,
    /// Where states salvaged from dead machines are stored.
    pub blobs: Arc<dyn Blobs>,
    pub queue: Arc<dyn Queue>,
}

pub struct HostCompute {
    launcher: Box<dyn Launcher>,
    settings: HostSettings,
    host: Option<HostId>,
    /// The running machines that this process started. Each channel closes when its command exits.
    children: Arc<Mutex<BTreeMap<MachineId, watch::Receiver<()>>>>,
}

impl HostCompute {
    pub fn new(launcher: impl Launcher + 'static, settings: HostSettings) -> Self {
        Self { launcher: Box::new(launcher), settings, host: None, children: Arc::default() }
    }

    /// Names this host, for a store that other servers share.
    #[must_use]
    pub fn on(self, host: Option<HostId>) -> Self {
        Self { host, ..self }
    }

    /// Resolves once the machine's agent has exited.
    pub async fn stopped(&self, machine: &MachineId) {
        self.command_exited(machine).await;
        while self.family(machine).await.is_ok_and(|family| family.has_agent()) {
            tokio::time::sleep(EXIT_POLL).await;
        }
    }

    /// Whether a signal has suspended the machine's agent, so that it cannot respond.
    pub fn is_suspended(&self, machine: &MachineId) -> bool {
        let pid = fs::read_to_string(self.dir(machine).join(PID_FILE));
        pid.ok().and_then(|pid| pid.parse().ok()).is_some_and(tfleet_process::is_suspended)
    }

    async fn command_exited(&self, machine: &MachineId) {
        let child = self.children.lock().get(machine).cloned();
        if let Some(mut alive) = child {
            let _ = alive.changed().await;
        }
    }

    fn dir(&self, machine: &MachineId) -> PathBuf {
        self.settings.dir.join(machine.as_str())
    }

    /// Starts the machine's command. Returns `None` if it was started before.
    fn start(&self, spec: &MachineSpec<'_>) -> io::Result<Option<Child>> {
        create_private_dir(&self.settings.dir)?;
        match fs::create_dir(spec.dir) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
            other => other?,
        }
        let spawn = || {
            let log = match self.settings.shares_log {
                true => io::stderr().as_fd().try_clone_to_owned()?.into(),
                false => File::create(spec.dir.join(LOG_FILE))?,
            };
            let mut command = self.launcher.command(spec, log)?;
            let mut child = command.env(MARK, spec.machine.as_str()).spawn().map_err(|error| {
                let program = Path::new(command.as_std().get_program()).display();
                io::Error::new(error.kind(), format!("could not start {program}: {error}"))
            })?;
            let noted = fs::write(spec.dir.join(PID_FILE), child.id().unwrap_or(0).to_string());
            if noted.is_err() {
                child.start_kill()?;
            }
            noted.map(|()| Some(child))
        };
        spawn().inspect_err(|_| drop(fs::remove_dir_all(spec.dir)))
    }

    /// Records the agent's pid and sends it the launch data. If that fails, the agent exits, and
    /// `list` reports it as stopped.
    async fn brief(&self, spec: &MachineSpec<'_>, child: &mut Child) -> io::Result<()> {
        let stdin = child.stdin.take();
        if let Some(agent) = self.launcher.agent(child).await {
            fs::write(spec.dir.join(PID_FILE), agent.to_string())?;
        }
        // Standard input keeps the token off the command line and out of files.
        match stdin {
            Some(mut stdin) => stdin.write_all(&serde_json::to_vec(spec.data)?).await,
            None => Ok(()),
        }
    }

    fn watch(&self, machine: MachineId, mut child: Child, alive: watch::Sender<()>) {
        let (children, queue) = (Arc::clone(&self.children), Arc::clone(&self.settings.queue));
        let log = self.dir(&machine).join(LOG_FILE);
        tokio::spawn(async move {
            if let Ok(status) = child.wait().await
                && !status.success()
            {
                let last_words = last_line(&log).unwrap_or_default();
                tracing::warn!(%machine, %status, last_words, "an agent failed");
            }
            children.lock().remove(&machine);
            drop(alive);
            let _ = queue.wake(Function::ScaleDown).await;
        });
    }

    async fn family(&self, machine: &MachineId) -> Result<RunnerProcesses, Unavailable> {
        let (pid_file, machine) = (self.dir(machine).join(PID_FILE), machine.clone());
        blocking(move || {
            let agent = fs::read_to_string(pid_file).ok().and_then(|pid| pid.parse().ok());
            Ok(RunnerProcesses::of(machine.as_str(), agent))
        })
        .await
    }

    /// Returns true once no process is left and the directory is salvaged and removed.
    async fn end(&self, machine: &MachineId, grace: Duration) -> Result<bool, Unavailable> {
        let dir = self.dir(machine);
        let failed = |error| Unavailable::because(format!("clear {}", dir.display()), error);
        let _ = tokio::time::timeout(EXIT_WAIT, self.command_exited(machine)).await;
        if !dir.exists() {
            return Ok(true);
        }

        let family = self.family(machine).await?;
        let stopping = dir.join(STOPPING_FILE);
        let waited = modified(&stopping).ok().map(|at| at.elapsed().unwrap_or_default());
        if family.is_working() && waited.unwrap_or_default() < grace {
            if waited.is_none() {
                File::create(&stopping).map_err(failed)?;
                self.launcher.ask_to_stop(&dir, &family);
            }
            return Ok(false);
        }
        if !blocking(move || Ok::<_, Unavailable>(family.kill())).await? {
            return Ok(false);
        }
        let leftovers = Leftovers::of(&dir);
        leftovers.salvage(machine, &*self.settings.blobs).await?;
        leftovers.clear().await.map_err(failed)?;
        Ok(true)
    }

    async fn end_all(&self, machines: &[MachineId], grace: Duration) -> Terminated {
        let ended = join_all(machines.iter().map(|machine| self.end(machine, grace))).await;
        let confirmed = |(machine, ended): (&MachineId, Result<bool, Unavailable>)| {
            let ended = ended.inspect_err(|error| tracing::warn!(%machine, %error, "not ended"));
            (ended == Ok(true)).then(|| machine.clone())
        };
        let dead = machines.iter().zip(ended).filter_map(confirmed).collect();
        Terminated { dead, unknown: Vec::new() }
    }
}

fn modified(path: &Path) -> io::Result<std::time::SystemTime> {
    fs::metadata(path)?.modified()
}

#[async_trait]
impl Compute for HostCompute {
    fn host(&self) -> Option<&HostId> {
        self.host.as_ref()
    }

    async fn launch(
        &self,
        key: &LaunchKey,
        shape: &Shape,
        data: &LaunchData,
    ) -> Result<MachineId, LaunchError> {
        let machine = MachineId::from(&key.runner);
        let spec = MachineSpec { machine: &machine, dir: &self.dir(&machine), shape, data };
        let (alive, watcher) = watch::channel(());
        let started = {
            // Under the lock, so that `list` never sees the directory without its agent.
            let mut children = self.children.lock();
            let started = self.start(&spec);
            if matches!(started, Ok(Some(_))) {
                children.insert(machine.clone(), watcher);
            }
            started
        };
        let started = started.map_err(|error| match error.kind() {
            ErrorKind::NotFound | ErrorKind::PermissionDenied | ErrorKind::InvalidInput => {
                LaunchError::Invalid(error.to_string())
            }
            _ => LaunchError::NoCapacity(error.to_string()),
        })?;
        if let Some(mut child) = started {
            let _ = self.brief(&spec, &mut child).await;
            self.watch(machine.clone(), child, alive);
        }
        Ok(machine)
    }

    async fn list(&self) -> Result<Vec<Machine>, Unavailable> {
        let dir = &self.settings.dir;
        let failed = |error| Unavailable::because(format!("list {}", dir.display()), error);
        let mut machines = Vec::new();
        for id in names_in::<MachineId>(dir, "").map_err(failed)? {
            let is_child = self.children.lock().contains_key(&id);
            let stopped = !is_child && !self.family(&id).await?.has_agent();
            let started = modified(&self.dir(&id).join(PID_FILE)).ok();
            let started = started.and_then(|at| jiff::Timestamp::try_from(at).ok());
            let started_at = started.map_or(Timestamp::from_millis(0), Timestamp::from);
            machines.push(Machine {
                runner: id.as_str().parse().ok(),
                id,
                started_at,
                stopped,
                obstacle: None,
            });
        }
        Ok(machines)
    }

    async fn terminate(&self, machines: &[MachineId]) -> Result<Terminated, Unavailable> {
        Ok(self.end_all(machines, self.settings.stop_grace).await)
    }

    async fn kill(&self, machines: &[MachineId]) -> Result<Terminated, Unavailable> {
        Ok(self.end_all(machines, Duration::ZERO).await)
    }
}
