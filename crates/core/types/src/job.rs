//! The job record, with its phases, progress and artifacts.

use crate::DryRun;
use crate::Operation;
use crate::Principal;
use crate::Review;
use crate::Role;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Binding, CliWorkspace, Digest, EngineVersion, JobId, JobKind, JobRef, JobShape, Layout,
    LockOwner, Origin, PlanOptions, PlanSummary, PoolName, Priority, Problem, RootId, RunnerRef,
    Source, Stage, Tags, TeamName, Timestamp, VcsTrigger, WorkspaceId, WorkspaceKey, WorkspaceName,
};

/// One operation on a workspace, as it is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub team: TeamName,
    /// The workspace's name when the job was admitted.
    pub workspace: WorkspaceName,
    /// Absent in records of format 1, where the workspace's name is its id.
    #[serde(default)]
    pub workspace_id: Option<WorkspaceId>,
    pub actor: String,
    pub origin: Origin,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "occasion")]
    pub vcs_trigger: Option<VcsTrigger>,
    /// Why tfleet started the job by itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    pub created_at: Timestamp,
    pub pool: PoolName,
    /// If the job or its plan fell back to another pool, the pool that it was first routed to.
    pub first_pool: Option<PoolName>,
    pub spec: JobSpec,
    /// For a job that may change the state, its sequence number in the workspace's queue.
    pub sequence: Option<u64>,
    pub phase: Phase,
    /// Orders the jobs that are waiting only for a runner; the earliest goes first.
    pub rank: Timestamp,
    /// Since when the job has needed only a runner.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready_at: Option<Timestamp>,
    /// The job fails if no runner has started it by this time.
    pub start_by: Timestamp,
    /// How many runners the job has been assigned to.
    pub attempts: u32,
    /// Rises with each lease, so that calls under an earlier lease can be rejected.
    pub epoch: u32,
    /// The latest runner.
    pub runner: Option<RunnerRef>,
    pub started_at: Option<Timestamp>,
    /// The workspace's generation that the plan was made from.
    pub generation: Option<u64>,
    #[serde(rename = "leave")]
    pub permit: Option<ApplyPermit>,
    pub cancel: Option<Cancel>,
    pub progress: Progress,
    /// The summary of the saved plan that the job applies.
    pub reviewed: Option<PlanSummary>,
    /// How many log chunks each lease has committed, from epoch 1.
    pub log_chunks: Vec<u32>,
    #[serde(default)]
    pub review: Review,
    pub artifacts: Artifacts,
    /// Hashes of the states that the job stored recently, so that a repeated upload adds no
    /// version.
    pub saved_states: Vec<Digest>,
    /// For each profile, a hash prefix of the role that the job first got, so that the role cannot
    /// change mid-job. The default profile's key is empty.
    #[serde(default)]
    pub assumed: BTreeMap<String, String>,
    /// For a plan, the job that applied it.
    pub applied_by: Option<JobId>,
    /// For a plan, the latest job that was queued to apply it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queued_apply: Option<JobId>,
    /// How many events the job has put in the outbox.
    pub events: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobSpec {
    #[serde(flatten)]
    pub kind: JobKind,
    pub source: Source,
    /// The workspace's binding when the job was admitted. Only a job with a binding gets a cloud
    /// role.
    pub binding: Option<Binding>,
    /// `None` for a template's job, and for an upload that did not identify its root.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<RootId>,
    /// The request named no workspace, so the job runs in the default workspace of `root`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub uses_default_workspace: bool,
    pub layout: Layout,
    pub cli_workspace: CliWorkspace,
    pub options: PlanOptions,
    pub tags: Tags,
    #[serde(default)]
    pub shape: JobShape,
    pub priority: Priority,
    pub timeout_ms: u64,
    /// How long a change waits for its workspace, and then for the lock of the user's own backend.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock_timeout_ms: Option<u64>,
    pub has_inputs: bool,
    /// An earlier job whose inputs this job uses instead of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs_of: Option<JobId>,
}

/// Where a job is in its life. [`JobStatus`] is the coarser view that users get.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "phase", rename_all = "snake_case")]
pub enum Phase {
    /// A change that waits behind earlier changes in its workspace's queue.
    #[serde(rename = "in_line")]
    Queued,
    /// A plan that waits for a running change to end.
    Parked,
    /// An apply that holds its workspace while its own plan runs.
    Planning,
    /// An apply that waits outside the queue until its plan is approved.
    Unapproved,
    /// The job waits only for a runner.
    Ready,
    /// The job has a runner, which has not claimed it yet.
    Assigned {
        claim_by: Timestamp,
    },
    Leased(Lease),
    Done(Ending),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub expires_at: Timestamp,
    /// When the agent must interrupt the engine.
    pub stop_at: Timestamp,
    /// When the control plane stops waiting for the agent's report, even if heartbeats continue.
    pub give_up_at: Timestamp,
}

/// How and when a job ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub status: JobStatus,
    pub at: Timestamp,
    pub error: Option<Problem>,
    /// The lease epoch whose agent reported the ending, or `None` if the control plane ended the
    /// job.
    pub reported_by: Option<u32>,
}

/// Permission to apply, given once and to one process.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ApplyPermit {
    pub nonce: Digest,
    pub at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cancel {
    pub by: String,
    /// Kill the engine without waiting for it.
    pub force: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum JobStatus {
    Queued,
    Running,
    Succeeded,
    Failed,
    Canceled,
    Lost,
}

impl JobStatus {
    pub const ALL: [Self; 6] =
        [Self::Queued, Self::Running, Self::Succeeded, Self::Failed, Self::Canceled, Self::Lost];

    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Succeeded => "succeeded",
            Self::Failed => "failed",
            Self::Canceled => "canceled",
            Self::Lost => "lost",
        }
    }
}

/// What the agent has found out about the job so far. Each report replaces the last.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    /// Rises with each report, so that a late report is ignored.
    pub revision: u64,
    pub stages: Vec<Stage>,
    /// The generation of the state in use, if the agent fetched a newer state than it was assigned.
    pub generation: Option<u64>,
    pub commit: Option<crate::CommitHash>,
    pub engine: Option<EngineVersion>,
    /// The user's own backend; none for managed state.
    pub backend: Option<String>,
    /// The root's first few resources and module calls.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<String>,
    /// The workspace had no state when the job began.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_no_state: bool,
    /// The workspaces whose outputs the plan read, each with the version of its state.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reads: Vec<(WorkspaceKey, u64)>,
    /// The artifact with the plan's [`RootSummary`](crate::RootSummary).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root_summary: Option<Digest>,
    pub plan: Option<PlanSummary>,
    /// The resources that the apply has finished, once its engine has ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied: Option<crate::Changes>,
    /// Reported before the apply permit is granted, so that the plan of a lost apply is known.
    pub plan_json: Option<Digest>,
    /// Equal for two plans that would make the same changes. It derives from secrets, so users
    /// never see it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Digest>,
    /// Set while the job's engine may hold the lock of the user's own backend.
    pub locker: Option<LockOwner>,
}

/// The blobs that a job's last lease produced.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Artifacts {
    /// Outputs, resources and edges.
    pub results: Option<Digest>,
    /// The plan file, with the directory tree that it was made in.
    pub saved_plan: Option<Digest>,
    pub plan_json: Option<Digest>,
    pub plan_diff: Option<Digest>,
    /// The steps of a lost apply, recovered from its runner's disk.
    pub steps: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub discovery: Option<Digest>,
    /// What a template import found. It is stored as a bundle, so that it can outlive the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blueprint: Option<Digest>,
    /// An apply's outputs in clear text, if some are sensitive and the server cannot read the
    /// state.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outputs: Option<Digest>,
    /// An archive of the files that an apply wrote or removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_files: Option<Digest>,
    /// The configuration that a plan wrote for its `import` blocks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generated_config: Option<Digest>,
    /// The outputs that a plan changes, with their values.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub planned_outputs: Option<Digest>,
    /// The serial of the state that the job left, and its [`StateSummary`](crate::StateSummary).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state_summary: Option<(u64, Digest)>,
}

impl Job {
    pub fn reference(&self) -> JobRef {
        JobRef { team: self.team.clone(), id: self.id.clone() }
    }

    pub fn workspace_key(&self) -> WorkspaceKey {
        let id = self.workspace_id.clone().unwrap_or_else(|| (&self.workspace).into());
        WorkspaceKey { team: self.team.clone(), id }
    }

    /// The workspace name that variable sets, hooks and IAM policies match. A template's jobs use
    /// the template's own workspace name, so that users cannot gain access by their choice of name.
    pub fn name_in_rules(&self) -> WorkspaceName {
        let template = self.spec.kind.template();
        template.map_or_else(|| self.workspace.clone(), |run| run.template.workspace())
    }

    /// The pull request or tracked branch that waits for the job.
    pub fn subject(&self) -> Option<&String> {
        match self.spec.kind.dry_run() {
            Some(DryRun::Preview { subject, .. }) => subject.as_ref(),
            _ => self.vcs_trigger.as_ref().map(|it| &it.subject),
        }
    }

    pub fn status(&self) -> JobStatus {
        match &self.phase {
            Phase::Leased(_) => JobStatus::Running,
            Phase::Done(ending) => ending.status,
            _ => JobStatus::Queued,
        }
    }

    pub fn ending(&self) -> Option<&Ending> {
        match &self.phase {
            Phase::Done(ending) => Some(ending),
            _ => None,
        }
    }

    pub fn saves_plan(&self) -> bool {
        self.spec.kind == JobKind::Plan && !self.spec.options.generate_config
            || self.review.planned_for.is_some()
    }

    /// The plan that the job made or applies. A saved plan outranks what the apply's agent reports.
    pub fn plan_summary(&self) -> Option<&PlanSummary> {
        self.reviewed.as_ref().or(self.progress.plan.as_ref())
    }

    /// Who asked for the job. Format 1 has only the name.
    pub fn requester(&self) -> Principal {
        let named = || Principal::new(self.team.clone(), &self.actor, Role::Applier);
        self.review.requester.clone().unwrap_or_else(named)
    }

    /// The operation whose roles and environment variables the job gets now.
    pub fn credentials_operation(&self) -> Operation {
        match self.review.is_guarded && self.permit.is_none() {
            true => Operation::Plan,
            false => self.spec.kind.operation(),
        }
    }

    pub fn is_refused_by_policy(&self) -> bool {
        self.review
            .verdict
            .as_ref()
            .is_some_and(|it| it.level == Some(crate::Enforcement::HardMandatory))
    }

    /// The plan that tfleet made for this apply.
    pub fn own_plan(&self) -> Option<JobRef> {
        self.source_plan().filter(|_| self.review.has_own_plan)
    }

    /// Whether the job saved a plan that was neither applied nor discarded. The plan may be stale.
    pub fn holds_unspent_plan(&self) -> bool {
        self.saves_plan()
            && self.status() == JobStatus::Succeeded
            && self.applied_by.is_none()
            && self.cancel.is_none()
    }

    pub fn holds_unspent_changes(&self) -> bool {
        self.holds_unspent_plan()
            && !self.is_refused_by_policy()
            && self.progress.plan.as_ref().is_some_and(|plan| plan.has_changes)
    }

    /// Whether this plan's apply takes the plan's inputs. It needs the ephemeral values again, and
    /// whoever approves an automatic plan or confirms a remote run cannot give them.
    pub fn lends_inputs(&self) -> bool {
        (self.origin.is_automatic() || self.origin == Origin::Cloud)
            && self.progress.plan.as_ref().is_some_and(|it| !it.ephemeral_variables.is_empty())
    }

    /// When a change stops waiting for its workspace, if it has a lock timeout.
    pub fn lock_deadline(&self) -> Option<Timestamp> {
        let timeout = self.spec.lock_timeout_ms.filter(|_| self.phase == Phase::Queued)?;
        Some(self.start_by.min(self.created_at + std::time::Duration::from_millis(timeout)))
    }

    /// The job under whose id this job's inputs are stored, if there are any.
    pub fn inputs_holder(&self) -> Option<&JobId> {
        if self.spec.has_inputs { Some(&self.id) } else { self.spec.inputs_of.as_ref() }
    }

    /// The plan job that this one applies.
    pub fn reviewed_plan(&self) -> Option<JobRef> {
        self.source_plan().filter(|_| self.spec.kind.applies_a_plan())
    }

    /// The plan job whose files this one runs in.
    pub fn source_plan(&self) -> Option<JobRef> {
        match &self.spec.source {
            Source::Plan { job } => Some(JobRef { team: self.team.clone(), id: job.clone() }),
            _ => None,
        }
    }

    /// When the job-retry function must next check the job. Every unfinished job has such a
    /// deadline, so every job ends.
    pub fn due_at(&self) -> Option<Timestamp> {
        match &self.phase {
            Phase::Queued | Phase::Parked | Phase::Planning | Phase::Unapproved | Phase::Ready => {
                self.lock_deadline().or(Some(self.start_by))
            }
            Phase::Assigned { claim_by } => Some(*claim_by),
            // A silent agent may still be applying, so missed heartbeats do not end its lease.
            Phase::Leased(lease) if self.permit.is_some() => Some(lease.give_up_at),
            Phase::Leased(lease) => Some(lease.expires_at.min(lease.give_up_at)),
            Phase::Done(_) => None,
        }
    }

    /// Whether `runner` is booting for this job or running it.
    pub fn is_on(&self, runner: &RunnerRef) -> bool {
        matches!(self.phase, Phase::Assigned { .. } | Phase::Leased(_))
            && self.runner.as_ref() == Some(runner)
    }

    /// The (epoch, index within the epoch) of each log chunk after the first `read`, in order.
    pub fn log_from(&self, read: usize) -> impl Iterator<Item = (u32, u32)> + '_ {
        let mut to_skip = u32::try_from(read).unwrap_or(u32::MAX);
        (1..).zip(&self.log_chunks).flat_map(move |(epoch, &count)| {
            let first = to_skip.min(count);
            to_skip -= first;
            (first..count).map(move |chunk| (epoch, chunk))
        })
    }
}
