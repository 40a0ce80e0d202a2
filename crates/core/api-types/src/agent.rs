//! What agents and the control plane say to each other.

use serde::{Deserialize, Serialize};
use tfleet_config::{EngineMirrors, Environment, HookCall, JobLimits};
use tfleet_types::{
    Access, AgentVersion, Artifacts, CacheLabel, CliWorkspace, Digest, EngineKind, GitLogin,
    Inputs, JobId, JobKind, Layout, MachineId, Owner, PlanOptions, Problem, ProfileName, Progress,
    RootId, RunnerId, Secret, Source, Stage, StateContext, TeamName, TemplateBrief, Variable,
    VcsTrigger, WorkspaceId, WorkspaceName,
};
use utoipa::ToSchema;

use crate::{Content, Download};

/// Where, in its own directory, an agent keeps the states that it has not yet delivered.
pub const SALVAGE_DIR: &str = "salvage";

/// All that a new machine is told. Its only secret is good for one use.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LaunchData {
    pub api_url: String,
    pub runner: RunnerId,
    pub launch_token: Secret,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Register {
    /// From the agent's memory, so that only it can repeat the exchange.
    pub nonce: Secret,
    pub machine: MachineId,
    #[serde(flatten)]
    pub build: AgentVersion,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Registered {
    pub runner_token: Secret,
}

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
    /// Good for this job and this lease alone.
    pub job_token: Secret,
    pub epoch: u32,
    pub team: TeamName,
    pub workspace: WorkspaceName,
    pub workspace_id: WorkspaceId,
    pub root: Option<RootId>,
    /// Nobody named the workspace, so the job must make sure that its root has not just moved.
    pub uses_default_workspace: bool,
    /// It runs on the fleet of one command, and not on a server's.
    pub is_one_shot: bool,
    #[schema(value_type = Object)]
    pub kind: JobKind,
    pub stages: Vec<Stage>,
    #[serde(rename = "occasion")]
    pub vcs_trigger: Option<VcsTrigger>,
    pub source: Source,
    /// For fetching a git source, and nothing else.
    pub git_login: Option<GitLogin>,
    pub layout: Layout,
    pub cli_workspace: CliWorkspace,
    pub options: PlanOptions,
    pub template: Option<TemplateBrief>,
    pub inputs: Inputs,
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
    /// None on a fleet that gives no job a role.
    pub access: Option<Access>,
    #[serde(default)]
    pub speed_ups: bool,
    #[serde(default)]
    pub limits: JobLimits,
    pub timeout_ms: u64,
    pub cancel_grace_ms: u64,
    pub lease_ms: u64,
    /// How long to keep trying to report, past the timeout.
    pub patience_ms: u64,
}

/// What a job gets of its team's variable sets.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct ResolvedVariables {
    /// Those that gave it something, weakest first.
    pub owners: Vec<Owner>,
    pub variables: Vec<Variable>,
    /// The root's variables that only another kind of job is given.
    #[serde(default)]
    pub withheld: Vec<String>,
    /// Why it cannot have them, and must fail.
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
    /// What the agent has already heard, so that the server answers early only with news.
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
}

/// A blob that a job writes.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "blob", rename_all = "snake_case")]
pub enum JobUploadKind {
    Artifact,
    /// What an import leaves for its version.
    Bundle,
    State,
    /// A state from the middle of an apply, which a later one replaces.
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
    /// From the agent's memory, so that only it can ask again.
    pub nonce: Secret,
    #[serde(flatten)]
    pub update: ProgressUpdate,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Checkpoint {
    pub digest: Digest,
    /// It is what the user's own backend holds, before an edit.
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
    /// What the engine could not write to its backend.
    pub errored_state: Option<Digest>,
    /// The engine ended without saving all that it had begun.
    pub state_may_lack_resources: bool,
}
