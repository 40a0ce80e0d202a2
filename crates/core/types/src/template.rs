//! What a job knows of its template, and what an import finds.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::{
    Binding, Component, Digest, EngineKind, ExternalAuth, Operation, Parameter, Preset, Schedule,
    TemplateName, VariableInput,
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Transition {
    Start,
    /// An apply in which the start count is zero.
    Stop,
    Destroy,
}

impl Transition {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Start => "start",
            Self::Stop => "stop",
            Self::Destroy => "destroy",
        }
    }

    pub fn operation(self) -> Operation {
        match self {
            Self::Start => Operation::Start,
            Self::Stop => Operation::Stop,
            Self::Destroy => Operation::Destroy,
        }
    }
}

/// The template details of a job. They are stored in the job's record, so none may be secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct TemplateRun {
    pub template: TemplateName,
    pub version: u32,
    pub transition: Transition,
    /// None in an import.
    pub subject: Option<Subject>,
    /// None in an import or a dry run.
    pub build: Option<u64>,
    pub prebuild: Option<PrebuildStep>,
    pub values: Vec<GivenValue>,
    /// The bundle with the lock file and the modules that the import downloaded.
    pub pins: Option<Digest>,
    /// In an import, the variables whose values come from the previous version.
    pub inherited: Vec<String>,
    /// The version's variables to mask, whether or not the root calls them sensitive.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub sensitive: BTreeSet<String>,
    /// The root that the version was pushed from. The version's jobs get that root's pool and
    /// roles.
    pub binding: Option<Binding>,
}

/// The identity of the workspace being built, as the template sees it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Subject {
    /// A UUID, which a prebuilt workspace keeps when it is claimed.
    pub id: String,
    pub name: String,
    pub owner: String,
    /// The owner's name, adapted to Coder's rules. If absent, the template gets `owner` unchanged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub username: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PrebuildStep {
    /// Nobody has claimed the workspace.
    Spare,
    Claim,
}

/// A parameter's value in one job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct GivenValue {
    pub name: String,
    pub value: String,
    /// The value in the previous build.
    pub previous: Option<String>,
    pub via: ValueChannel,
}

/// How a value reaches the template.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ValueChannel {
    Provider,
    TextVariable,
    JsonVariable,
}

impl GivenValue {
    pub fn new(parameter: &Parameter, value: String, previous: Option<String>) -> Self {
        let via = match (parameter.is_variable(), parameter.is_text()) {
            (false, _) => ValueChannel::Provider,
            (true, true) => ValueChannel::TextVariable,
            (true, false) => ValueChannel::JsonVariable,
        };
        Self { name: parameter.name.clone(), value, previous, via }
    }
}

/// What an import job finds in a version. Nothing in it is secret.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Blueprint {
    pub readme: Option<String>,
    pub engine: Option<EngineKind>,
    /// The variables that are neither parameters nor set by tfleet (`tfleet_*`).
    pub variables: Vec<TemplateVariable>,
    pub parameters: Vec<Parameter>,
    pub presets: Vec<Preset>,
    pub external_auth: Vec<ExternalAuth>,
    /// The `tags` of each `coder_workspace_tags`, in HCL.
    pub tags: Vec<String>,
    /// The default schedule of a new workspace.
    pub schedule: Schedule,
    pub started: CostEstimate,
    pub stopped: CostEstimate,
    pub lock_file: Option<String>,
    /// The remote modules in `pins`.
    pub modules: Vec<PinnedModule>,
    /// The bundle with the lock file and the modules.
    pub pins: Option<Digest>,
    /// The bundle with the files of a git source.
    pub files: Option<Digest>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct TemplateVariable {
    pub name: String,
    pub description: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub required: bool,
    pub sensitive: bool,
    /// The value in use; null when it is sensitive.
    pub value: Value,
    /// The conditions of its `validation` blocks.
    pub validations: Vec<String>,
}

/// The resources and daily cost of a workspace with the default values.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct CostEstimate {
    pub resources: Vec<Component>,
    pub daily_cost: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct PinnedModule {
    pub key: String,
    pub source: String,
    pub version: Option<String>,
}

/// A UUID derived from `seed`, since templates expect ids of that form.
pub fn derived_uuid(seed: &str) -> String {
    let digest = Digest::of(seed);
    let part = |range| digest.as_str().get(range).unwrap_or_default();
    format!("{}-{}-8{}-8{}-{}", part(0..8), part(8..12), part(12..15), part(15..18), part(18..30))
}

/// What an agent needs to run a template's job.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TemplateAssignment {
    pub run: TemplateRun,
    /// The variable values that the version was pushed with.
    pub variables: Vec<VariableInput>,
    pub server_url: String,
}
