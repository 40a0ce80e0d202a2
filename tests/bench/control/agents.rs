//! A compute provider whose machines are tasks. Each speaks the agent's protocol over HTTP, and
//! reports every job as done at once.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use async_trait::async_trait;
use parking_lot::Mutex;
use tfleet_api_types::{
    Claim, LaunchData, Outcome, PermitRequest, ProgressUpdate, Register, Report,
};
use tfleet_client::{Client, nonce};
use tfleet_ports::{Clock, Compute, LaunchKey, Shape, SystemClock, Terminated, Unavailable};
use tfleet_types::{AgentVersion, LaunchError, Machine, MachineId, PlanSummary, Problem, Progress};
use tokio::sync::watch;

#[derive(Default)]
pub(crate) struct Agents {
    machines: Mutex<BTreeMap<MachineId, Machine>>,
    finished: watch::Sender<usize>,
    /// Shared, because creating a client reads the system's CAs, which the benchmark must not
    /// count.
    client: OnceLock<Client>,
}

impl Agents {
    pub(crate) async fn have_finished(&self, jobs: usize) {
        self.finished.subscribe().wait_for(|&count| count >= jobs).await.unwrap();
    }
}

async fn work(
    client: Client,
    machine: MachineId,
    finished: watch::Sender<usize>,
) -> Result<(), Problem> {
    let registered =
        client.register(&Register { nonce: nonce(), machine, build: AgentVersion::ours() }).await?;
    let client = client.with_token(registered.runner_token);
    let report = Report {
        outcome: Outcome::Succeeded,
        progress: Progress {
            revision: 1,
            plan: Some(PlanSummary::default()),
            ..Progress::default()
        },
        log_chunks: 0,
        artifacts: Default::default(),
        state: None,
        errored_state: None,
        state_may_lack_resources: false,
    };
    loop {
        match client.claim().await? {
            Claim::Run(job) => {
                let client = client.with_token(job.job_token);
                if job.kind.is_change() {
                    let update = ProgressUpdate { progress: Progress::default(), log_chunks: 0 };
                    client.permit(&PermitRequest { nonce: nonce(), update }).await?;
                }
                client.finish(&report).await?;
            }
            Claim::Wait { .. } => continue,
            Claim::Exit => return Ok(()),
        }
        finished.send_modify(|count| *count += 1);
    }
}

#[async_trait]
impl Compute for Agents {
    async fn launch(
        &self,
        key: &LaunchKey,
        _: &Shape,
        data: &LaunchData,
    ) -> Result<MachineId, LaunchError> {
        let (id, runner) = (MachineId::from(&key.runner), Some(key.runner.clone()));
        let machine = Machine {
            id: id.clone(),
            runner,
            started_at: SystemClock.now(),
            stopped: false,
            obstacle: None,
        };
        if self.machines.lock().insert(id.clone(), machine).is_none() {
            let client = self.client.get_or_init(|| Client::new(&data.api_url, nonce()).unwrap());
            let working = work(
                client.with_token(data.launch_token.clone()),
                id.clone(),
                self.finished.clone(),
            );
            tokio::spawn(async {
                working.await.inspect_err(|problem| eprintln!("an agent failed: {problem}"))
            });
        }
        Ok(id)
    }

    async fn list(&self) -> Result<Vec<Machine>, Unavailable> {
        Ok(self.machines.lock().values().cloned().collect())
    }

    async fn terminate(&self, machines: &[MachineId]) -> Result<Terminated, Unavailable> {
        self.machines.lock().retain(|id, _| !machines.contains(id));
        Ok(Terminated { dead: machines.to_vec(), unknown: Vec::new() })
    }
}
