use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use tfleet_api_types::*;
use tfleet_config::Config;
use tfleet_control::{Control, Error, Extensions, JobAccess, Result, Settings};
use tfleet_ports::contract::Transfer;
use tfleet_ports::memory::*;
use tfleet_ports::{Compute, Function, Ports};
use tfleet_templates::{Budgets, Templates};
use tfleet_types::*;

pub(crate) struct World {
    pub(crate) control: Control,
    pub(crate) clock: Arc<ManualClock>,
    blobs: Arc<MemoryBlobs>,
    queue: Arc<MemoryQueue>,
    compute: Arc<MemoryCompute>,
}

pub(crate) struct Agent {
    pub(crate) lease: JobAccess,
    pub(crate) ai_task_count: u32,
    pub(crate) assignment: Assignment,
}

pub(crate) fn admin() -> Principal {
    Principal::admin()
}

pub(crate) fn developer(name: &str) -> Principal {
    Principal::new(TeamName::default(), name, Role::Developer)
}

pub(crate) fn template() -> TemplateName {
    "box".parse().unwrap()
}

/// A workspace costs its `size` a day while it is started, and its `disk` at all times.
pub(crate) fn blueprint() -> Value {
    let number = |name: &str, default: &str| json!({"name": name, "address": format!("var.{name}"), "type": "number", "default": default, "mutable": true});
    let zone = json!({"name": "zone", "address": "data.coder_parameter.zone", "type": "string", "default": "eu"});
    json!({"parameters": [number("size", "9"), number("disk", "1"), zone], "variables": [{"name": "key"}]})
}

#[track_caller]
pub(crate) fn refusal<T>(result: Result<T>) -> String {
    match result {
        Err(Error::Refused(problem)) => problem.message,
        Err(other) => panic!("failed, and was not refused: {other}"),
        Ok(_) => panic!("was not refused"),
    }
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in: {text}");
}

impl Agent {
    pub(crate) fn run(&self) -> &TemplateRun {
        &self.assignment.template.as_ref().unwrap().run
    }

    fn progress(&self) -> Progress {
        let value = |name| {
            self.run()
                .values
                .iter()
                .find(|it| it.name == name)
                .map_or(0, |it| it.value.parse().unwrap())
        };
        let daily_cost = match self.run().transition {
            Transition::Start => value("size") + value("disk"),
            Transition::Stop => value("disk"),
            Transition::Destroy => 0,
        };
        Progress {
            revision: 1,
            plan: Some(PlanSummary {
                daily_cost,
                ai_task_count: self.ai_task_count,
                ..PlanSummary::default()
            }),
            ..Progress::default()
        }
    }
}

impl World {
    pub(crate) async fn new() -> Self {
        Self::with("pools = [{ max = 100 }]").await
    }

    pub(crate) async fn with(config: &str) -> Self {
        let clock = Arc::new(ManualClock::default());
        let compute = Arc::new(MemoryCompute::new(clock.clone()));
        let (blobs, queue): (Arc<MemoryBlobs>, Arc<MemoryQueue>) = Default::default();
        let ports = Ports {
            store: Arc::new(MemoryStore::default()),
            queue: queue.clone(),
            blobs: blobs.clone(),
            secrets: Arc::new(MemorySecrets::default()),
            attestors: Default::default(),

            policy: None,
            roles: Some(Arc::new(MemoryRoles::new(clock.clone()))),
            compute: BTreeMap::from([(ProviderName::auto(), compute.clone() as Arc<dyn Compute>)]),
            unpacker: None,
            clock: clock.clone(),
            entropy: Arc::new(SeededEntropy::new(1)),
        };
        let templates = Arc::new(Templates::new(&ports, &Scope::Server));
        let extensions = Extensions {
            subscribers: vec![templates.clone()],
            apply_gates: vec![Arc::new(Budgets)],
            features: vec![templates],
            policies: None,
        };
        let config = Config::parse(config).unwrap();
        let settings =
            Settings { config, scope: Scope::Server, api_url: "api".into(), hold: Duration::ZERO };
        let control = Control::new(ports, settings, extensions);
        control.vault().ensure_server_keys().await.unwrap();
        Self { control, clock, blobs, queue, compute }
    }

    /// A world with one version of the template.
    pub(crate) async fn of(blueprint: &Value) -> Self {
        let world = Self::new().await;
        world.publish(blueprint).await;
        world
    }

    /// Runs each function that is woken, until none is.
    pub(crate) async fn settle(&self) {
        for _ in 0..100 {
            let woken = self.queue.take();
            if woken.is_empty() {
                return;
            }
            for function in woken {
                Box::pin(self.control.fleet().run(function)).await.unwrap();
            }
        }
        panic!("the functions keep waking each other");
    }

    /// Lets time pass, and fires the timers.
    pub(crate) async fn after(&self, time: &str) {
        self.clock.advance(parse_duration(time).unwrap());
        for function in [Function::Reporter, Function::Housekeeping] {
            self.control.fleet().run(function).await.unwrap();
        }
        self.settle().await;
    }

    async fn put(&self, answer: UploadAnswer, text: &str) -> Digest {
        if let Some(url) = answer.upload {
            assert!(self.blobs.upload(&url, text.to_owned().into()).await);
        }
        Digest::of(text)
    }

    pub(crate) async fn upload(&self, agent: &Agent, kind: JobUploadKind, text: &str) -> Digest {
        let upload = JobUpload { kind, content: Content::of(text.as_bytes()) };
        self.put(self.control.agents().job_upload(&agent.lease, &upload).await.unwrap(), text).await
    }

    /// `fields` are those of the request. Without a source, it has an upload.
    pub(crate) async fn push(&self, mut fields: Value) -> JobId {
        if fields["source"].is_null() {
            let request =
                UploadRequest { kind: UploadKind::Bundle, content: Content::of(b"files") };
            let bundle = self
                .put(self.control.states().begin_upload(&admin(), &request).await.unwrap(), "files")
                .await;
            fields["source"] =
                json!({"type": "upload", "bundle": bundle, "dir": "", "location": "box"});
        }
        let request = serde_json::from_value(fields).unwrap();
        tfleet_templates::push(&self.control, &admin(), &template(), &request, None)
            .await
            .unwrap()
            .job
            .id
    }

    pub(crate) async fn import(&self, agent: &Agent, blueprint: &Value) {
        let blueprint =
            Some(self.upload(agent, JobUploadKind::Bundle, &blueprint.to_string()).await);
        self.finish(agent, Outcome::Succeeded, Artifacts { blueprint, ..Artifacts::default() })
            .await;
    }

    pub(crate) async fn publish(&self, blueprint: &Value) {
        let job = self.push(json!({})).await;
        self.import(&self.claim(&job).await, blueprint).await;
    }

    pub(crate) async fn claim(&self, job: &JobId) -> Agent {
        self.settle().await;
        self.claim_at_once(job).await
    }

    /// Claims the job without letting the reporter run first.
    pub(crate) async fn claim_at_once(&self, job: &JobId) -> Agent {
        let runner = self.control.jobs().show_job(&admin(), job).await.unwrap().runner.unwrap();
        let (machine, data) =
            self.compute.machines().into_iter().find(|(_, it)| it.runner == runner).unwrap();
        let access = self.control.identity().authenticate_launch(&data.launch_token).await.unwrap();
        let request = Register { nonce: "nonce".into(), machine, build: AgentVersion::ours() };
        let token = self.control.agents().register(access, &request).await.unwrap().runner_token;
        let runner = self.control.identity().authenticate_runner(&token).await.unwrap();
        let Claim::Run(assignment) = self.control.agents().claim(&runner).await.unwrap() else {
            panic!("no job")
        };
        Agent {
            lease: self.control.identity().authenticate_job(&assignment.job_token).await.unwrap(),
            assignment: *assignment,
            ai_task_count: 0,
        }
    }

    pub(crate) async fn permit(&self, agent: &Agent) -> Result<()> {
        let update = ProgressUpdate { progress: agent.progress(), log_chunks: 0 };
        self.control
            .agents()
            .grant_permit(&agent.lease, &PermitRequest { nonce: "nonce".into(), update })
            .await
            .map(drop)
    }

    /// Sends the job's final report without running the reporter.
    pub(crate) async fn report(&self, agent: &Agent, outcome: Outcome, artifacts: Artifacts) {
        let mut state = None;
        if outcome == Outcome::Succeeded && agent.assignment.kind.is_change() {
            let (lineage, serial) = (
                &agent.run().subject.as_ref().unwrap().id,
                agent.assignment.state.managed.as_ref(),
            );
            let serial = serial.map_or(1, |it| it.header.serial + 1);
            let text =
                json!({"version": 4, "lineage": lineage, "serial": serial, "resources": [{}]});
            state = Some(self.upload(agent, JobUploadKind::State, &text.to_string()).await);
        }
        let (progress, errored_state) = (agent.progress(), None);
        let report = Report {
            outcome,
            progress,
            log_chunks: 0,
            artifacts,
            state,
            errored_state,
            state_may_lack_resources: false,
        };
        self.control.agents().finish(&agent.lease, &report).await.unwrap();
    }

    pub(crate) async fn finish(&self, agent: &Agent, outcome: Outcome, artifacts: Artifacts) {
        self.report(agent, outcome, artifacts).await;
        self.settle().await;
    }

    pub(crate) async fn fail(&self, agent: &Agent) {
        self.finish(
            agent,
            Outcome::Failed { error: Problem::failed("it broke") },
            Artifacts::default(),
        )
        .await;
    }

    /// Simulates a build's agent. The error is why it got no apply permit.
    pub(crate) async fn work(&self, agent: &Agent) -> Result<()> {
        let permit = self.permit(agent).await;
        let outcome = match &permit {
            Err(Error::Refused(error)) => Outcome::Failed { error: error.clone() },
            _ => Outcome::Succeeded,
        };
        self.finish(agent, outcome, Artifacts::default()).await;
        permit
    }

    /// `fields` are those of the request.
    pub(crate) async fn order(
        &self,
        by: &Principal,
        action: &str,
        name: &str,
        mut fields: Value,
    ) -> Result<BuildResponse> {
        self.clock.advance(Duration::from_millis(1));
        fields["action"] = action.into();
        if action == "create" {
            fields["template"] = json!(template());
        }
        let request = serde_json::from_value(fields).unwrap();
        tfleet_templates::request_build(&self.control, by, &name.parse().unwrap(), &request, None)
            .await
    }

    /// Requests a build, and claims its job.
    pub(crate) async fn begin(
        &self,
        by: &Principal,
        action: &str,
        name: &str,
        fields: Value,
    ) -> Agent {
        self.claim(&self.order(by, action, name, fields).await.unwrap().job.unwrap().id).await
    }

    pub(crate) async fn build(
        &self,
        by: &Principal,
        action: &str,
        name: &str,
        fields: Value,
    ) -> Result<()> {
        self.work(&self.begin(by, action, name, fields).await).await
    }

    /// The jobs that have yet to be claimed, oldest first.
    pub(crate) async fn queued(&self) -> Vec<JobView> {
        self.settle().await;
        let page = self
            .control
            .jobs()
            .list_jobs(&admin(), &JobFilter::default(), &PageQuery::default())
            .await;
        page.unwrap()
            .items
            .into_iter()
            .rev()
            .filter(|job| job.status == JobStatus::Queued)
            .collect()
    }

    /// Does the work that the fleet has given itself, and returns the operations.
    pub(crate) async fn work_off(&self) -> Vec<&'static str> {
        let mut done = Vec::new();
        while let Some(job) = self.queued().await.into_iter().next() {
            let agent = self.claim(&job.id).await;
            match job.operation {
                Operation::Plan => {
                    self.finish(&agent, Outcome::Succeeded, Artifacts::default()).await
                }
                _ => drop(self.work(&agent).await),
            }
            done.push(job.operation.as_str());
            assert!(done.len() < 50, "the work never ends: {done:?}");
        }
        done
    }

    pub(crate) async fn lifecycle(&self, name: &str) -> LifecycleView {
        tfleet_templates::show_lifecycle(&self.control, &admin(), &name.parse().unwrap())
            .await
            .unwrap()
    }

    pub(crate) async fn template(&self) -> TemplateView {
        tfleet_templates::show_template(&self.control, &admin(), &template()).await.unwrap()
    }

    pub(crate) async fn limit(&self, of: Value, limit: u64) {
        let request = serde_json::from_value(json!({"of": of, "limit": limit})).unwrap();
        tfleet_templates::set_budget(&self.control, &admin(), &TeamName::default(), &request)
            .await
            .unwrap();
    }

    /// What the team spends, once it is checked against its owners and its workspaces.
    pub(crate) async fn spent(&self) -> u64 {
        let (filter, page) = Default::default();
        let all = tfleet_templates::list_lifecycles(&self.control, &admin(), &filter, &page)
            .await
            .unwrap()
            .items;
        let budgets = tfleet_templates::show_budgets(&self.control, &admin(), &TeamName::default())
            .await
            .unwrap();
        for OwnerBudget { owner, spent, .. } in &budgets.owners {
            assert_eq!(
                *spent,
                all.iter().filter(|it| it.owner == *owner).map(|it| it.daily_cost).sum::<u64>()
            );
        }
        assert_eq!(budgets.spent, all.iter().map(|it| it.daily_cost).sum::<u64>());
        budgets.spent
    }
}
