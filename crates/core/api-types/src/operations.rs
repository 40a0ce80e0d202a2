//! Request and response bodies for operators: status, audit log, sign-in and forge checks.

use serde::{Deserialize, Serialize};
use tfleet_types::{
    AuditAction, AuditEntry, Freeze, Principal, RepositoryName, Secret, Timestamp, WorkspaceName,
};
use utoipa::{IntoParams, ToSchema};

use crate::{JobView, PoolView, RunnerView};

/// The fleet, as the caller's team sees it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct StatusView {
    /// The server's version.
    pub version: String,
    pub now: Timestamp,
    pub caller: Principal,
    pub queued: usize,
    pub running: usize,
    /// The oldest 100 queued or running jobs.
    pub jobs: Vec<JobView>,
    pub pools: Vec<PoolView>,
    pub runners: Vec<RunnerView>,
    pub freezes: Vec<Freeze>,
}

/// With any filter, a page may be short or empty and still have a `next`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct AuditFilter {
    pub workspace: Option<WorkspaceName>,
    pub actor: Option<String>,
    #[param(inline)]
    #[serde(rename = "deed")]
    pub action: Option<AuditAction>,
}

impl AuditFilter {
    pub fn admits(&self, entry: &AuditEntry) -> bool {
        (self.workspace.is_none() || self.workspace == entry.workspace)
            && self.actor.as_ref().is_none_or(|actor| *actor == entry.actor)
            && self.action.is_none_or(|action| action == entry.action)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SignInTicket {
    /// Works once at `/ui/sign-in?ticket=`, and starts a session as the caller.
    pub ticket: Secret,
    pub expires_at: Timestamp,
}

/// The result of testing a repository's forge credential.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ForgeCheck {
    pub repository: RepositoryName,
    /// Why the credential could not be tried, or was refused outright.
    pub error: Option<String>,
    pub gaps: Vec<ForgeGap>,
}

/// A permission or an event that a forge's credential or webhook lacks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ForgeGap {
    /// The missing permission or event, as the forge names it.
    pub lacks: String,
    /// What tfleet cannot do without it.
    pub needed_to: String,
    /// False if pull requests can still be planned and applied without it.
    pub is_required: bool,
}
