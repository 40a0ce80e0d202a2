//! The core's records, with their keys and index entries. `#` separates the parts of a key, and
//! never occurs in a name.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tfleet_api_types::{Manager, Members};
use tfleet_decisions::LaunchFailures;
use tfleet_ports::{Function, Key};
use tfleet_types::{
    Digest, Event, Freeze, Job, JobId, JobRef, Phase, PoolMode, PoolName, Runner, Scope,
    SecretName, StoredState, TeamName, Timestamp, Token, TokenId, Work, Workspace, WorkspaceGlob,
    WorkspaceKey, millis,
};

use crate::agents::backend_states;
use crate::storage::db::{Core, Record};
use crate::workspaces::roots;

/// The partitions that are listed.
pub(crate) mod partition {
    use super::{Scope, TeamName, WorkspaceKey};

    /// Runner records, by pool and place. Creating the record is what reserves the place.
    pub(crate) const RUNNERS: &str = "runners";
    /// Workspaces whose parked plans, which were waiting for a change to end, may now run.
    pub(crate) const UNBLOCKED: &str = "unblocked";
    /// Workspaces whose latest change the features have not heard of.
    pub(crate) const CHANGED: &str = "changed";
    pub(crate) const FINISHED_JOBS: &str = "finished";
    pub(crate) const EXPIRING_REQUESTS: &str = "expiring#request";
    pub(crate) const EXPIRING_BUNDLES: &str = "expiring#bundle";
    pub(crate) const TEAMS: &str = "teams";
    pub(crate) const CACHES: &str = "caches";
    pub(crate) const FREEZES: &str = "freezes";
    pub(crate) const GENERATED_SECRETS: &str = "secrets";
    pub(crate) const EXPIRING_TOKENS: &str = "expiring#token";

    /// Jobs that need only a runner, by pool and rank.
    pub(crate) fn ready(scope: &Scope) -> String {
        format!("ready#{scope}")
    }

    /// Every unfinished job, by its next deadline.
    pub(crate) fn due(scope: &Scope) -> String {
        format!("due#{scope}")
    }

    pub(crate) fn outbox(scope: &Scope) -> String {
        format!("outbox#{scope}")
    }

    pub(crate) fn tokens(team: &TeamName) -> String {
        format!("tokens#{team}")
    }

    pub(crate) fn team_jobs(team: &TeamName) -> String {
        format!("jobs#{team}")
    }

    /// The plans with changes that were neither applied nor discarded. They may be stale.
    pub(crate) fn open_plans(team: &TeamName) -> String {
        format!("open-plans#{team}")
    }

    pub(crate) fn workspaces(team: &TeamName) -> String {
        format!("workspaces#{team}")
    }

    pub(crate) fn workspace_jobs(at: &WorkspaceKey) -> String {
        format!("jobs#{}#{}", at.team, at.id)
    }

    /// A workspace's queue: the changes that are waiting for it, in order of arrival.
    pub(crate) fn queue(at: &WorkspaceKey) -> String {
        format!("line#{}#{}", at.team, at.id)
    }

    /// The applies that wait for approval.
    pub(crate) fn unapproved(at: &WorkspaceKey) -> String {
        format!("unapproved#{}#{}", at.team, at.id)
    }

    pub(crate) fn parked(at: &WorkspaceKey) -> String {
        format!("parked#{}#{}", at.team, at.id)
    }

    pub(crate) fn states(at: &WorkspaceKey) -> String {
        format!("states#{}#{}", at.team, at.id)
    }
}

pub(crate) fn number_key(number: u64) -> String {
    format!("{number:020}")
}

/// An index entry that sorts by time.
pub fn timed(partition: impl Into<String>, at: Timestamp, team: &TeamName, id: &str) -> Key {
    Key::new(partition, format!("{}#{team}#{id}", at.sort_key()))
}

/// Whether the time that starts a sort key is `cutoff` or earlier.
pub(crate) fn is_due(sort: &str, cutoff: Timestamp) -> bool {
    sort.split('#').next() <= Some(&cutoff.sort_key())
}

impl Record for Job {
    type Owner = Core;
    type Id = JobRef;

    fn id(&self) -> JobRef {
        self.reference()
    }

    fn key(job: &JobRef) -> Key {
        Key::new(format!("job#{}#{}", job.team, job.id), "job")
    }

    fn indexes(&self) -> Vec<Key> {
        let (id, scope, workspace) = (self.id.as_str(), self.pool.scope(), self.workspace_key());
        let by_phase = match &self.phase {
            Phase::Queued => {
                Some(Key::new(partition::queue(&workspace), number_key(self.sequence.unwrap_or(0))))
            }
            Phase::Parked => Some(Key::new(partition::parked(&workspace), id)),
            Phase::Ready => {
                let sort = format!("{}#{}#{id}", self.pool, self.rank.sort_key());
                Some(Key::new(partition::ready(&scope), sort))
            }
            Phase::Done(ending) => Some(timed(partition::FINISHED_JOBS, ending.at, &self.team, id)),
            Phase::Unapproved => Some(Key::new(partition::unapproved(&workspace), id)),
            Phase::Planning | Phase::Assigned { .. } | Phase::Leased(_) => None,
        };
        let due = self.due_at().map(|at| timed(partition::due(&scope), at, &self.team, id));
        // The key tells a stale plan from a fresh one, with no read of the plan.
        let open = self.generation.filter(|_| self.holds_unspent_changes()).map(|generation| {
            Key::new(
                partition::open_plans(&self.team),
                format!("{}#{generation}#{id}", workspace.id),
            )
        });
        [partition::team_jobs(&self.team), partition::workspace_jobs(&workspace)]
            .into_iter()
            .map(|partition| Key::new(partition, id))
            .chain(by_phase)
            .chain(due)
            .chain(open)
            .collect()
    }

    fn wakes(_before: Option<&Self>, after: Option<&Self>) -> Vec<Function> {
        after
            .filter(|job| job.phase == Phase::Ready)
            .map(|_| Function::ScaleUp)
            .into_iter()
            .collect()
    }
}

impl Record for Workspace {
    type Owner = Core;
    type Id = WorkspaceKey;

    fn id(&self) -> WorkspaceKey {
        Workspace::key(self)
    }

    fn key(at: &WorkspaceKey) -> Key {
        Key::new(format!("workspace#{}#{}", at.team, at.id), "workspace")
    }

    fn indexes(&self) -> Vec<Key> {
        let mut keys = roots::indexes(self);
        keys.extend(backend_states::index(self));
        let is_a_templates_own = self.template.iter().any(|it| it.workspace() == self.name);
        if !(self.deleted || self.internal || is_a_templates_own) {
            keys.push(Key::new(partition::workspaces(&self.team), self.name.as_str()));
        }
        let WorkspaceKey { team, id } = self.key();
        for (is_in, index) in
            [(self.unblocked, partition::UNBLOCKED), (self.is_unreported, partition::CHANGED)]
        {
            keys.extend(is_in.then(|| Key::new(index, format!("{team}#{id}"))));
        }
        keys
    }

    fn wakes(before: Option<&Self>, after: Option<&Self>) -> Vec<Function> {
        let to_report = |it: Option<&Self>| it.filter(|it| it.is_unreported).map(|it| it.revision);
        let scale_up = after.is_some_and(|it| it.unblocked).then_some(Function::ScaleUp);
        scale_up
            .into_iter()
            .chain((to_report(after) > to_report(before)).then_some(Function::Reporter))
            .collect()
    }
}

impl Record for Runner {
    type Owner = Core;
    type Id = (PoolName, u32);

    fn id(&self) -> Self::Id {
        (self.at.pool.clone(), self.at.place)
    }

    fn key((pool, place): &Self::Id) -> Key {
        Key::new(partition::RUNNERS, format!("{pool}#{place:05}"))
    }

    fn wakes(before: Option<&Self>, after: Option<&Self>) -> Vec<Function> {
        use Function::{Pool, ScaleDown, ScaleUp};
        // An external runner is given a job only once its agent has called in.
        let is_ready = |runner: &Self| runner.external.is_some() && runner.registration.is_some();
        if after.is_some_and(is_ready) && !before.is_some_and(is_ready) {
            return vec![ScaleUp];
        }
        match (before.map(|runner| &runner.work), after.map(|runner| &runner.work)) {
            (_, None) => vec![ScaleUp, Pool],
            (_, Some(Work::Ending { .. })) => vec![ScaleDown],
            (Some(Work::Idle { .. }), Some(Work::Busy { .. })) => vec![Pool],
            (Some(Work::Busy { .. }), Some(Work::Idle { .. })) => vec![ScaleUp, ScaleDown],
            (None, Some(Work::Idle { .. })) => vec![ScaleUp],
            _ => Vec::new(),
        }
    }
}

impl Record for StoredState {
    type Owner = Core;
    type Id = (WorkspaceKey, u64);

    fn id(&self) -> Self::Id {
        (self.workspace.clone(), self.about.version)
    }

    fn key((workspace, version): &Self::Id) -> Key {
        Key::new(partition::states(workspace), number_key(*version))
    }
}

impl Record for Token {
    type Owner = Core;
    type Id = (TeamName, TokenId);

    fn id(&self) -> Self::Id {
        (self.principal.team.clone(), self.id.clone())
    }

    fn key((team, id): &Self::Id) -> Key {
        Key::new(partition::tokens(team), id.as_str())
    }

    fn indexes(&self) -> Vec<Key> {
        let entry =
            |at| timed(partition::EXPIRING_TOKENS, at, &self.principal.team, self.id.as_str());
        self.expires_at.map(entry).into_iter().collect()
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Team {
    pub(crate) name: TeamName,
}

/// A team's members. Stored separately from `Team`, since all teams are read at once.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Membership {
    pub(crate) team: TeamName,
    pub(crate) version: u64,
    pub(crate) manager: Option<Manager>,
    pub(crate) members: Members,
    /// The members that have a manager of their own.
    #[serde(default)]
    pub(crate) declared: std::collections::BTreeMap<tfleet_types::UserName, Manager>,
}

impl Record for Membership {
    type Owner = Core;
    type Id = TeamName;

    fn id(&self) -> TeamName {
        self.team.clone()
    }

    fn key(team: &TeamName) -> Key {
        Key::new(format!("members#{team}"), "members")
    }
}

impl Record for Team {
    type Owner = Core;
    type Id = TeamName;

    fn id(&self) -> TeamName {
        self.name.clone()
    }

    fn key(name: &TeamName) -> Key {
        Key::new(partition::TEAMS, name.as_str())
    }
}

/// The key prefix of a team's freezes, or of fleet-wide freezes if `team` is `None`.
pub(crate) fn freeze_prefix(team: Option<&TeamName>) -> String {
    format!("{}#", team.map_or("*", TeamName::as_str))
}

impl Record for Freeze {
    type Owner = Core;
    type Id = (Option<TeamName>, WorkspaceGlob);

    fn id(&self) -> Self::Id {
        (self.team.clone(), self.glob.clone())
    }

    fn key((team, glob): &Self::Id) -> Key {
        Key::new(partition::FREEZES, freeze_prefix(team.as_ref()) + glob.as_str())
    }
}

/// The mode of a pool that is paused or draining. An open pool has no record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredPoolMode {
    pub(crate) pool: PoolName,
    pub(crate) mode: PoolMode,
    /// The pool's mode before it was drained for a destroy of the fleet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) before_destroy: Option<PoolMode>,
}

impl Record for StoredPoolMode {
    type Owner = Core;
    type Id = PoolName;

    fn id(&self) -> PoolName {
        self.pool.clone()
    }

    fn key(pool: &PoolName) -> Key {
        Key::new("holds", pool.as_str())
    }

    fn wakes(_before: Option<&Self>, _after: Option<&Self>) -> Vec<Function> {
        vec![Function::ScaleUp, Function::ScaleDown, Function::Pool]
    }
}

impl Record for LaunchFailures {
    type Owner = Core;
    type Id = PoolName;

    fn id(&self) -> PoolName {
        self.pool.clone()
    }

    fn key(pool: &PoolName) -> Key {
        Key::new("trouble", pool.as_str())
    }

    fn wakes(_before: Option<&Self>, after: Option<&Self>) -> Vec<Function> {
        if after.is_none() { vec![Function::ScaleUp] } else { Vec::new() }
    }
}

/// The job that a delivery id or an idempotency key has made.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct SeenRequest {
    pub(crate) team: TeamName,
    pub(crate) key: Digest,
    pub(crate) job: JobId,
    pub(crate) expires_at: Timestamp,
}

impl Record for SeenRequest {
    type Owner = Core;
    type Id = (TeamName, Digest);

    fn id(&self) -> Self::Id {
        (self.team.clone(), self.key.clone())
    }

    fn key((team, key): &Self::Id) -> Key {
        Key::new(format!("request#{team}#{key}"), "request")
    }

    fn indexes(&self) -> Vec<Key> {
        vec![timed(partition::EXPIRING_REQUESTS, self.expires_at, &self.team, self.key.as_str())]
    }
}

/// Keeps an uploaded bundle for as long as a job could need it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Bundle {
    pub(crate) team: TeamName,
    pub(crate) digest: Digest,
    pub(crate) expires_at: Timestamp,
    /// For a bundle that must last as long as a finished job, `jobs.retention` when it was kept.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) retention_ms: Option<u64>,
}

impl Bundle {
    /// Extends the expiry if `jobs.retention` has grown, so that no job outlasts its files.
    pub(crate) fn adjust_to(&mut self, retention: Duration) {
        if let Some(then) = &mut self.retention_ms {
            self.expires_at =
                self.expires_at + retention.saturating_sub(Duration::from_millis(*then));
            *then = millis(retention).max(*then);
        }
    }
}

impl Record for Bundle {
    type Owner = Core;
    type Id = (TeamName, Digest);

    fn id(&self) -> Self::Id {
        (self.team.clone(), self.digest.clone())
    }

    fn key((team, digest): &Self::Id) -> Key {
        Key::new(format!("bundle#{team}#{digest}"), "bundle")
    }

    fn indexes(&self) -> Vec<Key> {
        vec![timed(partition::EXPIRING_BUNDLES, self.expires_at, &self.team, self.digest.as_str())]
    }
}

/// A secret that tfleet made, and so may delete.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct GeneratedSecret {
    pub(crate) name: SecretName,
    pub(crate) unused_since: Option<Timestamp>,
}

impl Record for GeneratedSecret {
    type Owner = Core;
    type Id = SecretName;

    fn id(&self) -> SecretName {
        self.name.clone()
    }

    fn key(name: &SecretName) -> Key {
        Key::new(partition::GENERATED_SECRETS, name.as_str())
    }
}

/// An outbox entry: an event that at least one subscriber has not yet handled.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct OutboxEntry {
    pub(crate) scope: Scope,
    pub(crate) event: Event,
    pub(crate) not_before: Timestamp,
    pub(crate) delivered_to: Vec<String>,
    pub(crate) failures: u32,
}

impl OutboxEntry {
    /// The event for the status that `job` now has.
    pub(crate) fn announce(job: &mut Job, now: Timestamp) -> Self {
        job.events += 1;
        let event = Event {
            job: job.reference(),
            sequence: job.events,
            workspace: job.workspace.clone(),
            workspace_id: job.workspace_id.clone(),
            operation: job.spec.kind.operation(),
            status: job.status(),
            at: now,
            age_ms: tfleet_types::millis(now.since(job.created_at)),
            subject: job.subject().cloned(),
            template: job.spec.kind.template().map(|run| run.template.clone()),
        };
        let scope = job.pool.scope();
        Self { scope, event, not_before: now, delivered_to: Vec::new(), failures: 0 }
    }
}

impl Record for OutboxEntry {
    type Owner = Core;
    type Id = (Scope, Timestamp, JobRef, u32);

    fn id(&self) -> Self::Id {
        (self.scope.clone(), self.not_before, self.event.job.clone(), self.event.sequence)
    }

    fn key((scope, at, job, sequence): &Self::Id) -> Key {
        timed(partition::outbox(scope), *at, &job.team, &format!("{}#{sequence:04}", job.id))
    }

    fn wakes(_before: Option<&Self>, after: Option<&Self>) -> Vec<Function> {
        after.filter(|entry| entry.failures == 0).map(|_| Function::Reporter).into_iter().collect()
    }
}
