use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Binding, CliWorkspace, Digest, EngineVersion, JobId, JobKind, JobRef, JobShape, Layout, Locker,
    Operation, Origin, PlanOptions, PlanSummary, PoolName, Priority, Problem, RootId, RunnerRef,
    Source, Stage, Tags, TeamName, Timestamp, VcsTrigger, WorkspaceId, WorkspaceKey, WorkspaceName,
};

/// One operation on a workspace, as it is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub team: TeamName,
    /// The workspace's name when the job was admitted.
    pub workspace: WorkspaceName,
    /// Absent in format 1, where the name was the id.
    #[serde(default)]
    pub workspace_id: Option<WorkspaceId>,
    pub actor: String,
    pub origin: Origin,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "occasion")]
    pub vcs_trigger: Option<VcsTrigger>,
    pub created_at: Timestamp,
    pub pool: PoolName,
    /// Where it, or its plan, was routed before it fell back.
    pub first_pool: Option<PoolName>,
    pub spec: JobSpec,
    /// For a change, its place in the workspace's order of arrival.
    pub sequence: Option<u64>,
    pub phase: Phase,
    /// Its place among the jobs that need only a runner; the earliest goes first.
    pub rank: Timestamp,
    /// When it fails if no runner has started it.
    pub start_by: Timestamp,
    /// How many runners it has been given.
    pub attempts: u32,
    /// Rises with each lease, and fences the holders of earlier ones.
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
    /// The summary of the saved plan that it applies.
    pub reviewed: Option<PlanSummary>,
    /// How many log chunks each lease has committed, from epoch 1.
    pub log_chunks: Vec<u32>,
    pub artifacts: Artifacts,
    /// The states it has stored lately, so that a repeated upload makes no second version.
    pub saved_states: Vec<Digest>,
    /// The role that each profile was given, as the start of its hash. The default's name is empty.
    #[serde(default)]
    pub assumed: BTreeMap<String, String>,
    /// For a plan, the job that spent it.
    pub applied_by: Option<JobId>,
    /// How many events it has put in the outbox.
    pub events: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobSpec {
    #[serde(flatten)]
    pub kind: JobKind,
    pub source: Source,
    /// The workspace's binding when the job was admitted. Only a job that has one gets a role.
    pub binding: Option<Binding>,
    /// None for a template's job, and for an upload that did not say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<RootId>,
    /// The request named no workspace, so the job has the one that `root` had.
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
    pub has_inputs: bool,
    /// An earlier job, whose inputs it has in place of its own.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inputs_of: Option<JobId>,
}

/// Where a job is in its life. [`JobStatus`] is the coarser view that users get.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "phase", rename_all = "snake_case")]
pub enum Phase {
    /// A change behind earlier changes to its workspace.
    #[serde(rename = "in_line")]
    Queued,
    /// A plan that waits for a running change.
    Parked,
    /// It needs only a runner.
    Ready,
    /// Its runner has yet to claim it.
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
    /// When we stop waiting for the agent, whatever it says.
    pub give_up_at: Timestamp,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub status: JobStatus,
    pub at: Timestamp,
    pub error: Option<Problem>,
    /// The epoch whose agent reported this; none when the control plane decided it.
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

/// All that the agent has learnt so far. Each report replaces the last.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    /// Rises with each report, so that a late one is ignored.
    pub revision: u64,
    pub stages: Vec<Stage>,
    /// The generation of the state in use, where the agent took a later one than it was first given.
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
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub reads: BTreeMap<WorkspaceId, u64>,
    pub plan: Option<PlanSummary>,
    /// Told before leave, so that what a lost apply meant to do is known.
    pub plan_json: Option<Digest>,
    /// Two plans that would do the same have the same. It derives from secrets, so no view has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<Digest>,
    /// Set while its engine may hold the lock of the user's own backend.
    pub locker: Option<Locker>,
}

/// The blobs that a job's last lease produced.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Artifacts {
    /// Outputs, resources and edges.
    pub results: Option<Digest>,
    /// The plan file with the tree it was made in.
    pub saved_plan: Option<Digest>,
    pub plan_json: Option<Digest>,
    pub plan_diff: Option<Digest>,
    /// The steps of a lost apply, from its runner's disk.
    pub steps: Option<Digest>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub discovery: Option<Digest>,
    /// A bundle, so that it can outlive the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub blueprint: Option<Digest>,
    /// An apply's outputs in clear, where some are sensitive and its state cannot be read here.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub outputs: Option<Digest>,
    /// An archive of the files that an apply wrote or removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_files: Option<Digest>,
}

impl Job {
    pub fn reference(&self) -> JobRef {
        JobRef { team: self.team.clone(), id: self.id.clone() }
    }

    pub fn workspace_key(&self) -> WorkspaceKey {
        let id = self.workspace_id.clone().unwrap_or_else(|| (&self.workspace).into());
        WorkspaceKey { team: self.team.clone(), id }
    }

    /// The name by which variable sets, hooks and IAM policies know it. Whoever makes a workspace
    /// from a template chooses its name, and must not choose those with it.
    pub fn name_in_rules(&self) -> WorkspaceName {
        let template = self.spec.kind.template();
        template.map_or_else(|| self.workspace.clone(), |run| run.template.workspace())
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

    /// Whether it saved a plan that was neither applied nor discarded. That may still be stale.
    pub fn holds_unspent_plan(&self) -> bool {
        self.spec.kind.operation() == Operation::Plan
            && self.spec.kind.template().is_none()
            && self.status() == JobStatus::Succeeded
            && self.applied_by.is_none()
            && self.cancel.is_none()
    }

    /// The job under which its inputs are stored, if it has any.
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

    /// When job-retry must next look at it. Every unfinished job has such a time, so every job ends.
    pub fn due_at(&self) -> Option<Timestamp> {
        match &self.phase {
            Phase::Queued | Phase::Parked | Phase::Ready => Some(self.start_by),
            Phase::Assigned { claim_by } => Some(*claim_by),
            // An applying agent that is silent may be working still, so its lease never lapses.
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

    /// The epoch and the number within it of each log chunk after the first `read`, in order.
    pub fn log_from(&self, read: usize) -> impl Iterator<Item = (u32, u32)> + '_ {
        let mut to_skip = u32::try_from(read).unwrap_or(u32::MAX);
        (1..).zip(&self.log_chunks).flat_map(move |(epoch, &count)| {
            let first = to_skip.min(count);
            to_skip -= first;
            (first..count).map(move |chunk| (epoch, chunk))
        })
    }
}
