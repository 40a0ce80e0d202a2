//! What agents and the control plane say to each other.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Content, Download};
use crate::config::{EngineMirrors, Environment, HookCall, JobLimits};
use crate::{
    Access, Artifacts, CliWorkspace, DeadLocker, Digest, EngineKind, GitLogin, Inputs, JobId,
    JobKind, Layout, MachineId, Occasion, Owner, PlanOptions, Problem, ProfileName, Progress,
    RootId, RunnerId, Secret, Source, Stage, StateVersion, TeamName, TemplateRun, Variable,
    VariableInput, WorkspaceId, WorkspaceName, limits,
};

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
    pub build: Build,
}

/// Rises whenever an agent that ignored something new in an [`Assignment`] would do harm, as one
/// that skipped a hook would.
const PROTOCOL: u32 = 4;

/// Which tfleet a runner has.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Build {
    pub version: String,
    pub protocol: u32,
}

impl Build {
    pub fn ours() -> Self {
        Self { version: env!("CARGO_PKG_VERSION").into(), protocol: PROTOCOL }
    }

    /// Refuses a runner that could misread its jobs.
    pub fn check(&self) -> Result<(), Problem> {
        limits::check("the agent's version", self.version.len() as u64, 100)?;
        let Self { version, protocol } = self;
        if *protocol == PROTOCOL {
            return Ok(());
        }
        let ours = Self::ours().version;
        Err(Problem::conflict(format!(
            "the runner has tfleet {version:?}, with protocol {protocol}, and the server has \
             {ours}, with protocol {PROTOCOL}"
        ))
        .hint(format!("put tfleet {ours} on the runner, or in its image")))
    }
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
    pub occasion: Option<Occasion>,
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
    pub kept: Kept,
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

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TemplateBrief {
    pub run: TemplateRun,
    /// What the version was pushed with.
    pub variables: Vec<VariableInput>,
    pub server_url: String,
}

/// What a job gets of its team's variable sets.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Kept {
    /// Those that gave it something, weakest first.
    pub owners: Vec<Owner>,
    pub variables: Vec<Variable>,
    /// The root's variables that only another kind of job is given.
    #[serde(default)]
    pub withheld: Vec<String>,
    /// Why it cannot have them, and must fail.
    pub refusal: Option<Problem>,
}

/// Where a workspace's state is, as of the claim.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct StateContext {
    pub generation: u64,
    pub managed: Option<StateVersion>,
    /// The user's own backend, as of the last apply.
    pub backend: Option<String>,
    /// The states lately pushed. A file that is one of them may stay in the root.
    pub pushed: Vec<Digest>,
    pub dead_locker: Option<DeadLocker>,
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

/// What an archive in the team's cache is.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(tag = "archive", rename_all = "snake_case")]
pub enum CacheLabel {
    /// The zip of one version of an engine or a provider, for one platform.
    Package { name: String },
    /// What init has installed for the calls that have this hash.
    Modules { calls: Digest },
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct CacheQuery {
    pub label: CacheLabel,
    /// Those that will do, where they are known. A lock file has one for each platform, and does
    /// not say which is whose.
    pub digests: Option<Vec<Digest>>,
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
pub struct LeaveRequest {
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
