//! An agent, as the real one behaves, with an engine that only takes time and counts serials.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use serde_json::json;
use tfleet_api_types::*;
use tfleet_ports::contract::Transfer;
use tfleet_types::{
    AgentVersion, Artifacts, Changes, Digest, JobKind, MachineId, PlanSummary, Problem,
    ProblemCode, Progress, Secret, Transition,
};

use crate::faults::Fault;
use crate::functions::{Call, call};
use crate::world::{STORM, World};

/// None when its machine has died.
type Heard<T> = Option<Result<T, Problem>>;

struct Agent {
    world: Arc<World>,
    machine: MachineId,
}

/// One job, on one agent.
struct Work {
    agent: Arc<Agent>,
    job: Assignment,
    plan: PlanSummary,
    must_stop: AtomicBool,
    is_over: AtomicBool,
}

impl World {
    pub(crate) async fn run_agent(self: Arc<Self>, machine: MachineId, data: LaunchData) {
        self.pause(1000..=40_000).await;
        let agent = Arc::new(Agent { world: Arc::clone(&self), machine: machine.clone() });
        let is_external = self.cloud.machine(&machine, |truth| truth.is_external);
        if agent.serve(data.launch_token).await.is_some() && (is_external || self.one_in(2)) {
            // As an instance powers off when its agent exits.
            self.kill_machine(&machine, false).await;
        }
    }
}

impl Agent {
    fn is_alive(&self) -> bool {
        self.world.cloud.machine(&self.machine, |truth| truth.is_alive)
    }

    async fn pause(&self, milliseconds: std::ops::RangeInclusive<u64>) -> Option<()> {
        self.world.pause(milliseconds).await;
        self.is_alive().then_some(())
    }

    async fn ask<T: Send + 'static>(&self, call: impl Call<T>) -> Heard<T> {
        let world = &self.world;
        loop {
            let is_cut_off =
                world.cloud.machine(&self.machine, |truth| world.time.now() < truth.cut_off_until);
            if self.is_alive()
                && !is_cut_off
                && let Some(answer) = world.send(call.clone()).await
            {
                return self.is_alive().then_some(answer);
            }
            self.pause(200..=4000).await?;
        }
    }

    async fn serve(self: &Arc<Self>, token: Secret) -> Option<()> {
        let request = Register {
            nonce: self.machine.as_str().into(),
            machine: self.machine.clone(),
            build: AgentVersion::ours(),
        };
        let register = call!(
            [token, request]
                | api
                | api
                    .agents()
                    .register(api.identity().authenticate_launch(&token).await?, &request)
                    .await
        );
        let Ok(Registered { runner_token }) = self.ask(register).await? else { return Some(()) };
        loop {
            match self
                .ask(call!(
                    [runner_token]
                        | api
                        | api
                            .agents()
                            .claim(&api.identity().authenticate_runner(&runner_token).await?)
                            .await
                ))
                .await?
            {
                Ok(Claim::Wait { .. }) => self.pause(1000..=10_000).await?,
                Ok(Claim::Run(job)) => {
                    let (must_stop, is_over) = Default::default();
                    let (agent, plan) = (Arc::clone(self), self.plan(&job));
                    Arc::new(Work { agent, job: *job, plan, must_stop, is_over }).run().await?;
                }
                Ok(Claim::Exit) | Err(_) => return Some(()),
            }
        }
    }

    fn plan(&self, job: &Assignment) -> PlanSummary {
        let daily_cost = match job.kind.template().map(|run| run.transition) {
            Some(Transition::Start) => 10,
            Some(Transition::Stop) => 1,
            _ => 0,
        };
        let changes = Changes { destroy: self.world.one_in(4).into(), ..Changes::default() };
        PlanSummary { has_changes: true, changes, daily_cost, ..PlanSummary::default() }
    }

    /// Sets up what will befall the machine during a job.
    fn tempt_fate(self: &Arc<Self>) {
        let (agent, world) = (Arc::clone(self), &self.world);
        let (vanishes, is_cut_off) =
            (world.strikes(Fault::Vanishes), world.strikes(Fault::Partition));
        world.spawn(async move |world| {
            if agent.pause(0..=40_000).await.is_none() || world.time.elapsed() >= STORM {
                return;
            }
            if is_cut_off {
                let seconds = world.pick(if world.one_in(3) { 400..=800 } else { 10..=150 });
                let until = world.time.now() + Duration::from_secs(seconds);
                world.trace(|| format!("{} is cut off for {seconds} s", agent.machine));
                world.cloud.machine(&agent.machine, |truth| truth.cut_off_until = until);
            } else if vanishes {
                world.kill_machine(&agent.machine, world.one_in(2)).await;
            }
        });
    }
}

impl Work {
    async fn run(self: Arc<Self>) -> Option<()> {
        let (world, work) = (&self.agent.world, Arc::clone(&self));
        world.oracle.lock().began_job(&self.agent.machine, &self.job);
        self.agent.tempt_fate();
        world.time.spawn(async move { work.keep_lease().await.unwrap_or_default() });

        self.agent.pause(500..=20_000).await?;
        let mut state = None;
        let outcome = match self.must_stop.load(Ordering::Relaxed) {
            true => Outcome::Stopped,
            false if !self.job.kind.is_change() => Outcome::Succeeded,
            false => match self.request_permit("own").await? {
                Ok(()) => self.apply(&mut state).await?,
                Err(Problem { code: ProblemCode::Fenced, .. }) => Outcome::RunnerShutDown,
                Err(error) => Outcome::Failed { error },
            },
        };
        self.report(outcome, state).await?;
        self.is_over.store(true, Ordering::Relaxed);
        world.oracle.lock().stopped_work(&self.agent.machine);
        world.cloud.machine(&self.agent.machine, |truth| truth.disk = None);
        Some(())
    }

    async fn keep_lease(&self) -> Option<()> {
        let token = &self.job.job_token;
        while !self.is_over.load(Ordering::Relaxed) {
            let beat = call!(
                [token]
                    | api
                    | api
                        .agents()
                        .heartbeat(
                            &api.identity().authenticate_job(&token).await?,
                            &Heartbeat { stopping: None }
                        )
                        .await
            );
            let answer = self.agent.ask(beat).await?;
            self.must_stop.fetch_or(
                !matches!(answer, Ok(HeartbeatAnswer { stop: None, .. })),
                Ordering::Relaxed,
            );
            answer.ok()?;
            self.agent.pause(9000..=10_000).await?;
        }
        Some(())
    }

    async fn request_permit(&self, process: &str) -> Heard<()> {
        let (token, update) =
            (&self.job.job_token, ProgressUpdate { progress: self.progress(1), log_chunks: 0 });
        let request =
            PermitRequest { nonce: format!("{} {process}", self.agent.machine).into(), update };
        self.agent
            .ask(call!(
                [token, request]
                    | api
                    | api
                        .agents()
                        .grant_permit(&api.identity().authenticate_job(&token).await?, &request)
                        .await
                        .map(drop)
            ))
            .await
    }

    /// It goes on whether or not the control plane hears its checkpoints.
    async fn apply(self: &Arc<Self>, state: &mut Option<String>) -> Option<Outcome> {
        let (world, machine) = (&self.agent.world, &self.agent.machine);
        world.trace(|| format!("{machine} applies {}", self.job.job));
        world.oracle.lock().began_apply(machine, &self.job);
        world.check_approvals(&self.job);
        world.oracle.lock().check_feature_rules(&self.job, &self.plan, &world.repository.lock());
        if world.one_in(5) {
            // Another process with the same token, as after an agent was started twice.
            let work = Arc::clone(self);
            world.spawn(async move |world| {
                if work.request_permit("twin").await == Some(Ok(())) {
                    world.oracle.lock().began_apply(&work.agent.machine, &work.job);
                }
            });
        }
        let current = self.job.state.managed.as_ref().map_or(0, |state| state.header.serial);
        let mut outcome = Outcome::Succeeded;
        for serial in current + 1..=current + world.pick(1..=3) {
            self.agent.pause(1000..=20_000).await?;
            let written = state
                .insert(crate::layers::with_outputs(
                    crate::users::state(serial, self.job.job.as_str()),
                    &self.job,
                ))
                .clone();
            world.cloud.machine(machine, |truth| {
                truth.disk = Some((self.job.job.clone(), written.clone()))
            });
            let work = Arc::clone(self);
            world.time.spawn(async move { work.checkpoint(written).await.unwrap_or_default() });
            if self.must_stop.load(Ordering::Relaxed) {
                outcome = Outcome::Stopped;
                break;
            }
        }
        world.oracle.lock().ended_apply(machine);
        Some(outcome)
    }

    async fn upload(&self, kind: JobUploadKind, text: String) -> Option<Digest> {
        let token = &self.job.job_token;
        let upload = JobUpload { kind, content: Content::of(text.as_bytes()) };
        let offer = call!(
            [token, upload]
                | api
                | api
                    .agents()
                    .job_upload(&api.identity().authenticate_job(&token).await?, &upload)
                    .await
        );
        let answer = self.agent.ask(offer).await?;
        let is_state = matches!(upload.kind, JobUploadKind::State | JobUploadKind::Checkpoint);
        assert!(answer.is_ok() || !is_state, "an apply's state is always taken");
        if let Ok(UploadAnswer { upload: Some(url) }) = answer {
            assert!(self.agent.world.blobs.upload(&url, text.into()).await);
        }
        Some(upload.content.digest)
    }

    async fn checkpoint(&self, state: String) -> Option<()> {
        let (token, checkpoint) = (
            &self.job.job_token,
            Checkpoint {
                digest: self.upload(JobUploadKind::Checkpoint, state).await?,
                backup: false,
            },
        );
        let save = call!(
            [token, checkpoint]
                | api
                | api
                    .agents()
                    .checkpoint(&api.identity().authenticate_job(&token).await?, &checkpoint)
                    .await
        );
        let answer = self.agent.ask(save).await?;
        self.agent.world.oracle.lock().delivered_checkpoint(
            &self.job.job,
            &checkpoint.digest,
            answer.err(),
        );
        Some(())
    }

    fn progress(&self, revision: u64) -> Progress {
        let (plan, fingerprint) = (Some(self.plan.clone()), Some(Digest::of("the same changes")));
        Progress { revision, plan, fingerprint, ..Progress::default() }
    }

    /// What features read of a job: the roots or the template that it found, or its changes.
    async fn artifacts(&self) -> Option<Artifacts> {
        let mut artifacts = Artifacts::default();
        let (slot, kind, content) = match self.job.kind {
            JobKind::Discover(_) => {
                let net = json!({"name": "net", "dir": "net", "because": ["net/main.tf"]});
                let app = json!({"name": "app", "dir": "app", "because": ["x"], "after": ["net"]});
                (&mut artifacts.discovery, JobUploadKind::Artifact, json!({"roots": [net, app]}))
            }
            JobKind::ImportTemplate(_) => {
                (&mut artifacts.blueprint, JobUploadKind::Bundle, json!({}))
            }
            JobKind::Plan | JobKind::PlanTemplate(_) => {
                let change = json!({"address": "a.b", "type": "a", "action": "update"});
                let results = json!({ "planned": [change] });
                (&mut artifacts.results, JobUploadKind::Artifact, results)
            }
            _ => return Some(artifacts),
        };
        *slot = Some(self.upload(kind, content.to_string()).await?);
        Some(artifacts)
    }

    async fn report(&self, outcome: Outcome, state: Option<String>) -> Option<()> {
        let report = Report {
            outcome,
            progress: self.progress(2),
            log_chunks: 0,
            artifacts: self.artifacts().await?,
            state: match state {
                Some(state) => Some(self.upload(JobUploadKind::State, state).await?),
                None => None,
            },
            errored_state: None,
            state_may_lack_resources: false,
        };
        let token = &self.job.job_token;
        let answer = self
            .agent
            .ask(call!(
                [token, report]
                    | api
                    | api
                        .agents()
                        .finish(&api.identity().authenticate_job(&token).await?, &report)
                        .await
            ))
            .await?;
        if let Some(digest) = &report.state {
            self.agent.world.oracle.lock().delivered(digest, answer.err());
        }
        Some(())
    }
}
