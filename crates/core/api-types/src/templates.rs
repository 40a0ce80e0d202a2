//! Templates, the workspaces that are made from them, and their budgets.

use serde::{Deserialize, Serialize};
use tfleet_types::{
    Binding, Blueprint, EngineKind, JobId, JobStatus, PlanSummary, Problem, Schedule, Source, Tags,
    TemplateName, Timestamp, Transition, UserName, Values, VariableInput, WorkspaceName,
};
use utoipa::{IntoParams, ToSchema};

use crate::JobView;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PushRequest {
    /// An upload, or git.
    pub source: Source,
    #[serde(default)]
    pub message: String,
    /// Each names its variable, so none is a file.
    #[serde(default)]
    pub variables: Vec<VariableInput>,
    /// Take no value from the active version for a variable that is left out.
    #[serde(default)]
    pub fresh_variables: bool,
    /// Of all the version's jobs.
    #[serde(default)]
    pub tags: Tags,
    /// More for the import job alone, which runs before the template's own tags are known.
    #[serde(default)]
    pub import_tags: Tags,
    pub engine: Option<EngineKind>,
    /// Leave the active version as it is.
    #[serde(default)]
    pub no_promote: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Pushed {
    pub version: VersionView,
    pub job: JobView,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TemplateView {
    pub name: TemplateName,
    pub created_at: Timestamp,
    /// How many have been pushed.
    pub versions: u32,
    pub active_version: Option<u32>,
    /// It takes no new workspaces.
    pub archived: bool,
    pub prebuilds: Vec<PrebuildsView>,
    /// Why the last prebuilt workspace could not be made or deleted.
    pub prebuild_error: Option<String>,
}

/// One preset's prebuilt workspaces, as they were last counted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PrebuildsView {
    pub preset: String,
    pub wanted: u32,
    pub ready: u32,
    pub building: u32,
    /// Each resource that a claim would replace, with the attributes that force it. Null until a
    /// claim has been planned.
    pub claim_replaces: Option<Vec<String>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum VersionStatus {
    Importing,
    Failed,
    Ready,
    Active,
    Archived,
}

impl VersionStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Importing => "importing",
            Self::Failed => "failed",
            Self::Ready => "ready",
            Self::Active => "active",
            Self::Archived => "archived",
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct VersionView {
    pub template: TemplateName,
    pub version: u32,
    pub status: VersionStatus,
    pub message: String,
    pub actor: String,
    pub created_at: Timestamp,
    /// As it was pushed, with the commit that a git source had.
    pub source: Source,
    pub binding: Option<Binding>,
    pub tags: Tags,
    pub job: JobId,
    pub error: Option<Problem>,
    /// Left out of lists.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub contents: Option<Blueprint>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Promotion {
    pub version: u32,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ArchiveRequest {
    /// The whole template when absent.
    pub version: Option<u32>,
    pub undo: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Create,
    Start,
    Stop,
    /// Moves to another version, or to other values. A stopped workspace stays stopped.
    Update,
    Delete,
    /// Deletes the workspace, and leaves its resources as they are.
    Orphan,
}

impl Action {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Start => "start",
            Self::Stop => "stop",
            Self::Update => "update",
            Self::Delete => "delete",
            Self::Orphan => "orphan",
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BuildRequest {
    pub action: Action,
    /// With `create`, as are the next two.
    pub template: Option<TemplateName>,
    pub owner: Option<UserName>,
    /// Laid over the template's.
    pub schedule: Option<Schedule>,
    /// With `create` or `update`, as is the next. The active one when absent.
    pub version: Option<u32>,
    /// The template's default when absent from a `create`, and none when empty.
    pub preset: Option<String>,
    /// With `create`, `start` or `update`.
    #[serde(default)]
    pub parameters: Values,
    /// Only plan.
    #[serde(default)]
    pub dry_run: bool,
    /// The `etag` of the workspace as the caller saw it. Any other refuses the request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub if_match: Option<String>,
    /// What an `update`, or a `start` with new values, may destroy or replace although a stop
    /// would keep it: addresses as in a plan's `destroyed`, or `*` for anything.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub may_destroy: Vec<String>,
}

impl BuildRequest {
    pub fn new(action: Action) -> Self {
        Self {
            action,
            template: None,
            owner: None,
            schedule: None,
            version: None,
            preset: None,
            parameters: Values::new(),
            dry_run: false,
            if_match: None,
            may_destroy: Vec::new(),
        }
    }

    /// Asks again for a build that stopped for approval, and allows what its `plan` destroys.
    pub fn approving(build: BuildView, plan: PlanSummary) -> Self {
        Self {
            version: (build.action == Action::Update).then_some(build.version),
            parameters: build.parameters,
            may_destroy: plan.destroyed,
            ..Self::new(build.action)
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct BuildResponse {
    /// Null for a dry run, and for the repeat of a request that needed no job.
    pub build: Option<BuildView>,
    /// Null when there is nothing to stop or destroy.
    pub job: Option<JobView>,
}

/// One entry of a workspace's history.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct BuildView {
    pub number: u64,
    pub action: Action,
    pub transition: Transition,
    pub template: TemplateName,
    pub version: u32,
    pub parameters: Values,
    /// A user, `schedule` or `prebuilds`.
    pub actor: String,
    /// The prebuilt workspace that it took over.
    pub claimed: Option<WorkspaceName>,
    pub job: Option<JobId>,
    pub created_at: Timestamp,
    /// Null until it has ended, as are the rest.
    pub status: Option<JobStatus>,
    pub finished_at: Option<Timestamp>,
    pub daily_cost: Option<u64>,
    pub error: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum LifecycleStatus {
    Starting,
    Started,
    Stopping,
    Stopped,
    Deleting,
    Deleted,
    /// No build has been applied, or the last was applied in part.
    Failed,
}

impl LifecycleStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Started => "started",
            Self::Stopping => "stopping",
            Self::Stopped => "stopped",
            Self::Deleting => "deleting",
            Self::Deleted => "deleted",
            Self::Failed => "failed",
        }
    }
}

/// When a workspace's schedule next acts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Alarms {
    pub start: Option<Timestamp>,
    pub stop: Option<Timestamp>,
    pub delete: Option<Timestamp>,
}

/// What a workspace that was made from a template has beyond any other.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct LifecycleView {
    pub name: WorkspaceName,
    pub id: String,
    /// Changes with each build, and when a new workspace takes the name.
    #[serde(default)]
    pub etag: String,
    pub owner: String,
    pub template: TemplateName,
    pub version: u32,
    /// The template's.
    pub active_version: Option<u32>,
    /// The template has another active version.
    pub outdated: bool,
    pub status: LifecycleStatus,
    pub preset: Option<String>,
    pub prebuilt: bool,
    pub parameters: Values,
    /// What it takes from its budgets.
    pub daily_cost: u64,
    pub schedule: Schedule,
    pub next: Alarms,
    /// The job of the last build that was applied, which has the resources and the outputs.
    pub applied_by: Option<JobId>,
    /// Why its last build failed, or its schedule was refused.
    pub error: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LifecycleFilter {
    pub template: Option<TemplateName>,
    pub owner: Option<String>,
}

/// Whose spending a limit is on.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Spender {
    Team,
    /// Every owner who has no limit of their own.
    EachOwner,
    Owner(UserName),
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BudgetRequest {
    pub of: Spender,
    /// Null for none.
    pub limit: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct BudgetsView {
    pub limit: Option<u64>,
    pub spent: u64,
    pub each_owner: Option<u64>,
    pub owners: Vec<OwnerBudget>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct OwnerBudget {
    pub owner: String,
    /// Their own, or else `each_owner`.
    pub limit: Option<u64>,
    pub spent: u64,
}
