//! Request and response bodies for external runners and their keys.

use serde::{Deserialize, Serialize};
use tfleet_types::{
    AgentVersion, Digest, JobId, PoolName, RunnerId, RunnerName, Secret, Tags, TeamName, Timestamp,
    TokenId,
};
use utoipa::ToSchema;

use crate::Content;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyRequest {
    /// A pool whose provider is `external`.
    pub pool: PoolName,
}

/// A runner key's scope and origin.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct KeyView {
    pub id: TokenId,
    pub team: TeamName,
    pub pool: PoolName,
    /// The pool's tags when the key was created.
    pub tags: Tags,
    pub created_by: String,
    pub created_at: Timestamp,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct IssuedKey {
    /// Shown only once; the server keeps only its hash.
    pub key: Secret,
    #[serde(flatten)]
    pub about: KeyView,
}

/// A machine's offer to run one job.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Enrol {
    pub name: RunnerName,
    #[serde(flatten)]
    pub build: AgentVersion,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Enrolled {
    pub runner: RunnerId,
    pub launch_token: Secret,
    pub key: KeyView,
}

/// The server's instruction to an external machine about one of its runners.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RunnerDirective {
    /// Kill all of the runner's processes now: its job was canceled by force, or was taken away.
    pub kill: bool,
}

/// A file in an agent's salvage directory that names the job to which the other files belong.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SalvageLabel {
    pub job: JobId,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SalvageUpload {
    pub job: JobId,
    pub content: Content,
}

/// A machine's report that a runner's agent and all its processes are dead.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Departure {
    /// The apply that the agent did not report on, if any.
    pub job: Option<JobId>,
    /// The hashes of the files that were uploaded from the runner's disk.
    pub files: Vec<Digest>,
}
