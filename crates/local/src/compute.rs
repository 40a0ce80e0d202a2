//! The process provider: a machine is a directory and the processes that descend from its agent.
//! It isolates nothing.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use parking_lot::Mutex;
use tfleet_model::config::Environment;
use tfleet_model::wire::{LaunchData, SALVAGE_DIR};
use tfleet_model::{Digest, LaunchError, Machine, MachineId, PoolName, Timestamp, limits};
use tfleet_ports::{
    BlobKey, Blobs, Compute, Function, LaunchKey, Queue, Shape, Terminated, Unavailable,
};
use tfleet_process::{Family, MARK};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};
use tokio::sync::watch;

use crate::blocking;
use crate::durable::{create_private_dir, if_found, names_in};

const PID_FILE: &str = "pid";
const LOG_FILE: &str = "agent.log";
/// Its age is the time since the machine was first asked to stop.
const STOPPING_FILE: &str = "stopping";
/// An agent whose job is over is already on its way out, and needs no signal.
const EXIT_WAIT: Duration = Duration::from_millis(250);

pub struct ProcessSettings {
    /// Holds a directory for each machine.
    pub dir: PathBuf,
    /// The agent and its arguments, to which `--dir` and `--machine` are added.
    pub program: PathBuf,
    pub args: Vec<OsString>,
    /// What of our environment each pool's agents get.
    pub environments: BTreeMap<PoolName, Environment>,
    /// How long a machine that was asked to stop has before it is killed.
    pub stop_grace: Duration,
}

pub struct ProcessCompute {
    settings: ProcessSettings,
    blobs: Arc<dyn Blobs>,
    queue: Arc<dyn Queue>,
    /// The running agents that this process started. Each channel closes when its agent exits.
    children: Arc<Mutex<BTreeMap<MachineId, watch::Receiver<()>>>>,
}

impl ProcessCompute {
    pub fn new(settings: ProcessSettings, blobs: Arc<dyn Blobs>, queue: Arc<dyn Queue>) -> Self {
        Self { settings, blobs, queue, children: Arc::default() }
    }

    fn dir(&self, machine: &MachineId) -> PathBuf {
        self.settings.dir.join(machine.as_str())
    }

    /// Starts the machine's agent. None if that was done before.
    fn start(&self, machine: &MachineId, shape: &Shape) -> io::Result<Option<Child>> {
        let dir = self.dir(machine);
        create_private_dir(&self.settings.dir)?;
        match fs::create_dir(&dir) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
            other => other?,
        }
        let environment = self.settings.environments.get(&shape.pool).cloned().unwrap_or_default();
        let passed =
            |(name, _): &(OsString, _)| name.to_str().is_some_and(|n| environment.passes(n));
        let spawn = || {
            let log = File::create(dir.join(LOG_FILE))?;
            let mut child = Command::new(&self.settings.program)
                .args(&self.settings.args)
                .arg("--dir")
                .arg(&dir)
                .args(["--machine", machine.as_str()])
                .env_clear()
                .envs(std::env::vars_os().filter(passed))
                .env(MARK, machine.as_str())
                .stdin(Stdio::piped())
                .stdout(log.try_clone()?)
                .stderr(log)
                .spawn()?;
            let noted = fs::write(dir.join(PID_FILE), child.id().unwrap_or(0).to_string());
            if noted.is_err() {
                child.start_kill()?;
            }
            noted.map(|()| Some(child))
        };
        spawn().inspect_err(|_| drop(fs::remove_dir_all(&dir)))
    }

    fn watch(&self, machine: MachineId, mut child: Child, alive: watch::Sender<()>) {
        let (children, queue) = (Arc::clone(&self.children), Arc::clone(&self.queue));
        let log = self.dir(&machine).join(LOG_FILE);
        tokio::spawn(async move {
            if let Ok(status) = child.wait().await
                && !status.success()
            {
                let log = tokio::fs::read_to_string(log).await.unwrap_or_default();
                let last_words = log.lines().next_back().unwrap_or_default();
                tracing::warn!(%machine, %status, last_words, "an agent failed");
            }
            children.lock().remove(&machine);
            drop(alive);
            let _ = queue.wake(Function::ScaleDown).await;
        });
    }

    async fn family(&self, machine: &MachineId) -> Result<Family, Unavailable> {
        let (pid_file, machine) = (self.dir(machine).join(PID_FILE), machine.clone());
        blocking(move || {
            let agent = fs::read_to_string(pid_file).ok().and_then(|pid| pid.parse().ok());
            Ok(Family::of(machine.as_str(), agent))
        })
        .await
    }

    /// True once no process is left and the directory is salvaged and gone.
    async fn end(&self, machine: &MachineId) -> Result<bool, Unavailable> {
        let dir = self.dir(machine);
        let failed = |error| Unavailable::because(format!("clear {}", dir.display()), error);
        let child = self.children.lock().get(machine).cloned();
        if let Some(mut alive) = child {
            let _ = tokio::time::timeout(EXIT_WAIT, alive.changed()).await;
        }
        if !dir.exists() {
            return Ok(true);
        }

        let family = self.family(machine).await?;
        let stopping = dir.join(STOPPING_FILE);
        let waited = modified(&stopping).ok().map(|at| at.elapsed().unwrap_or_default());
        if family.is_working() && waited.is_none_or(|waited| waited < self.settings.stop_grace) {
            if waited.is_none() {
                File::create(&stopping).map_err(failed)?;
                family.ask_to_stop();
            }
            return Ok(false);
        }
        if !blocking(move || Ok::<_, Unavailable>(family.kill())).await? {
            return Ok(false);
        }
        self.salvage(machine).await?;
        if_found(tokio::fs::remove_dir_all(&dir).await).map_err(failed)?;
        Ok(true)
    }

    async fn salvage(&self, machine: &MachineId) -> Result<(), Unavailable> {
        let dir = self.dir(machine).join(SALVAGE_DIR);
        let save = async || -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
            for name in names_in::<String>(&dir, "")? {
                let path = dir.join(name);
                let size = if_found(fs::metadata(&path))?.map_or(0, |meta| meta.len());
                // The engine's output may be of any size, and the log has most of it.
                if path.extension().is_some_and(|kind| kind == "log")
                    && size > limits::LOG_HEAD_BYTES
                {
                    continue;
                }
                limits::check("a state", size, limits::STATE_BYTES)?;
                if size > 0 {
                    let state = tokio::fs::read(path).await?;
                    let key = BlobKey::salvage(machine).join(Digest::of(&state))?;
                    self.blobs.put(&key, state.into()).await?;
                }
            }
            Ok(())
        };
        save()
            .await
            .map_err(|error| Unavailable::because(format!("salvage {}", dir.display()), error))
    }
}

fn modified(path: &Path) -> io::Result<std::time::SystemTime> {
    fs::metadata(path)?.modified()
}

#[async_trait]
impl Compute for ProcessCompute {
    async fn launch(
        &self,
        key: &LaunchKey,
        shape: &Shape,
        data: &LaunchData,
    ) -> Result<MachineId, LaunchError> {
        let machine = MachineId::from(&key.runner);
        let data = serde_json::to_vec(data).map_err(|e| LaunchError::Invalid(e.to_string()))?;
        let (alive, watcher) = watch::channel(());
        let started = {
            // Under the lock, so that `list` never sees the directory without its agent.
            let mut children = self.children.lock();
            let started = self.start(&machine, shape);
            if matches!(started, Ok(Some(_))) {
                children.insert(machine.clone(), watcher);
            }
            started
        };
        let started = started.map_err(|error| {
            let reason = format!("could not start {}: {error}", self.settings.program.display());
            match error.kind() {
                ErrorKind::NotFound | ErrorKind::PermissionDenied => LaunchError::Invalid(reason),
                _ => LaunchError::NoCapacity(reason),
            }
        })?;
        if let Some(mut child) = started {
            // On standard input the token is on no command line and in no file. If the write
            // fails the agent has exited, which `list` shows.
            if let Some(mut stdin) = child.stdin.take() {
                let _ = stdin.write_all(&data).await;
            }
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
            machines.push(Machine { runner: id.as_str().parse().ok(), id, started_at, stopped });
        }
        Ok(machines)
    }

    async fn terminate(&self, machines: &[MachineId]) -> Result<Terminated, Unavailable> {
        let ended = join_all(machines.iter().map(|machine| self.end(machine))).await;
        let confirmed = |(machine, ended): (&MachineId, Result<bool, Unavailable>)| {
            let ended = ended.inspect_err(|error| tracing::warn!(%machine, %error, "not ended"));
            (ended == Ok(true)).then(|| machine.clone())
        };
        let dead = machines.iter().zip(ended).filter_map(confirmed).collect();
        Ok(Terminated { dead, unknown: Vec::new() })
    }
}
