//! Request and response bodies of the agent API.

use serde::{Deserialize, Serialize};
use tfleet_config::{EngineMirrors, Environment, HookCall, JobLimits};
use tfleet_types::CloudBlock;
use tfleet_types::PlannedOutputs;
use tfleet_types::{
    Access, AgentVersion, Artifacts, CacheLabel, CliWorkspace, Digest, EngineKind, GitLogin,
    Inputs, JobId, JobKind, Layout, MachineId, Owner, PlanOptions, Problem, ProfileName, Progress,
    RootId, RunnerId, Secret, Source, Stage, StateContext, TeamName, TemplateAssignment, Variable,
    VcsTrigger, WorkspaceId, WorkspaceName,
};
use utoipa::ToSchema;

use crate::{Content, Download};

/// The subdirectory in which an agent keeps the states that it has not yet uploaded.
pub const SALVAGE_DIR: &str = "salvage";

/// Everything that a new machine is given. The launch token is the only secret, and works once.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LaunchData {
    pub api_url: String,
    pub runner: RunnerId,
    pub launch_token: Secret,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Register {
    /// Kept only in the agent's memory, so that no other process can repeat the registration.
    pub nonce: Secret,
    pub machine: MachineId,
    #[serde(flatten)]
    pub build: AgentVersion,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Registered {
    pub runner_token: Secret,
}

/// The response to an agent's request for a job.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(tag = "next", rename_all = "snake_case")]
pub enum Claim {
    Run(Box<Assignment>),
    Wait {
        /// Seconds.
        retry_after: f64,
    },
    Exit,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Assignment {
    pub job: JobId,
    /// Valid only for this job and this lease.
    pub job_token: Secret,
    pub epoch: u32,
    pub team: TeamName,
    pub workspace: WorkspaceName,
    pub workspace_id: WorkspaceId,
    pub root: Option<RootId>,
    /// The request named no workspace, so the job must check that its root has not just moved.
    pub uses_default_workspace: bool,
    /// The job runs for a one-shot command, without a server.
    pub is_one_shot: bool,
    #[schema(value_type = Object)]
    pub kind: JobKind,
    pub stages: Vec<Stage>,
    #[serde(rename = "occasion")]
    pub vcs_trigger: Option<VcsTrigger>,
    pub source: Source,
    /// Used only to fetch a git source.
    pub git_login: Option<GitLogin>,
    pub layout: Layout,
    pub cli_workspace: CliWorkspace,
    pub options: PlanOptions,
    pub template: Option<TemplateAssignment>,
    pub inputs: Inputs,
    /// For a preview.
    #[schema(value_type = Vec<Object>)]
    pub planned_outputs: Vec<PlannedOutputs>,
    pub state: StateContext,
    /// The engine of the workspace's last apply.
    pub last_engine: Option<EngineKind>,
    pub mirrors: EngineMirrors,
    pub environment: Environment,
    #[serde(default)]
    pub hooks: Vec<HookCall>,
    #[serde(default)]
    #[serde(rename = "kept")]
    pub variable_sets: ResolvedVariables,
    /// The job's cloud roles. Null on a fleet that gives no job a role.
    pub access: Option<Access>,
    #[serde(default)]
    pub speed_ups: bool,
    #[serde(default)]
    pub limits: JobLimits,
    pub timeout_ms: u64,
    pub lock_timeout_ms: Option<u64>,
    pub cloud: CloudContext,
    pub saves_plan: bool,
    /// A rule or a policy covers the job's plan, so the agent must ask for its review.
    pub needs_review: bool,
    /// The summary of a plan that was reviewed. The agent must check that the plan file is that plan.
    pub reviewed: Option<tfleet_types::PlanSummary>,
    pub cancel_grace_ms: u64,
    pub lease_ms: u64,
    /// How long after the timeout the agent keeps trying to report.
    pub patience_ms: u64,
}

/// What a job needs to know about `cloud` blocks and the fleet's registry.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct CloudContext {
    /// The fleet's own hosts, and those that it replaces.
    pub hosts: Vec<String>,
    /// The engine may call `hosts`, even if the root has no `cloud` block.
    pub is_in_use: bool,
    /// As [`WorkspaceSettings::cloud`](tfleet_types::WorkspaceSettings::cloud).
    pub is_cloud_workspace: bool,
    pub is_local_execution: bool,
    /// The user's engine chose the workspace, so the root's backend is ignored.
    pub is_remote_run: bool,
}

/// What the agent found in the root of a job that named no workspace.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct CloudBlockReport {
    pub block: Option<CloudBlock>,
    /// The job runs on a merge, and its base has the same block.
    pub is_in_base: bool,
}

/// Marks a response that gives a job another workspace's outputs: `TEAM WORKSPACE_ID STATE_VERSION`.
pub const OUTPUTS_READ_HEADER: &str = "tfleet-outputs-read";

/// The variables that a job gets from its team's variable sets.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct ResolvedVariables {
    /// The sets and workspaces that supplied a variable, lowest precedence first.
    pub owners: Vec<Owner>,
    pub variables: Vec<Variable>,
    /// The Terraform variables that are set only for another kind of job.
    #[serde(default)]
    pub withheld: Vec<String>,
    /// Those that were set after the job's saved plan began.
    pub changed: Vec<String>,
    /// Why the variables cannot be given to the job, which must then fail.
    pub refusal: Option<Problem>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StopRequest {
    Interrupt,
    Kill,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Heartbeat {
    /// The stop request that the agent already has. The server answers early only with a newer one.
    pub stopping: Option<StopRequest>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct HeartbeatAnswer {
    pub stop: Option<StopRequest>,
    /// Seconds until the next heartbeat.
    pub retry_after: f64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct CredentialsRequest {
    /// None for the job's default role.
    pub profile: Option<ProfileName>,
}

/// A blob that a job reads.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "blob", rename_all = "snake_case")]
pub enum JobDownload {
    /// The bundle, or the saved plan.
    Source,
    /// A template's lock file and modules.
    Pins,
    State {
        version: u64,
    },
    /// The JSON and the diff of the saved plan, as its reviewers and the policies saw them.
    ReviewedJson,
    ReviewedDiff,
}

/// A blob that a job writes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "blob", rename_all = "snake_case")]
pub enum JobUploadKind {
    Artifact,
    /// The files that an import stores for its template version.
    Bundle,
    State,
    /// A state from the middle of an apply, which a later state replaces.
    Checkpoint,
    Log {
        chunk: u32,
    },
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct JobUpload {
    pub kind: JobUploadKind,
    pub content: Content,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct CacheAnswer {
    pub download: Option<Download>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct CacheUpload {
    pub label: CacheLabel,
    pub content: Content,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ProgressUpdate {
    pub progress: Progress,
    /// How many log chunks this lease has uploaded.
    pub log_chunks: u32,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PermitRequest {
    /// Kept only in the agent's memory, so that no other process can repeat the request.
    pub nonce: Secret,
    #[serde(flatten)]
    pub update: ProgressUpdate,
}

/// The credentials that a job gets with its apply permit.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Permit {
    pub access: Option<Access>,
    /// If set, these replace the job's variables from its team's sets.
    pub variable_sets: Option<ResolvedVariables>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Checkpoint {
    pub digest: Digest,
    /// The state is a backup of the user's own backend, taken before an edit.
    #[serde(default)]
    pub backup: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Outcome {
    Succeeded,
    Failed {
        error: Problem,
    },
    /// Canceled or timed out; the control plane knows which.
    Stopped,
    RunnerShutDown,
}

/// How a job ended.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Report {
    pub outcome: Outcome,
    pub progress: Progress,
    pub log_chunks: u32,
    pub artifacts: Artifacts,
    pub state: Option<Digest>,
    /// The state that the engine could not write to its backend.
    pub errored_state: Option<Digest>,
    /// The engine ended without saving every change that it had begun.
    pub state_may_lack_resources: bool,
}
