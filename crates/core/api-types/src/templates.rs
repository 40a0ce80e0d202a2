//! Templates, the workspaces that are made from them, and their budgets.

use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use tfleet_types::GroupName;
use tfleet_types::{
    Binding, Blueprint, EngineKind, JobId, JobStatus, PlanSummary, Problem, Schedule, Source, Tags,
    TemplateName, Timestamp, Transition, UserName, Values, VariableInput, WorkspaceName,
};
use utoipa::{IntoParams, ToSchema};

use crate::JobView;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PushRequest {
    /// An upload or a git source.
    pub source: Source,
    #[serde(default)]
    pub message: String,
    /// Each entry must name a variable; var files are not accepted.
    #[serde(default)]
    pub variables: Vec<VariableInput>,
    /// Do not inherit omitted variables from the active version.
    #[serde(default)]
    pub fresh_variables: bool,
    /// The variables to mask, whether or not the root calls them sensitive.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub sensitive: BTreeSet<String>,
    /// The tags of all of the version's jobs.
    #[serde(default)]
    pub tags: Tags,
    /// More tags for the import job only, which runs before the template's own tags are known.
    #[serde(default)]
    pub import_tags: Tags,
    pub engine: Option<EngineKind>,
    /// Do not make the new version the active one.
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
    /// How many versions have been pushed.
    pub versions: u32,
    pub active_version: Option<u32>,
    /// No new workspaces can be created from the template.
    pub archived: bool,
    pub prebuilds: Vec<PrebuildsView>,
    /// Why the last prebuilt workspace could not be made or deleted.
    pub prebuild_error: Option<String>,
    /// Null if every developer may create workspaces from it.
    #[serde(default)]
    pub access: Option<TemplateAccess>,
}

impl TemplateView {
    /// Who may use it, in words.
    pub fn audience(&self) -> String {
        let Some(TemplateAccess { users, groups }) = &self.access else {
            return "every developer".into();
        };
        let groups = groups.iter().map(|group| format!("group {group}"));
        let all = users.iter().map(ToString::to_string).chain(groups).chain(["admins".into()]);
        Vec::from_iter(all).join(", ")
    }
}

/// Who may create workspaces from a template, besides admins.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TemplateAccess {
    pub users: BTreeSet<UserName>,
    pub groups: BTreeSet<GroupName>,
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
    /// The source as pushed. A git source includes the commit that was fetched.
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
    /// When absent, the request applies to the whole template.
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
    /// `template`, `owner` and `schedule` are only for `create`.
    pub template: Option<TemplateName>,
    pub owner: Option<UserName>,
    /// Overrides the template's schedule, field by field.
    pub schedule: Option<Schedule>,
    /// `version` and `preset` are only for `create` and `update`. Defaults to the active version.
    pub version: Option<u32>,
    /// When absent from a `create`, the template's default preset is used. Empty means no preset.
    pub preset: Option<String>,
    /// Only for `create`, `start` and `update`.
    #[serde(default)]
    pub parameters: Values,
    /// Only plan.
    #[serde(default)]
    pub dry_run: bool,
    /// The request is refused unless this is the workspace's current `etag`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub if_match: Option<String>,
    /// The persistent resources (those that a stop keeps) that an `update`, or a `start` with new
    /// values, may destroy or replace: addresses as in a plan's `destroyed`, or `*` for all.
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

    /// Repeats a build that stopped for approval, allowing everything that its `plan` destroys.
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
    /// Null for a dry run, and for a repeated request that needed no job.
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
    /// The prebuilt workspace that the build claimed.
    pub claimed: Option<WorkspaceName>,
    pub job: Option<JobId>,
    pub created_at: Timestamp,
    /// This field and those after it are null until the build has ended.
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
    /// No build has been applied, or the last build was only partly applied.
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

/// When a workspace's schedule will next start, stop and delete it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NextScheduled {
    pub start: Option<Timestamp>,
    pub stop: Option<Timestamp>,
    pub delete: Option<Timestamp>,
}

/// The extra details of a workspace that was created from a template.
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
    /// The template's active version.
    pub active_version: Option<u32>,
    /// The workspace is not on the template's active version.
    pub outdated: bool,
    pub status: LifecycleStatus,
    pub preset: Option<String>,
    pub prebuilt: bool,
    pub parameters: Values,
    /// The amount that the workspace counts against its budgets.
    pub daily_cost: u64,
    pub schedule: Schedule,
    pub next: NextScheduled,
    /// The job of the last build that was applied, which has the resources and the outputs.
    pub applied_by: Option<JobId>,
    /// Why the last build failed, or a scheduled build was refused.
    pub error: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct LifecycleFilter {
    pub template: Option<TemplateName>,
    pub owner: Option<String>,
}

/// Whose spending a budget limits.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum BudgetScope {
    Team,
    /// Every owner who has no limit of their own.
    EachOwner,
    Owner(UserName),
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BudgetRequest {
    pub of: BudgetScope,
    /// Null removes the limit.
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
    /// The owner's own limit, or else `each_owner`.
    pub limit: Option<u64>,
    pub spent: u64,
}
