//! The invariants. The oracle sees each commit, and what each machine really does.

use crate::approvers::{APPROVALS, GUARDED};
use crate::layers::EDGES;
use std::collections::{BTreeMap, BTreeSet};
use tfleet_types::WorkspaceKey;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use tfleet_api_types::{Assignment, JobView};
use tfleet_control::feature::Record;
use tfleet_ports::{Commit, Key, Version};
use tfleet_types::*;

use crate::features::BUDGET;
use crate::forge::Repository;

/// The latest change that each workspace has been heard to accept.
pub(crate) type Arrivals = BTreeMap<WorkspaceName, u64>;

#[derive(Default)]
pub(crate) struct Oracle {
    violation: Option<String>,
    commits: BTreeSet<Version>,
    jobs: BTreeMap<JobId, Job>,
    workspaces: BTreeMap<WorkspaceName, Workspace>,
    runners: BTreeMap<Key, Runner>,
    states: Vec<StoredState>,
    requests: u64,
    arrivals: Arrivals,
    /// The job and the epoch that each live agent works on, and whether its engine is applying.
    working: BTreeMap<MachineId, (JobId, u32, bool)>,
    /// The user whose own engine is applying in each workspace.
    applying_locally: BTreeMap<WorkspaceName, String>,
    exited_engines: BTreeSet<String>,
    /// Once the diamond has its edges, the jobs that have written each source's outputs since.
    writers: Option<BTreeSet<(String, JobId)>>,
    /// For each reader, those of them that its triggers have been for.
    triggered_by: BTreeMap<String, BTreeSet<(String, JobId)>>,
    /// The state that each job's latest plan was made from.
    planned_from: BTreeMap<JobId, Option<Digest>>,
    applied_plans: BTreeSet<JobId>,
    applied_last: BTreeMap<WorkspaceName, u64>,
    /// The pull request that was last applied in each workspace.
    applied_pulls: BTreeMap<WorkspaceName, u64>,
    /// The workspaces whose latest apply is a destroy. A template then deletes the workspace.
    destroyed: BTreeSet<WorkspaceName>,
    /// What each workspace costs a day, as of its latest apply.
    costs: BTreeMap<WorkspaceName, u64>,
}

fn decode<T: DeserializeOwned>(body: &str) -> T {
    #[derive(Deserialize)]
    struct Envelope<T> {
        value: T,
    }
    serde_json::from_str::<Envelope<T>>(body).unwrap().value
}

/// The actor of drift checks and their corrections.
const DRIFT: &str = "drift";
const TRIGGER: &str = "trigger";

fn pull_of(job: &Job) -> Option<u64> {
    job.vcs_trigger.as_ref()?.subject.rsplit_once('#')?.1.parse().ok()
}

/// Whether two jobs serve one request, or check one workspace for drift at once.
fn is_twin(a: &Job, b: &Job) -> bool {
    let is_open_check = |job: &Job| !job.spec.kind.is_change() && !job.status().is_final();
    match a.actor.as_str() {
        _ if a.actor != b.actor || a.vcs_trigger.is_some() => false,
        _ if a.review.planned_for.is_some() || b.review.planned_for.is_some() => {
            a.review.planned_for == b.review.planned_for
        }
        TRIGGER => a.source_plan().is_some() && a.source_plan() == b.source_plan(),
        DRIFT => a.workspace == b.workspace && is_open_check(a) && is_open_check(b),
        _ => a.actor.starts_with("user-") || a.spec.timeout_ms == b.spec.timeout_ms,
    }
}

/// What features had to do with the way that a job ended.
fn feature_outcome(job: &Job) -> Option<&'static str> {
    let error = job.ending()?.error.as_ref();
    Some(match error {
        Some(error) if error.code == ProblemCode::OverBudget => "over budget",
        _ if job.permit.is_none() || job.status() != JobStatus::Succeeded => return None,
        _ if job.actor == DRIFT => "corrected drift",
        _ if job.actor == TRIGGER => "applied a trigger",
        _ if job.spec.kind.template().is_some() => "built from a template",
        _ if pull_of(job).is_some() => "applied a pull request",
        _ if job.pool.as_str() == "rack" => "applied on an external runner",
        _ => return None,
    })
}

impl Oracle {
    pub(crate) fn violation(&self) -> Option<&str> {
        self.violation.as_deref()
    }

    pub(crate) fn fail(&mut self, invariant: u8, cause: String) {
        self.violation.get_or_insert(format!("invariant {invariant} is broken: {cause}"));
    }

    fn check(&mut self, invariant: u8, holds: bool, cause: impl FnOnce() -> String) {
        if !holds {
            self.fail(invariant, cause());
        }
    }

    /// Checks a promise of a feature, which is none of the numbered invariants.
    pub(crate) fn check_rule(&mut self, holds: bool, cause: impl FnOnce() -> String) {
        if !holds {
            self.violation.get_or_insert_with(cause);
        }
    }

    /// Checks an apply that begins against holds, the budget and the limits of drift correction.
    pub(crate) fn check_feature_rules(
        &mut self,
        Assignment { job: id, workspace, .. }: &Assignment,
        plan: &PlanSummary,
        repository: &Repository,
    ) {
        let job = self.jobs[id].clone();
        if let Some(pull) = pull_of(&job) {
            let holder = self.applied_pulls.insert(workspace.clone(), pull);
            let holder = holder.filter(|other| *other != pull && repository.is_open(*other));
            self.check_rule(holder.is_none(), || format!("{id} undoes pull request {holder:?}"));
        }

        match job.spec.kind.operation() {
            Operation::Destroy => self.destroyed.insert(workspace.clone()),
            _ => self.destroyed.remove(workspace),
        };
        self.costs.insert(workspace.clone(), plan.daily_cost);
        let cost: u64 = self.costs.values().sum();
        self.check_rule(cost <= BUDGET, || format!("{id} brings the daily cost to {cost}"));

        let planner = job.reviewed_plan().map_or(&job, |plan| &self.jobs[&plan.id]);
        let destroys = planner.progress.plan.as_ref().is_some_and(|it| it.changes.destroy > 0);
        let is_correction = job.actor == DRIFT;
        self.check_rule(!(is_correction && destroys), || format!("{id} corrects by destroying"));
    }

    /// Returns what changed, in words.
    pub(crate) fn observe(&mut self, commit: &Commit) -> Vec<String> {
        let writes = self.commits.insert(commit.id).then_some(&commit.writes);
        let mut news = Vec::new();
        for write in writes.into_iter().flatten() {
            let kind = write.key.partition.split('#').next().unwrap();
            match (kind, &write.body) {
                ("job", Some(body)) => news.extend(self.observe_job(decode(body))),
                ("workspace", Some(body)) => self.observe_workspace(decode(body)),
                ("states", Some(body)) => self.states.push(decode(body)),
                ("job", None) => self.fail(1, format!("{} was deleted", write.key.partition)),
                ("states", None) if self.is_superseded(&write.key) => {}
                ("workspace" | "states", None) => {
                    self.fail(6, format!("{:?} was deleted", write.key))
                }
                ("runners", Some(body)) => {
                    let runner: Runner = decode(body);
                    let before = self.runners.insert(write.key.clone(), runner.clone());
                    let is_news = before.is_none_or(|before| {
                        (&before.work, &before.launch) != (&runner.work, &runner.launch)
                    });
                    news.extend(is_news.then(|| {
                        format!(
                            "{} on {:?}: {:?}, {:?}",
                            runner.at.id, runner.machine, runner.work, runner.launch
                        )
                    }));
                }
                ("runners", None) => news.extend(
                    self.runners
                        .remove(&write.key)
                        .map(|runner| format!("{} is gone", runner.at.id)),
                ),
                _ => {}
            }
        }
        news
    }

    /// Whether the state is a checkpoint, is not current, and its job has stored a later one.
    fn is_superseded(&self, key: &Key) -> bool {
        let old = self.states.iter().find(|it| <StoredState as Record>::key(&it.id()) == *key);
        old.is_some_and(|old| {
            let is_later = |new: &StoredState| {
                new.about.job == old.about.job
                    && (new.about.version > old.about.version || new.about.kind == StateKind::Final)
                    && new.about.header.serial >= old.about.header.serial
            };
            old.about.kind == StateKind::Checkpoint
                && self.workspaces.values().all(|it| it.state.as_ref() != Some(old))
                && self.states.iter().any(is_later)
        })
    }

    fn observe_job(&mut self, job: Job) -> Option<String> {
        let (id, before) = (&job.id, self.jobs.insert(job.id.clone(), job.clone()));
        let twins =
            self.jobs.values().filter(|other| other.id == *id || is_twin(other, &job)).count();
        self.check(2, twins == 1, || format!("{id} repeats the request of another job"));
        let is_astray = job.runner.as_ref().is_some_and(|at| job.is_on(at) && at.pool != job.pool);
        self.check(8, !is_astray, || format!("{id} has a runner of another pool"));
        if before.is_none() && job.actor == TRIGGER && !job.spec.kind.is_change() {
            self.observe_trigger(&job);
        }
        let ending = before.as_ref().and_then(Job::ending);
        self.check(1, ending.is_none() || ending == job.ending(), || format!("{id} ended twice"));
        let is_news = before.is_none_or(|before| {
            std::mem::discriminant(&before.phase) != std::mem::discriminant(&job.phase)
        });
        is_news.then(|| {
            format!(
                "{id} ({} in {}): {:?}",
                job.spec.kind.operation().as_str(),
                job.workspace,
                job.phase
            )
        })
    }

    fn observe_workspace(&mut self, workspace: Workspace) {
        let (name, before) = (workspace.name.clone(), self.serial_of(&workspace.name));
        let writer = |it: &Workspace| it.state.as_ref()?.about.job.clone();
        if let (Some(writers), Some(job)) = (&mut self.writers, writer(&workspace))
            && self.workspaces.get(&name).and_then(writer).as_ref() != Some(&job)
        {
            writers.insert((name.to_string(), job));
        }
        self.workspaces.insert(name.clone(), workspace);
        let is_deleted = self.serial_of(&name) == 0 && self.destroyed.contains(&name);
        self.check(6, is_deleted || self.serial_of(&name) >= before, || {
            format!("the state of {name} went back from serial {before}")
        });
    }

    pub(crate) fn linked_layers(&mut self) {
        self.writers = Some(BTreeSet::new());
    }

    pub(crate) fn has_open_jobs(&self) -> bool {
        self.jobs.values().any(|job| !job.status().is_final())
    }

    /// The changes of outputs that `reader` has had no trigger for.
    fn news_for(&self, reader: &str) -> Vec<(String, JobId)> {
        let is_news = |it: &&(String, JobId)| {
            EDGES.contains(&(reader, &*it.0))
                && self.triggered_by.get(reader).is_none_or(|seen| !seen.contains(it))
        };
        self.writers.iter().flatten().filter(is_news).cloned().collect()
    }

    /// A change that lands between a trigger's reads and its commit is left to the next trigger, so only
    /// the changes that the cause names count as dealt with.
    fn observe_trigger(&mut self, plan: &Job) {
        let (reader, cause) = (plan.workspace.as_str(), plan.cause.clone().unwrap_or_default());
        let news = self.news_for(reader);
        let named: Vec<_> = news.iter().filter(|(_, job)| cause.contains(job.as_str())).collect();
        let sequence = |job: &JobId| self.jobs[job].sequence;
        let covered: Vec<_> = news
            .iter()
            .filter(|(source, job)| {
                named.iter().any(|it| it.0 == *source && sequence(&it.1) >= sequence(job))
            })
            .cloned()
            .collect();
        let is_repeat = self.jobs.values().any(|it| {
            it.id != plan.id
                && it.workspace == plan.workspace
                && !it.spec.kind.is_change()
                && it.cause == plan.cause
        });
        self.check_rule(!is_repeat, || format!("{} is a second trigger for: {cause}", plan.id));
        self.triggered_by.entry(reader.into()).or_default().extend(covered);
    }

    /// `stopped` has the readers that report a failure, or wait behind one.
    pub(crate) fn check_no_trigger_is_lost(&mut self, stopped: &[String]) {
        for (reader, _) in EDGES.iter().filter(|(reader, _)| !stopped.iter().any(|it| it == reader))
        {
            let news = self.news_for(reader);
            self.check_rule(news.is_empty(), || format!("{reader} got no trigger for {news:?}"));
        }
    }

    /// Numbers a request that is about to be sent, and says which changes came before it.
    pub(crate) fn asking(&mut self) -> (u64, Arrivals) {
        self.requests += 1;
        (self.requests, self.arrivals.clone())
    }

    pub(crate) fn accepted(
        &mut self,
        JobView { id, workspace, sequence, .. }: &JobView,
        earlier: &Arrivals,
    ) {
        self.check(1, self.jobs.contains_key(id), || format!("{id} was accepted and not stored"));
        if let Some(sequence) = sequence {
            self.check(4, earlier.get(workspace) < Some(sequence), || {
                format!("{id} is ahead of an earlier change")
            });
            let latest = self.arrivals.entry(workspace.clone()).or_default();
            *latest = (*latest).max(*sequence);
        }
    }

    pub(crate) fn launched(&mut self, runner: &RunnerId, in_pool: usize, max: u32) {
        let is_recorded = self.runners.values().any(|record| record.at.id == *runner);
        self.check(7, is_recorded, || {
            format!("a machine was made for {runner}, which has no record")
        });
        self.check(8, in_pool <= max as usize, || {
            format!("with {runner} its pool has {in_pool} machines, over its {max}")
        });
    }

    pub(crate) fn terminating(&mut self, machine: &MachineId) {
        let is_leased = self
            .working
            .get(machine)
            .is_some_and(|(job, epoch, _)| self.jobs[job].check_lease(*epoch).is_ok());
        self.check(7, !is_leased, || format!("{machine} is being ended while it runs a job"));
    }

    pub(crate) fn began_job(&mut self, machine: &MachineId, job: &Assignment) {
        self.working.insert(machine.clone(), (job.job.clone(), job.epoch, false));
        if self.jobs[&job.job].epoch == job.epoch {
            self.planned_from.insert(
                job.job.clone(),
                job.state.managed.as_ref().map(|state| state.digest.clone()),
            );
        }
    }

    pub(crate) fn began_apply(
        &mut self,
        machine: &MachineId,
        Assignment { job, epoch, workspace, .. }: &Assignment,
    ) {
        let (plan, _) = self.plan_of(job);
        let is_first = self.applied_plans.insert(plan.clone());
        self.check(3, is_first, || format!("the plan of {plan} is applied again, by {job}"));

        let rival = self
            .working
            .values()
            .find(|(other, _, applies)| *applies && self.jobs[other].workspace == *workspace)
            .cloned();
        self.check(4, rival.is_none(), || format!("{job} applies beside {rival:?}"));
        let engine = self.applying_locally.get(workspace).cloned();
        self.check(4, engine.is_none(), || format!("{job} applies beside {engine:?}"));
        self.working.insert(machine.clone(), (job.clone(), *epoch, true));
        let sequence = self.jobs[job].sequence.unwrap();
        let last = self.applied_last.insert(workspace.clone(), sequence);
        self.check(4, last < Some(sequence), || format!("{job} applies after a later change"));

        let current =
            self.workspaces[workspace].state.as_ref().map(|state| state.about.digest.clone());
        self.check(5, self.planned_from[&plan] == current, || {
            format!("{job} applies a plan of another state")
        });
    }

    pub(crate) fn began_local_apply(&mut self, workspace: &WorkspaceName, user: &str) {
        let is_rival = |(job, _, applies): &&(JobId, u32, bool)| {
            *applies && self.jobs[job].workspace == *workspace
        };
        let job = self.working.values().find(is_rival).map(|(job, ..)| job.to_string());
        let rival = self.applying_locally.insert(workspace.clone(), user.into()).or(job);
        self.check(4, rival.is_none(), || format!("{user} applies beside {rival:?}"));
    }

    pub(crate) fn ended_local_apply(&mut self, workspace: &WorkspaceName) {
        self.applying_locally.remove(workspace);
    }

    pub(crate) fn engine_exited(&mut self, user: String) {
        self.exited_engines.insert(user);
    }

    pub(crate) fn abandoned_locks(&self) -> Vec<(String, WorkspaceKey)> {
        let locks = self.workspaces.values().filter_map(|it| Some((it.lock.clone()?.by, it.key())));
        locks.filter(|(user, _)| self.exited_engines.contains(user)).collect()
    }

    pub(crate) fn key_of(&self, workspace: &WorkspaceName) -> WorkspaceKey {
        self.workspaces[workspace].key()
    }

    pub(crate) fn ended_apply(&mut self, machine: &MachineId) {
        self.working.entry(machine.clone()).and_modify(|(.., applies)| *applies = false);
    }

    pub(crate) fn stopped_work(&mut self, machine: &MachineId) {
        self.working.remove(machine);
    }

    /// A state must be stored once its sender has any answer, even that it is fenced.
    pub(crate) fn delivered(&mut self, digest: &Digest, refusal: Option<Problem>) {
        let is_stored = self.states.iter().any(|state| state.about.digest == *digest);
        self.check(6, is_stored, || format!("state {digest} was dropped ({refusal:?})"));
    }

    /// A checkpoint may also have been deleted on its way, once the job's final state is current.
    pub(crate) fn delivered_checkpoint(
        &mut self,
        job: &JobId,
        digest: &Digest,
        refusal: Option<Problem>,
    ) {
        let is_outcome = |StoredState { about, .. }: &StoredState| {
            about.job.as_ref() == Some(job) && about.kind == StateKind::Final && !about.aside
        };
        if refusal.is_none() || !self.states.iter().any(is_outcome) {
            self.delivered(digest, refusal);
        }
    }

    /// Something that should have ended, with the invariant that says so.
    pub(crate) fn left_over(&self, to_zero: bool, machines: usize) -> Option<(u8, String)> {
        let job = self.jobs.values().find(|job| !job.status().is_final());
        let job = job.map(|job| (1, format!("{} had not ended", job.id)));
        let counted = self.workspaces.values().find(|workspace| {
            workspace.open_jobs + workspace.open_plans + workspace.unapproved > 0
                || workspace.is_held()
        });
        let counted =
            counted.map(|workspace| (1, format!("{} was held, or counted jobs", workspace.name)));
        let runners = self.runners.len();
        let fleet = (runners + machines > 0)
            .then(|| (7, format!("{runners} runners and {machines} machines were left")));
        job.or(fleet.or(counted).filter(|_| to_zero))
    }

    /// A lost apply holds its workspace, and its change is not reported, until its machine is dead.
    pub(crate) fn has_unreported_changes(&self) -> bool {
        self.workspaces.values().any(|it| it.is_unreported || it.holder.is_some())
    }

    /// The plans that could still be applied, in a workspace under the rule.
    pub(crate) fn plans_to_approve(&self) -> Vec<JobId> {
        let is_open = |job: &&Job| {
            GUARDED.contains(&job.workspace.as_str())
                && job.holds_unspent_plan()
                && job.review.approvals.len() < APPROVALS
                && job.generation == Some(self.workspaces[&job.workspace].generation)
        };
        self.jobs.values().filter(is_open).map(|job| job.id.clone()).collect()
    }

    /// The job that made an apply's plan, and who asked for that.
    pub(crate) fn plan_of(&self, apply: &JobId) -> (JobId, String) {
        let plan = self.jobs[apply].reviewed_plan().map_or(apply.clone(), |plan| plan.id);
        (plan.clone(), self.jobs[&plan].actor.clone())
    }

    pub(crate) fn recoverable(&self) -> Vec<(WorkspaceName, JobId)> {
        let of = |workspace: &Workspace| {
            let job = workspace.interrupted.clone().filter(|job| !workspace.is_held_by(job))?;
            Some((workspace.name.clone(), job))
        };
        self.workspaces.values().filter_map(of).collect()
    }

    pub(crate) fn serial_of(&self, name: &WorkspaceName) -> u64 {
        let state = self.workspaces.get(name).and_then(|workspace| workspace.state.as_ref());
        state.map_or(0, |state| state.about.header.serial)
    }

    pub(crate) fn status_of(&self, job: &JobId) -> JobStatus {
        self.jobs[job].status()
    }

    pub(crate) fn outcomes(&self) -> impl Iterator<Item = &'static str> {
        let aside =
            self.states.iter().filter(|state| state.about.aside).map(|_| "state kept aside");
        self.jobs
            .values()
            .map(|job| job.status().as_str())
            .chain(aside)
            .chain(self.jobs.values().filter_map(feature_outcome))
    }
}
