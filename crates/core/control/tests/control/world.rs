//! The test fixture: a control plane on in-memory ports, with helpers that act as users and agents.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tfleet_api_types::*;
use tfleet_config::Config;
use tfleet_control::{Control, Error, Extensions, JobAccess, Result, RunnerAccess, Settings};
use tfleet_ports::contract::Transfer;
use tfleet_ports::memory::*;
use tfleet_ports::{Compute, Function, Ports};
use tfleet_types::*;

pub(crate) struct World {
    pub(crate) control: Control,
    pub(crate) store: Arc<MemoryStore>,
    pub(crate) blobs: Arc<MemoryBlobs>,
    pub(crate) queue: Arc<MemoryQueue>,
    pub(crate) compute: Arc<MemoryCompute>,
    pub(crate) roles: Arc<MemoryRoles>,
    pub(crate) secrets: Arc<MemorySecrets>,
    pub(crate) clock: Arc<ManualClock>,
    pub(crate) ports: Ports,
}

/// An agent that holds a lease.
pub(crate) struct Agent {
    pub(crate) machine: MachineId,
    pub(crate) runner: RunnerAccess,
    pub(crate) lease: JobAccess,
    pub(crate) assignment: Assignment,
}

pub(crate) fn user(role: Role) -> Principal {
    Principal::new(TeamName::default(), "user", role)
}

pub(crate) fn admin() -> Principal {
    user(Role::Admin)
}

pub(crate) fn request(operation: Operation, workspace: &str) -> JobRequest {
    let source = serde_json::json!({"type": "git", "url": "/repository"});
    let mut request = JobRequest::new(operation, serde_json::from_value(source).unwrap());
    request.workspace = Some(workspace.parse().unwrap());
    request
}

pub(crate) fn apply_of(plan: &JobId) -> JobRequest {
    JobRequest::new(Operation::Apply, Source::Plan { job: plan.clone() })
}

pub(crate) fn state(lineage: &str, serial: u64) -> String {
    format!(r#"{{"version":4,"lineage":"{lineage}","serial":{serial},"resources":[{{}}]}}"#)
}

pub(crate) fn report(outcome: Outcome) -> Report {
    let plan = Some(PlanSummary { has_changes: true, ..PlanSummary::default() });
    Report {
        outcome,
        progress: Progress { revision: 1, plan, ..Progress::default() },
        log_chunks: 0,
        artifacts: Artifacts::default(),
        state: None,
        errored_state: None,
        state_may_lack_resources: false,
    }
}

#[track_caller]
pub(crate) fn refusal<T>(result: Result<T>) -> Problem {
    match result {
        Err(Error::Refused(problem)) => problem,
        Err(other) => panic!("failed, and was not refused: {other}"),
        Ok(_) => panic!("was not refused"),
    }
}

fn control(ports: &Ports, config: &str, extensions: Extensions) -> Control {
    let config = Config::parse(config).unwrap();
    let settings =
        Settings { config, scope: Scope::Server, api_url: "api".into(), hold: Duration::ZERO };
    Control::new(ports.clone(), settings, extensions)
}

impl World {
    pub(crate) async fn new(config: &str) -> Self {
        Self::with(config, Extensions::default()).await
    }

    pub(crate) async fn with(config: &str, extensions: Extensions) -> Self {
        let clock = Arc::new(ManualClock::default());
        let compute = Arc::new(MemoryCompute::new(clock.clone()));
        let (store, blobs, queue): (Arc<MemoryStore>, Arc<MemoryBlobs>, Arc<MemoryQueue>) =
            Default::default();
        let (roles, secrets) =
            (Arc::new(MemoryRoles::new(clock.clone())), Arc::new(MemorySecrets::default()));
        let ports = Ports {
            store: store.clone(),
            queue: queue.clone(),
            blobs: blobs.clone(),
            secrets: secrets.clone(),
            attestors: Default::default(),

            policy: None,
            roles: Some(roles.clone()),
            compute: BTreeMap::from([(ProviderName::auto(), compute.clone() as Arc<dyn Compute>)]),
            unpacker: None,
            clock: clock.clone(),
            entropy: Arc::new(SeededEntropy::new(1)),
        };
        let control = control(&ports, config, extensions);
        Self { control, store, blobs, queue, compute, roles, secrets, clock, ports }
    }

    pub(crate) async fn restart(&mut self, config: &str) {
        self.control = control(&self.ports, config, Extensions::default());
    }

    pub(crate) async fn restart_without_providers(&mut self) {
        self.ports.compute.clear();
        self.restart("").await;
    }

    /// Runs each function that is woken, until none is.
    pub(crate) async fn settle(&self) {
        for _ in 0..100 {
            let woken = self.queue.take();
            if woken.is_empty() {
                return;
            }
            for function in woken {
                self.control.fleet().run(function).await.unwrap();
            }
        }
        panic!("the functions keep waking each other");
    }

    /// Advances the clock, and runs every function except scale-up, whose timer is too slow to
    /// count.
    pub(crate) async fn after(&self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
        for function in Function::ALL.into_iter().filter(|&f| f != Function::ScaleUp) {
            self.control.fleet().run(function).await.unwrap();
        }
        self.settle().await;
    }

    /// Submits a job without running the functions that it wakes.
    pub(crate) async fn enqueue(&self, request: &JobRequest) -> Result<JobId> {
        self.clock.advance(Duration::from_millis(1));
        Ok(self.control.jobs().submit_request(&admin(), request, None).await?.job.id)
    }

    pub(crate) async fn submit(&self, request: &JobRequest) -> JobId {
        let id = self.enqueue(request).await.unwrap();
        self.settle().await;
        id
    }

    pub(crate) async fn plan(&self, workspace: &str) -> JobId {
        self.submit(&request(Operation::Plan, workspace)).await
    }

    pub(crate) async fn apply(&self, workspace: &str) -> JobId {
        self.submit(&request(Operation::Apply, workspace)).await
    }

    pub(crate) async fn job(&self, id: &JobId) -> JobView {
        self.control.jobs().show_job(&admin(), id).await.unwrap()
    }

    pub(crate) async fn status(&self, id: &JobId) -> JobStatus {
        self.job(id).await.status
    }

    pub(crate) async fn has_runner(&self, id: &JobId) -> bool {
        self.runners().await.iter().any(|runner| runner.job.as_ref() == Some(id))
    }

    pub(crate) async fn runners(&self) -> Vec<RunnerView> {
        self.control.fleet().list_runners(&admin()).await.unwrap()
    }

    pub(crate) async fn workspace(&self, name: &str) -> WorkspaceView {
        self.control.workspaces().show_workspace(&admin(), &name.parse().unwrap()).await.unwrap()
    }

    /// The workspace's state versions, oldest first, as (serial, kind, aside).
    pub(crate) async fn states(&self, name: &str) -> Vec<(u64, StateKind, bool)> {
        let page = self
            .control
            .states()
            .list_states(&admin(), &name.parse().unwrap(), &PageQuery::default())
            .await;
        page.unwrap().items.iter().rev().map(|s| (s.header.serial, s.kind, s.aside)).collect()
    }

    pub(crate) async fn register(&self, machine: &MachineId, nonce: &str) -> Result<RunnerAccess> {
        let (_, data) = self.compute.machines().into_iter().find(|(id, _)| id == machine).unwrap();
        self.call_in(&data.launch_token, machine, nonce).await
    }

    pub(crate) async fn call_in(
        &self,
        token: &Secret,
        machine: &MachineId,
        nonce: &str,
    ) -> Result<RunnerAccess> {
        let request =
            Register { nonce: nonce.into(), machine: machine.clone(), build: AgentVersion::ours() };
        let access = self.control.identity().authenticate_launch(token).await?;
        let registered = self.control.agents().register(access, &request).await?;
        self.control.identity().authenticate_runner(&registered.runner_token).await
    }

    pub(crate) async fn machine_of(&self, id: &JobId) -> MachineId {
        let runner = self.job(id).await.runner.expect("the job has a runner");
        self.compute.machines().into_iter().find(|(_, data)| data.runner == runner).unwrap().0
    }

    /// Boots the job's runner, and claims the job.
    pub(crate) async fn start(&self, id: &JobId) -> Agent {
        let machine = self.machine_of(id).await;
        let runner = self.register(&machine, "nonce").await.unwrap();
        let agent = self.claim(machine, runner).await;
        assert_eq!(agent.assignment.job, *id);
        agent
    }

    pub(crate) async fn claim(&self, machine: MachineId, runner: RunnerAccess) -> Agent {
        let Claim::Run(assignment) = self.control.agents().claim(&runner).await.unwrap() else {
            panic!("{machine} was given no job");
        };
        let lease = self.control.identity().authenticate_job(&assignment.job_token).await.unwrap();
        Agent { machine, runner, lease, assignment: *assignment }
    }

    pub(crate) async fn permit(&self, agent: &Agent, nonce: &str) -> Result<()> {
        let update = ProgressUpdate { progress: Progress::default(), log_chunks: 0 };
        self.control
            .agents()
            .grant_permit(&agent.lease, &PermitRequest { nonce: nonce.into(), update })
            .await
            .map(drop)
    }

    /// Starts an apply, and obtains its apply permit.
    pub(crate) async fn applying(&self, workspace: &str) -> (JobId, Agent) {
        let id = self.apply(workspace).await;
        let agent = self.start(&id).await;
        self.permit(&agent, "nonce").await.unwrap();
        (id, agent)
    }

    pub(crate) async fn heartbeat(&self, agent: &Agent) -> Result<Option<StopRequest>> {
        Ok(self.control.agents().heartbeat(&agent.lease, &Heartbeat { stopping: None }).await?.stop)
    }

    pub(crate) async fn put(&self, answer: UploadAnswer, text: &str) -> Digest {
        if let Some(url) = answer.upload {
            assert!(self.blobs.upload(&url, text.to_owned().into()).await);
        }
        Digest::of(text)
    }

    pub(crate) async fn upload(
        &self,
        agent: &Agent,
        kind: JobUploadKind,
        text: &str,
    ) -> Result<Digest> {
        let upload = JobUpload { kind, content: Content::of(text.as_bytes()) };
        Ok(self.put(self.control.agents().job_upload(&agent.lease, &upload).await?, text).await)
    }

    pub(crate) async fn user_upload(&self, kind: UploadKind, text: &str) -> Digest {
        let request = UploadRequest { kind, content: Content::of(text.as_bytes()) };
        self.put(self.control.states().begin_upload(&admin(), &request).await.unwrap(), text).await
    }

    pub(crate) async fn checkpoint(&self, agent: &Agent, state: &str) -> Result<()> {
        let digest = self.upload(agent, JobUploadKind::Checkpoint, state).await?;
        self.control.agents().checkpoint(&agent.lease, &Checkpoint { digest, backup: false }).await
    }

    pub(crate) async fn push(
        &self,
        workspace: &str,
        state: &str,
        force: bool,
    ) -> Result<StateVersion> {
        let digest = self.user_upload(UploadKind::State, state).await;
        self.control
            .states()
            .push_state(
                &admin(),
                &workspace.parse().unwrap(),
                &StatePush { digest, force, import: None, root: None },
            )
            .await
    }

    pub(crate) async fn finish(
        &self,
        agent: &Agent,
        outcome: Outcome,
        state: Option<&str>,
    ) -> Result<()> {
        let mut report = report(outcome);
        if let Some(state) = state {
            report.state = Some(self.upload(agent, JobUploadKind::State, state).await?);
        }
        let finished = self.control.agents().finish(&agent.lease, &report).await;
        self.settle().await;
        finished
    }

    /// Plays the job's agent from boot to success.
    pub(crate) async fn complete(&self, id: &JobId) {
        let agent = self.start(id).await;
        if agent.assignment.kind.is_change() {
            self.permit(&agent, "nonce").await.unwrap();
        }
        self.finish(&agent, Outcome::Succeeded, None).await.unwrap();
    }
}
