//! What external runners, and the admins of their keys, say to the control plane.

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
    /// One whose provider is `external`.
    pub pool: PoolName,
}

/// What a runner's key is good for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct KeyView {
    pub id: TokenId,
    pub team: TeamName,
    pub pool: PoolName,
    /// The pool's, when the key was made.
    pub tags: Tags,
    pub created_by: String,
    pub created_at: Timestamp,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct IssuedKey {
    /// Shown this once; only its hash is kept.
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

/// What a machine is to do with one of its runners.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct RunnerDirective {
    /// End all its processes now: its job was canceled by force, or is no longer its own.
    pub kill: bool,
}

/// Among the files that an agent keeps for salvage, the one that says whose they are.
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

/// Word that a runner's agent is dead, with all its processes.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Departure {
    /// The apply that it left unreported, if any.
    pub job: Option<JobId>,
    /// What was uploaded from its disk.
    pub files: Vec<Digest>,
}
