//! `runner start`: runs the jobs of a server's external pool on this machine.
//!
//! For each job, this process enrols a runner and starts a new agent, which never sees the runner
//! key. Once the agent and all its processes are dead, this process reports that to the server, and
//! uploads the files that the agent left.

mod relay;
mod setup;

use std::fs;
use std::num::NonZeroU8;
use std::path::PathBuf;
use std::time::Duration;

use futures_util::future::join_all;
use tfleet_api_types::{Departure, Enrol, Enrolled, LaunchData, SalvageLabel};
use tfleet_client::{Client, Payload};
use tfleet_files::Context;
use tfleet_local::{FileBlobs, HostCompute};
use tfleet_ports::{BlobKey, Blobs, Compute, LaunchKey, Shape};
use tfleet_types::{
    AgentVersion, MachineId, Problem, ProblemCode, ProviderName, RunnerId, RunnerName, Secret,
};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// An agent that fails at once must not be replaced in a tight loop.
const SHORTEST_RUNNER_LIFE: Duration = Duration::from_secs(1);
const SUSPENSION_POLL: Duration = Duration::from_secs(1);
const DEATH_POLL: Duration = Duration::from_millis(200);

#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
enum Phase {
    Working,
    /// Running jobs continue, and no new job is taken.
    Draining,
    /// Running jobs are interrupted.
    Stopping,
}

struct Host {
    client: Client,
    url: String,
    name: RunnerName,
    compute: HostCompute,
    /// The files that dead agents left, kept until the server has them.
    salvage: FileBlobs,
    /// A directory with a file for each runner whose exit has not been reported to the server.
    unreported: PathBuf,
    phase: watch::Sender<Phase>,
}

/// The flags of `tfleet runner start`.
pub struct Options {
    pub url: String,
    pub key: Secret,
    pub ca_file: Option<PathBuf>,
    pub name: RunnerName,
    pub jobs: NonZeroU8,
    pub provider: ProviderName,
    pub read_only: Vec<PathBuf>,
    pub host_network: bool,
}

/// Takes jobs until `interrupted` returns. A second interrupt stops the running jobs too.
pub async fn run(options: Options, mut interrupted: impl AsyncFnMut()) -> Result<(), Problem> {
    let (host, _lock) = Host::open(&options).await?;
    let (mut earlier, jobs) = (host.unreported_runners()?, usize::from(options.jobs.get()));
    let slots = (0..jobs.max(earlier.len())).map(|slot| host.work(earlier.pop(), slot < jobs));
    let on_interrupts = async {
        for (phase, news) in [
            (Phase::Draining, "draining: running jobs go on; signal again to interrupt them"),
            (Phase::Stopping, "interrupting running jobs"),
        ] {
            interrupted().await;
            tracing::info!("{news}");
            host.become_at_least(phase);
        }
        std::future::pending().await
    };
    let ended = tokio::select! {
        ended = join_all(slots) => ended,
        never = on_interrupts => never,
    };
    ended.into_iter().collect::<Result<(), Problem>>()?;
    tracing::info!("stopped");
    Ok(())
}

fn failed(error: impl ToString) -> Problem {
    Problem::failed(error.to_string())
}

impl Host {
    fn become_at_least(&self, phase: Phase) {
        self.phase.send_modify(|now| *now = if phase > *now { phase } else { *now });
    }

    async fn until(&self, phase: Phase) {
        let _ = self.phase.subscribe().wait_for(|now| *now >= phase).await;
    }

    fn unreported_runners(&self) -> Result<Vec<RunnerId>, Problem> {
        let files = fs::read_dir(&self.unreported).doing("read", &self.unreported)?;
        Ok(files.flatten().filter_map(|file| file.file_name().to_str()?.parse().ok()).collect())
    }

    /// Runs one job slot. First supervises the runner that an `earlier` process left, if any, and
    /// then starts one runner after another.
    async fn work(&self, earlier: Option<RunnerId>, takes_more: bool) -> Result<(), Problem> {
        let run = async {
            if let Some(runner) = earlier {
                tracing::info!(%runner, "supervising a runner left by the previous `runner start`");
                self.supervise(&runner).await?;
            }
            let offer = Enrol { name: self.name.clone(), build: AgentVersion::ours() };
            while takes_more && *self.phase.borrow() == Phase::Working {
                let Some(enrolled) = self.retry(|| self.client.enrol(&offer)).await? else {
                    break;
                };
                let (runner, began) = (enrolled.runner.clone(), Instant::now());
                let launched = self.launch(enrolled).await;
                self.supervise(&runner).await.and(launched)?;
                sleep_until(began + SHORTEST_RUNNER_LIFE).await;
            }
            Ok(())
        };
        run.await.inspect_err(|_| self.become_at_least(Phase::Draining))
    }

    /// Repeats `call` while the server is unavailable or rate-limits it. Returns `None` if draining
    /// starts first.
    async fn retry<T, F>(&self, call: impl Fn() -> F) -> Result<Option<T>, Problem>
    where
        F: Future<Output = Result<T, Problem>>,
    {
        let mut told = None;
        loop {
            let problem = match call().await {
                Err(it)
                    if matches!(it.code, ProblemCode::Unavailable | ProblemCode::RateLimited) =>
                {
                    it
                }
                answer => return answer.map(Some),
            };
            if told.replace(problem.clone()).as_ref() != Some(&problem) {
                tracing::warn!("waiting: {problem}");
            }
            tokio::select! {
                () = sleep(RETRY_PAUSE) => {}
                () = self.until(Phase::Draining) => return Ok(None),
            }
        }
    }

    async fn launch(
        &self,
        Enrolled { runner, launch_token, key }: Enrolled,
    ) -> Result<(), Problem> {
        let note = self.unreported.join(runner.as_str());
        fs::write(&note, "").doing("write", &note)?;
        let data = LaunchData { api_url: self.url.clone(), runner: runner.clone(), launch_token };
        let launch = LaunchKey { runner, attempt: 1 };
        self.compute.launch(&launch, &Shape::default(), &data).await.map_err(failed)?;
        tracing::info!(runner = %launch.runner, team = %key.team, pool = %key.pool, "ready for a job");
        Ok(())
    }

    async fn supervise(&self, runner: &RunnerId) -> Result<(), Problem> {
        let machine = MachineId::from(runner);
        let dismiss = async {
            self.until(Phase::Draining).await;
            // Only the server can rule out that a job is on its way to an idle agent. Keep asking,
            // because a job that is canceled before it begins leaves the agent idle.
            loop {
                let _ = self.client.dismiss(runner).await;
                sleep(RETRY_PAUSE).await;
            }
        };
        let machines = std::slice::from_ref(&machine);
        // A suspended agent cannot receive a force-cancel, so poll the server on its behalf.
        let kill_when_told = async {
            loop {
                sleep(SUSPENSION_POLL).await;
                if self.compute.is_suspended(&machine)
                    && self.client.runner_directive(runner).await.is_ok_and(|order| order.kill)
                {
                    break self.compute.kill(machines).await;
                }
            }
        };
        tokio::select! {
            killed = kill_when_told => drop(killed.map_err(failed)?),
            () = self.compute.stopped(&machine) => {}
            () = self.until(Phase::Stopping) => {}
            () = dismiss => {}
        }
        while self.compute.terminate(machines).await.map_err(failed)?.dead.is_empty() {
            sleep(DEATH_POLL).await;
        }
        if self.retry(|| self.report(runner)).await?.is_none() {
            tracing::warn!(%runner, "the next start will report its end");
        }
        Ok(())
    }

    async fn report(&self, runner: &RunnerId) -> Result<(), Problem> {
        let found = self.salvage.list(&BlobKey::salvage(&runner.into())).await.map_err(failed)?;
        let (mut departure, mut files) = (Departure::default(), Vec::new());
        for key in &found {
            let file = self.salvage.get(key).await.map_err(failed)?.unwrap_or_default();
            match serde_json::from_slice::<SalvageLabel>(&file) {
                Ok(label) => departure.job = Some(label.job),
                Err(_) => files.push(Payload::Bytes(file)),
            }
        }
        if let Some(job) = &departure.job {
            tracing::warn!(%runner, %job, "its agent died; handing over what it left");
            for file in &files {
                departure.files.push(self.client.salvage_upload(runner, job.clone(), file).await?);
            }
        }
        self.client.depart(runner, &departure).await?;
        for key in &found {
            self.salvage.delete(key).await.map_err(failed)?;
        }
        tfleet_files::remove_tree(&self.unreported.join(runner.as_str()))
    }
}
