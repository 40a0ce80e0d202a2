//! What users and the control plane say to each other.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tfleet_types::{
    Binding, Changes, CliWorkspace, CommitHash, DeadLocker, Digest, Edge, EngineKind,
    EngineVersion, GitRef, Inputs, JobId, JobShape, JobStatus, MachineId, Operation, Origin,
    Output, PlanOptions, PlanSummary, PlannedChange, PoolName, Priority, Problem, ProviderName,
    RelativePath, Replacement, RepositoryName, Resource, RootId, RunnerId, RunnerName, Source,
    Span, Stage, StateEdit, StateVersion, Tags, TeamName, TemplateName, TemplateRun, Timestamp,
    Topology, VcsTrigger, WorkspaceId, WorkspaceName,
};
use utoipa::{IntoParams, ToSchema};

use crate::{BlobUrl, Content, Download};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct JobRequest {
    pub operation: Operation,
    pub source: Source,
    /// Made on first use. When absent, it is that of the saved plan or of the root.
    pub workspace: Option<WorkspaceName>,
    /// Which root an upload is. An upload without it must name its workspace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<RootId>,
    /// What the repository's config calls the root. It chooses no workspace, but the job does not
    /// start from an empty state while a workspace of this name has resources.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root_name: Option<String>,
    pub cli_workspace: Option<CliWorkspace>,
    #[serde(default)]
    pub options: PlanOptions,
    /// With the operation `edit_state`, and no other.
    pub edit: Option<StateEdit>,
    #[serde(default)]
    pub inputs: Inputs,
    #[serde(default)]
    pub tags: Tags,
    /// For admins, in place of `tags`: any pool of their team that is not reserved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<PoolName>,
    #[serde(default, skip_serializing_if = "JobShape::is_usual")]
    pub shape: JobShape,
    #[serde(default)]
    pub priority: Priority,
    pub timeout_ms: Option<u64>,
}

impl JobRequest {
    pub fn new(operation: Operation, source: Source) -> Self {
        Self {
            operation,
            source,
            workspace: None,
            root: None,
            root_name: None,
            cli_workspace: None,
            options: PlanOptions::default(),
            edit: None,
            inputs: Inputs::default(),
            tags: Tags::new(),
            pool: None,
            shape: JobShape::default(),
            priority: Priority::default(),
            timeout_ms: None,
        }
    }

    /// The root that its source is, if that is known.
    pub fn root(&self) -> Option<RootId> {
        let cli_workspace = self.cli_workspace.clone().unwrap_or_default();
        match &self.source {
            Source::Git(git) if self.operation != Operation::Discover => Some(RootId::in_git(
                &git.url,
                &git.dir,
                &cli_workspace,
                &self.options.backend_files,
            )),
            Source::Upload { .. } => self.root.clone().map(|root| RootId { cli_workspace, ..root }),
            _ => None,
        }
    }
}

/// The body of a generic webhook.
#[derive(Debug, Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WebhookPayload {
    /// Its name in the server's config.
    pub repository: RepositoryName,
    /// `plan` when absent.
    pub operation: Option<Operation>,
    #[serde(rename = "ref")]
    pub reference: Option<GitRef>,
    pub commit: Option<CommitHash>,
    #[serde(default)]
    pub dir: RelativePath,
    pub workspace: Option<WorkspaceName>,
    pub cli_workspace: Option<CliWorkspace>,
    pub engine: Option<EngineKind>,
    #[serde(default)]
    pub shape: JobShape,
    #[serde(default)]
    #[schema(value_type = BTreeMap<String, Value>)]
    pub variables: BTreeMap<String, Box<serde_json::value::RawValue>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct JobView {
    pub id: JobId,
    pub workspace: WorkspaceName,
    pub operation: Operation,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub edit: Option<StateEdit>,
    pub status: JobStatus,
    /// Why a queued job has not started.
    pub waiting_for: Option<String>,
    pub team: TeamName,
    pub actor: String,
    pub origin: Origin,
    #[serde(default)]
    pub priority: Priority,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "occasion")]
    pub vcs_trigger: Option<VcsTrigger>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<Box<TemplateRun>>,
    pub source: Source,
    /// For a change, its place in the workspace's order of arrival.
    pub sequence: Option<u64>,
    pub pool: PoolName,
    #[serde(default, skip_serializing_if = "JobShape::is_usual")]
    pub shape: JobShape,
    pub runner: Option<RunnerId>,
    pub attempts: u32,
    pub engine: Option<EngineVersion>,
    pub created_at: Timestamp,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub cancel_requested: bool,
    pub stages: Vec<Stage>,
    /// What the plan counts; zeros until there is one.
    pub changes: Changes,
    pub daily_cost: u64,
    pub plan: Option<PlanSummary>,
    /// A finished plan with changes that is not spent, discarded or stale.
    pub awaiting_approval: bool,
    pub applied_by: Option<JobId>,
    /// It wrote or removed files, which are kept with it for appliers.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_changed_files: bool,
    /// This and the other results are left out of lists and log pages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outputs: Option<BTreeMap<String, Output>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Vec<Resource>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub edges: Option<Vec<Edge>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replacements: Option<Vec<Replacement>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub planned: Option<Vec<PlannedChange>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub graph: Option<Topology>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timings: Option<Vec<Span>>,
    /// The results were over their size limit, and the largest were left out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub results_truncated: bool,
    pub error: Option<Problem>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PageQuery {
    /// The `next` of the page before.
    pub after: Option<String>,
    /// From 1 to 200; 100 when absent.
    pub limit: Option<usize>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct WorkspaceFilter {
    pub workspace: Option<WorkspaceName>,
}

/// With any but `workspace`, a page may be short or empty and still have a `next`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct JobFilter {
    pub workspace: Option<WorkspaceName>,
    #[param(inline)]
    pub status: Option<JobStatus>,
    #[param(inline)]
    pub operation: Option<Operation>,
    pub actor: Option<String>,
    pub awaiting_approval: Option<bool>,
}

impl JobFilter {
    /// Whether it leaves out any of a workspace's jobs.
    pub fn is_narrow(&self) -> bool {
        *self != Self { workspace: self.workspace.clone(), ..Self::default() }
    }

    pub fn admits(&self, job: &JobView) -> bool {
        self.status.is_none_or(|status| status == job.status)
            && self.operation.is_none_or(|operation| operation == job.operation)
            && self.actor.as_ref().is_none_or(|actor| *actor == job.actor)
            && self.awaiting_approval.is_none_or(|awaits| awaits == job.awaiting_approval)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Pass it as `after` for more; null on the last page.
    pub next: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LogQuery {
    /// How many chunks the caller has read.
    #[serde(default)]
    pub from: usize,
    /// The `revision` of the last page. The server may hold the call until the job has changed.
    pub revision: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct LogPage {
    pub job: JobView,
    pub revision: String,
    /// Each holds log lines as JSON, one to a line.
    pub chunks: Vec<BlobUrl>,
    /// The log has more chunks already.
    pub more: bool,
    /// Seconds until it is worth asking again.
    pub retry_after: f64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CancelRequest {
    /// Kill the engine at once. What it was making may be missing from the state.
    pub force: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PlanFormat {
    /// The familiar diff, with sensitive values masked.
    Diff,
    /// The engine's plan JSON, with sensitive values in clear.
    Json,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum UploadKind {
    Bundle,
    State,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct UploadRequest {
    pub kind: UploadKind,
    pub content: Content,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StatePush {
    /// Of a state that was uploaded.
    pub digest: Digest,
    /// Take it whatever its lineage and serial.
    #[serde(default)]
    pub force: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ResumeQuery {
    /// The apply that the caller has looked at. If another has been cut off, it is refused.
    pub job: Option<JobId>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rollback {
    /// An earlier version, or one that was kept aside.
    pub version: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct StateQuery {
    /// The current one when absent.
    pub version: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct StateDownload {
    pub version: StateVersion,
    pub download: Download,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct WorkspaceView {
    /// It stays the same when the workspace is renamed.
    pub id: WorkspaceId,
    pub name: WorkspaceName,
    pub team: TeamName,
    pub created_at: Timestamp,
    pub cli_workspace: Option<CliWorkspace>,
    pub binding: Option<Binding>,
    /// The root that it was last applied from, or is bound to.
    pub root: Option<RootId>,
    /// The template whose jobs it takes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<TemplateName>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deleted: bool,
    pub engine: Option<EngineKind>,
    /// The user's own backend; null for managed state.
    pub backend: Option<String>,
    pub generation: u64,
    /// The last job that had leave to apply its root, however that ended.
    #[serde(default)]
    pub applied_by: Option<JobId>,
    /// The change whose turn it is.
    pub held_by: Option<JobId>,
    /// An apply that was cut off. No other may run until the workspace is resumed.
    pub interrupted: Option<JobId>,
    /// The latest job that may have left its backend locked.
    pub dead_locker: Option<DeadLocker>,
    /// The current managed state.
    pub state: Option<StateVersion>,
    /// The hashes of the states lately pushed.
    pub pushed: Vec<Digest>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum RunnerStatus {
    Launching,
    Booting,
    Idle,
    Busy,
    Ending,
}

impl RunnerStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Launching => "launching",
            Self::Booting => "booting",
            Self::Idle => "idle",
            Self::Busy => "busy",
            Self::Ending => "ending",
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RunnerView {
    pub id: RunnerId,
    pub pool: PoolName,
    pub provider: ProviderName,
    pub status: RunnerStatus,
    pub machine: Option<MachineId>,
    /// Null also when the job is another team's.
    pub job: Option<JobId>,
    pub created_at: Timestamp,
    pub launch_error: Option<String>,
    /// What an external runner calls its machine.
    pub name: Option<RunnerName>,
    #[serde(default)]
    pub tags: Tags,
    /// Null until its agent has called in, as is the next.
    pub last_contact: Option<Timestamp>,
    pub version: Option<String>,
}
