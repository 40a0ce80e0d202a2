//! Request and response bodies for jobs, states, workspaces and runners.

use std::collections::BTreeMap;
use tfleet_types::ClientLock;
use tfleet_types::WorkspaceSettings;

use serde::{Deserialize, Serialize};
use tfleet_types::{
    Binding, Changes, CliWorkspace, CommitHash, DeadLockOwner, Digest, Edge, EngineKind,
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
    /// Created on first use. Defaults to the saved plan's workspace, or the root's.
    pub workspace: Option<WorkspaceName>,
    /// Identifies the root of an upload. Without it, an upload must name its workspace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<RootId>,
    /// The root's name in the repository's config. It does not choose the workspace, but the job
    /// refuses to start from an empty state while a workspace of this name has resources.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root_name: Option<String>,
    pub cli_workspace: Option<CliWorkspace>,
    #[serde(default)]
    pub options: PlanOptions,
    /// Only for the operation `edit_state`.
    pub edit: Option<StateEdit>,
    /// For `test`, the test files to run; for `show`, the resource's address.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub arguments: Vec<String>,
    #[serde(default)]
    pub inputs: Inputs,
    #[serde(default)]
    pub tags: Tags,
    /// Admins only, instead of `tags`: any pool of their team that is not reserved.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pool: Option<PoolName>,
    #[serde(default, skip_serializing_if = "JobShape::is_usual")]
    pub shape: JobShape,
    #[serde(default)]
    pub priority: Priority,
    pub timeout_ms: Option<u64>,
    /// How long a change waits for its workspace, and then for the lock of the root's own backend.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock_timeout_ms: Option<u64>,
    /// An apply whose plan lacks an approval or an override waits for it, and does not fail.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub wait_for_approval: bool,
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
            arguments: Vec::new(),
            inputs: Inputs::default(),
            tags: Tags::new(),
            pool: None,
            shape: JobShape::default(),
            priority: Priority::default(),
            timeout_ms: None,
            lock_timeout_ms: None,
            wait_for_approval: false,
        }
    }

    /// The root that the request's source refers to, if known.
    pub fn root(&self) -> Option<RootId> {
        let cli_workspace = self.cli_workspace.clone().unwrap_or_default();
        match &self.source {
            Source::Git(git) if self.operation != Operation::Discover => Some(RootId {
                backend_settings: self.options.backend_settings.clone(),
                ..RootId::in_git(&git.url, &git.dir, &cli_workspace, &self.options.backend_files)
            }),
            Source::Upload { .. } => self.root.clone().map(|root| RootId { cli_workspace, ..root }),
            _ => None,
        }
    }
}

/// The body of a generic webhook.
#[derive(Debug, Clone, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WebhookPayload {
    /// The repository's name in the server's config.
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
    #[serde(default)]
    pub detailed_status: crate::DetailedStatus,
    /// Why a queued job has not started.
    pub waiting_for: Option<String>,
    pub team: TeamName,
    pub actor: String,
    pub origin: Origin,
    /// Why tfleet started the job by itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cause: Option<String>,
    #[serde(default)]
    pub priority: Priority,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "occasion")]
    pub vcs_trigger: Option<VcsTrigger>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<Box<TemplateRun>>,
    pub source: Source,
    /// For a job that may change the state, its sequence number in the workspace's queue.
    pub sequence: Option<u64>,
    pub pool: PoolName,
    #[serde(default, skip_serializing_if = "JobShape::is_usual")]
    pub shape: JobShape,
    pub runner: Option<RunnerId>,
    pub attempts: u32,
    pub engine: Option<EngineVersion>,
    pub created_at: Timestamp,
    /// Since when the job needed only a runner.
    pub ready_at: Option<Timestamp>,
    pub started_at: Option<Timestamp>,
    pub finished_at: Option<Timestamp>,
    pub cancel_requested: bool,
    pub stages: Vec<Stage>,
    /// The plan's resource counts; zeros until there is a plan.
    pub changes: Changes,
    /// For an apply that has ended, the resources that it finished. Null if that is not known.
    pub applied: Option<Changes>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub targets: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub excludes: Vec<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skip_refresh: bool,
    pub daily_cost: u64,
    pub plan: Option<PlanSummary>,
    /// The job is a finished plan with changes, and is not approved, discarded, stale or refused by a policy.
    pub awaiting_approval: bool,
    pub applied_by: Option<JobId>,
    /// For a plan that is not yet applied, the unfinished job that is to apply it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub queued_apply: Option<JobId>,
    /// Set if an approval rule or a policy covers the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub review: Option<crate::ReviewView>,
    /// For an apply under a rule or a policy that named no plan, the job that made its plan.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub own_plan: Option<JobId>,
    /// For such a plan, its apply.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub planned_for: Option<JobId>,
    /// The job wrote or removed files, which users with the applier role can download.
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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub violations: Vec<tfleet_types::Violation>,
    /// For a plan that awaits approval, the stored variables and secrets that were set after it began.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_variables: Vec<String>,
    /// The results were over their size limit, and the largest were left out.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub results_truncated: bool,
    pub error: Option<Problem>,
}

impl JobView {
    pub fn is_refused_by_policy(&self) -> bool {
        let verdict = self.review.as_ref().and_then(|it| it.verdict.as_ref());
        verdict.is_some_and(|it| it.level == Some(tfleet_types::Enforcement::HardMandatory))
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct PageQuery {
    /// The `next` value of the previous page.
    pub after: Option<String>,
    /// From 1 to 200; 100 when absent.
    pub limit: Option<usize>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct WorkspaceFilter {
    pub workspace: Option<WorkspaceName>,
}

/// With any filter but `workspace`, a page may be short or empty and still have a `next`.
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
    #[param(inline)]
    pub origin: Option<Origin>,
    /// Part of the job's id or of its workspace's name, in any case.
    pub text: Option<String>,
}

impl JobFilter {
    /// Whether any filter other than `workspace` is set.
    pub fn is_narrow(&self) -> bool {
        *self != Self { workspace: self.workspace.clone(), ..Self::default() }
    }

    pub fn admits(&self, job: &JobView) -> bool {
        self.status.is_none_or(|status| status == job.status)
            && self.operation.is_none_or(|operation| operation == job.operation)
            && self.origin.is_none_or(|origin| origin == job.origin)
            && self.text.as_ref().map(|it| it.to_lowercase()).is_none_or(|text| {
                [job.id.as_str(), job.workspace.as_str()]
                    .iter()
                    .any(|it| it.to_lowercase().contains(&text))
            })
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
    /// Each chunk holds log lines as JSON, one to a line.
    pub chunks: Vec<BlobUrl>,
    /// The log has more chunks already.
    pub more: bool,
    /// Seconds until it is worth asking again.
    pub retry_after: f64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CancelRequest {
    /// Kill the engine at once. Resources that it was creating may be missing from the state.
    pub force: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PlanFormat {
    /// The familiar diff, with sensitive values masked.
    Diff,
    /// The engine's plan JSON, with sensitive values in clear.
    Json,
    /// The configuration that the plan generated for its `import` blocks.
    Config,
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
    /// The hash of a state that was uploaded.
    pub digest: Digest,
    /// Accept the state whatever its lineage and serial.
    #[serde(default)]
    pub force: bool,
    /// Admins only: the state is one version of a history that is being copied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub import: Option<StateImport>,
    /// The root that a workspace's first state belongs to, so that rules for its path cover it at once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<RootId>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct StateImport {
    /// The version's id at its source.
    pub id: String,
    /// The id that the current state must have been imported with; null if there must be no state.
    pub previous: Option<String>,
    pub created_at: Timestamp,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct ResumeQuery {
    /// The interrupted apply that the caller has reviewed. If a different apply was interrupted,
    /// the request is refused.
    pub job: Option<JobId>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rollback {
    /// An earlier version, or a version that was set aside.
    pub version: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct StateQuery {
    /// Defaults to the current version.
    pub version: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct StateDownload {
    pub version: StateVersion,
    pub download: Download,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct WorkspaceView {
    /// Stays the same when the workspace is renamed.
    pub id: WorkspaceId,
    pub name: WorkspaceName,
    #[serde(default)]
    pub status: crate::WorkspaceStatus,
    pub team: TeamName,
    pub created_at: Timestamp,
    pub cli_workspace: Option<CliWorkspace>,
    pub binding: Option<Binding>,
    /// The root that the workspace was last applied from, or is bound to.
    pub root: Option<RootId>,
    /// The template that the workspace belongs to.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<TemplateName>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deleted: bool,
    pub engine: Option<EngineKind>,
    /// The user's own backend; null for managed state.
    pub backend: Option<String>,
    pub generation: u64,
    /// The last job that was permitted to apply the root, however the job ended.
    #[serde(default)]
    pub applied_by: Option<JobId>,
    /// The change at the head of the workspace's queue.
    pub held_by: Option<JobId>,
    /// The lock of an engine on a user's machine. Changes wait until it is released.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock: Option<ClientLock>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub break_glass: Option<tfleet_types::BreakGlass>,
    #[serde(default)]
    pub settings: WorkspaceSettings,
    /// An interrupted apply. No other apply may run until the workspace is resumed.
    pub interrupted: Option<JobId>,
    /// The latest job that may have left the backend locked.
    pub dead_locker: Option<DeadLockOwner>,
    /// The current managed state.
    pub state: Option<StateVersion>,
    /// The hashes of recently pushed states.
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
    /// Null if the runner has no job, or the job is another team's.
    pub job: Option<JobId>,
    pub created_at: Timestamp,
    pub launch_error: Option<String>,
    /// What an external runner calls its machine.
    pub name: Option<RunnerName>,
    #[serde(default)]
    pub tags: Tags,
    /// This and `version` are null until the runner's agent has registered.
    pub last_contact: Option<Timestamp>,
    pub version: Option<String>,
}
