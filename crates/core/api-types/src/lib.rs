//! The bodies of API requests and responses. Fields may be added, never changed.

mod admin;
mod agent;
mod backups;
mod declarations;
mod dependencies;
mod drift;
mod external;
mod guardrails;
mod inventory;
mod modules;
mod operations;
mod status;
mod templates;
mod user;
mod variables;
mod workspaces;

use std::collections::BTreeMap;

pub use admin::{
    Exported, FreezeRequest, FreezeScope, Group, IssuedToken, MemberDeclaration, Members,
    MembersRequest, MembersView, PoolModeRequest, PoolView, Revoked, TeamView, TokenRequest,
    TokenView, UnlinkRequest,
};
pub use agent::Permit;
pub use agent::{
    Assignment, CacheAnswer, CacheUpload, Checkpoint, Claim, CloudBlockReport, CloudContext,
    CredentialsRequest, Heartbeat, HeartbeatAnswer, JobDownload, JobUpload, JobUploadKind,
    LaunchData, OUTPUTS_READ_HEADER, Outcome, PermitRequest, ProgressUpdate, Register, Registered,
    Report, ResolvedVariables, SALVAGE_DIR, StopRequest,
};
pub use backups::{BackupIndex, BackupOffer, FleetSecrets, RawRecord, RestoredBlob};
pub use declarations::{
    Approval, DeclarationStatus, DeclarationView, Definition, Manager, Retraction, RootDefinition,
    TemplateDeclaration, TemplateDefinition, WorkspaceDeclaration, check_version,
};
pub use dependencies::{
    DependencyEdge, DependencyGraph, Downstream, EdgeRequest, Preview, PreviewStatus,
    TriggerStatus, TriggerView,
};
pub use drift::{DriftRequest, DriftStatus, DriftView};
pub use external::{
    Departure, Enrol, Enrolled, IssuedKey, KeyRequest, KeyView, RunnerDirective, SalvageLabel,
    SalvageUpload,
};
pub use guardrails::{
    BreakGlassRequest, DiscoveryFiles, IdentityRequest, IdentityToken, KeyRingView,
    OverrideRequest, PlanReview, PolicyPush, PolicyScope, PolicySetView, ReviewView, RotateRequest,
    RuleView, WorkspaceIdentity,
};
pub use inventory::{
    FoundResource, FoundUsage, RehearsalRequest, RehearsalResult, RehearsalView, SearchQuery,
    SearchResults, UsageQuery,
};
pub use modules::{ModuleVersion, PublishRequest};
pub use operations::{AuditFilter, ForgeCheck, ForgeGap, SignInTicket, StatusView};
use serde::{Deserialize, Serialize};
pub use status::{ChangeOutcome, DetailedStatus, ResourceOutcome, WorkspaceStatus};
pub use templates::TemplateAccess;
pub use templates::{
    Action, ArchiveRequest, BudgetRequest, BudgetScope, BudgetsView, BuildRequest, BuildResponse,
    BuildView, LifecycleFilter, LifecycleStatus, LifecycleView, NextScheduled, OwnerBudget,
    PrebuildsView, Promotion, PushRequest, Pushed, TemplateView, VersionStatus, VersionView,
};
use tfleet_types::{Digest, Problem};
pub use user::{
    CancelRequest, JobFilter, JobRequest, JobView, LogPage, LogQuery, Page, PageQuery, PlanFormat,
    ResumeQuery, Rollback, RunnerStatus, RunnerView, StateDownload, StateImport, StatePush,
    StateQuery, UploadKind, UploadRequest, WebhookPayload, WorkspaceFilter, WorkspaceView,
};
use utoipa::ToSchema;
pub use variables::{RemovalRequest, Removed, SetRequest, SetView, VariableRequest, VariableView};
pub use workspaces::{
    BindRequest, DeleteRequest, RenameRequest, RootHolder, RootOutputs, RootQuery, RootView,
    SettingsRequest,
};

/// The body of every error response.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ErrorBody {
    pub error: Problem,
}

/// A short-lived URL for reading or writing one blob. It needs no token.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BlobUrl {
    /// Absolute, or relative to the server's own URL.
    pub url: String,
    /// Headers that the request must carry.
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Download {
    #[serde(flatten)]
    pub from: BlobUrl,
    pub digest: Digest,
}

/// The hash and size of a blob that the caller wants to upload.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Content {
    pub digest: Digest,
    pub size: u64,
}

impl Content {
    pub fn of(bytes: &[u8]) -> Self {
        Self { digest: Digest::of(bytes), size: bytes.len() as u64 }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct UploadAnswer {
    /// Where to PUT the blob; null if the server already has it.
    pub upload: Option<BlobUrl>,
}
