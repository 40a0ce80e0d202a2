//! What a job is asked to do.

use crate::CustomWorkflow;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{EngineKind, RelativePath, Secret};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Plan,
    Apply,
    Destroy,
    /// Changes the state and no resource; the job's `edit` says how.
    EditState,
    /// Finds the roots that a change affects, without running their code.
    Discover,
    /// Validates a template version, and records its contents.
    #[serde(rename = "import")]
    ImportTemplate,
    /// Starts a workspace by applying its template. `stop` applies the template too.
    Start,
    Stop,
    /// Runs the root's tests, which may create and destroy resources of their own.
    Test,
    /// Prints one resource of the state.
    Show,
}

impl Operation {
    pub const ALL: [Self; 10] = [
        Self::Plan,
        Self::Apply,
        Self::Destroy,
        Self::EditState,
        Self::Discover,
        Self::ImportTemplate,
        Self::Start,
        Self::Stop,
        Self::Test,
        Self::Show,
    ];

    /// Whether the operation may change infrastructure.
    pub fn applies_a_plan(self) -> bool {
        matches!(self, Self::Apply | Self::Destroy | Self::Start | Self::Stop)
    }

    /// Whether the operation may change the state, and so waits in the workspace's queue.
    pub fn is_change(self) -> bool {
        !matches!(self, Self::Plan | Self::Discover | Self::ImportTemplate | Self::Show)
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Plan => "plan",
            Self::Apply => "apply",
            Self::Destroy => "destroy",
            Self::EditState => "edit_state",
            Self::Discover => "discover",
            Self::ImportTemplate => "import",
            Self::Start => "start",
            Self::Stop => "stop",
            Self::Test => "test",
            Self::Show => "show",
        }
    }
}

/// Which job gets a free runner first. Priority never reorders the changes to one workspace.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Priority {
    High,
    #[default]
    Normal,
    Low,
}

impl Priority {
    /// How much later a job of this priority is ranked than a high-priority job that arrived with
    /// it.
    pub fn delay(self) -> Duration {
        Duration::from_secs(3600) * self as u32
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Api,
    Webhook,
    /// A drift check, or its correction.
    Drift,
    Declaration,
    /// A remote run of an engine with a `cloud` block or the `remote` backend.
    Cloud,
    /// Outputs that the workspace reads have changed.
    Trigger,
    /// A plan with the outputs that another plan would give.
    Preview,
    /// A plan that tries another engine or newer providers, or the plan that it is compared with.
    Rehearsal,
}

impl Origin {
    /// Whether the job runs again what an earlier job was allowed to run.
    pub fn is_a_rerun(self) -> bool {
        self.is_automatic() && self != Self::Declaration
    }

    /// Whether tfleet started the job by itself, from stored inputs.
    pub fn is_automatic(self) -> bool {
        !matches!(self, Self::Api | Self::Webhook | Self::Cloud)
    }
}

/// The pull request or push that a job runs for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct VcsTrigger {
    /// A pull request, as `infra#12`, or a branch, as `infra@main`.
    #[serde(rename = "topic")]
    pub subject: String,
    /// The reason that an admin gave for overriding the apply requirements.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub override_reason: Option<String>,
}

pub type Tags = BTreeMap<String, String>;

pub fn describe_tags(tags: &Tags) -> String {
    tags.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(", ")
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PlanMode {
    #[default]
    Normal,
    Destroy,
    RefreshOnly,
}

/// How to plan. These options are stored in the job's record, so none may be secret.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PlanOptions {
    pub mode: PlanMode,
    pub targets: Vec<String>,
    /// The addresses for OpenTofu's `-exclude`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub excludes: Vec<String>,
    pub replace: Vec<String>,
    /// Plan from the state as it is, as `-refresh=false` does.
    pub skip_refresh: bool,
    #[schema(value_type = Option<u16>, minimum = 1)]
    pub parallelism: Option<std::num::NonZeroU16>,
    pub engine: Option<EngineKind>,
    /// A version or a constraint. It outranks the root's version files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub engine_version: Option<String>,
    /// Write configuration for the `import` blocks that lack it. Such a plan cannot be applied.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub generate_config: bool,
    /// Paths from the top of the source. The job's own variables and settings override these files.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub var_files: Vec<RelativePath>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub backend_files: Vec<RelativePath>,
    /// Settings from the repository's config, which override `backend_files`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub backend_settings: BTreeMap<String, String>,
    /// Only the jobs of pull requests and pushes may have one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workflow: Option<CustomWorkflow>,
}

impl PlanOptions {
    /// Whether the plan covers every resource.
    pub fn is_whole(&self) -> bool {
        self.targets.is_empty() && self.excludes.is_empty()
    }
}

/// The values a job is given. Any may be secret, so they are stored in a blob that is deleted when
/// the job ends, never in the job's record.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Inputs {
    /// In order; a later one wins.
    pub variables: Vec<VariableInput>,
    /// `TF_VAR_` values by variable name. Any var file overrides these.
    pub environment_variables: BTreeMap<String, Secret>,
    /// In order; a later one wins.
    pub backend_config: Vec<BackendInput>,
    /// The backend settings that an earlier `init` in the user's directory recorded.
    pub initialized_backend: Option<Secret>,
    /// The variables and backend settings to mask, whether or not the root calls them sensitive.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub sensitive: BTreeSet<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum VariableInput {
    /// As in `-var name=value`: the variable's type decides how the text is read.
    Text { name: String, value: Secret },
    /// A value written in JSON.
    Json { name: String, value: Secret },
    /// As in `-var-file`: JSON when the name ends in `.json`, else HCL.
    File { name: String, content: Secret },
}

impl VariableInput {
    /// A value that is written in HCL, whatever the variable's type.
    pub fn expression(name: &str, value: &Secret) -> Self {
        let content = format!("{name} = (\n{}\n)\n", value.expose()).into();
        Self::File { name: format!("the value of variable `{name}`"), content }
    }

    /// The name of the variable or file.
    pub fn name(&self) -> &str {
        let (Self::Text { name, .. } | Self::Json { name, .. } | Self::File { name, .. }) = self;
        name
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum BackendInput {
    Text { name: String, value: Secret },
    File { name: String, content: Secret },
}
