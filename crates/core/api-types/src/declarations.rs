//! Declarations: idempotent requests that give the desired state of a workspace or a template.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use tfleet_types::{
    Changes, CliWorkspace, Inputs, JobId, PlanOptions, Problem, Source, Tags, TemplateName,
    Timestamp, Values, checked_text, require,
};
use utoipa::ToSchema;

use crate::PushRequest;

checked_text!(
    /// The owner of a declaration. No other manager may change it until the owner releases it.
    Manager,
    "manager",
    |text| require(
        (1..=500).contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_graphic()),
        "use 1 to 500 ASCII characters, and no spaces"
    )
);

impl Manager {
    /// Fails if a different manager, `holder`, owns `thing`.
    pub fn check_is(&self, holder: Option<&Self>, thing: &str) -> Result<(), Problem> {
        match holder.filter(|holder| *holder != self) {
            Some(holder) => Err(Problem::conflict(format!("{thing} is declared by {holder}"))
                .hint("change it there, or choose another name")),
            None => Ok(()),
        }
    }
}

/// Refuses a change that was meant for another version of `thing`.
pub fn check_version(expected: Option<u64>, found: u64, thing: &str) -> Result<(), Problem> {
    match expected.filter(|&expected| expected != found) {
        Some(expected) => Err(Problem::new(
            tfleet_types::ProblemCode::Stale,
            format!("{thing} is at version {found}, not {expected}"),
        )
        .hint("fetch the current version, and try again")),
        None => Ok(()),
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct WorkspaceDeclaration {
    pub manager: Manager,
    /// A change is refused unless this is the current version; 0 before the first.
    pub if_version: Option<u64>,
    pub definition: Definition,
    /// Any text. Changing it creates a new version, even if the definition is the same.
    #[serde(default)]
    pub revision: String,
    #[serde(default)]
    pub approval: Approval,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Definition {
    Root(Box<RootDefinition>),
    Template(TemplateDefinition),
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RootDefinition {
    /// An upload or a git source.
    pub source: Source,
    pub cli_workspace: Option<CliWorkspace>,
    #[serde(default)]
    pub options: PlanOptions,
    #[serde(default)]
    pub inputs: Inputs,
    #[serde(default)]
    pub tags: Tags,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TemplateDefinition {
    pub name: TemplateName,
    /// Defaults to the version that is active at the time of the declaration.
    pub version: Option<u32>,
    pub preset: Option<String>,
    #[serde(default)]
    pub parameters: Values,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Approval {
    #[default]
    Automatic,
    /// Apply only this plan, or a plan that changes nothing.
    Plan(Option<JobId>),
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TemplateDeclaration {
    pub manager: Manager,
    /// The declaration's version, which is counted separately from the template's versions.
    pub if_version: Option<u64>,
    pub definition: PushRequest,
    /// The variables to mask, whether or not the root calls them sensitive.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub sensitive: BTreeSet<String>,
    #[serde(default)]
    pub revision: String,
}

/// A request to remove a declaration.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Retraction {
    pub manager: Manager,
    /// Destroy a workspace's resources first. Repeat the call until the status is `removed`.
    #[serde(default)]
    pub destroy: bool,
    #[serde(default)]
    pub approval: Approval,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeclarationStatus {
    /// The declaration's job is queued or running.
    Running,
    AwaitingApproval,
    Applied,
    /// The job failed. From `retry_at` on, repeating the request tries again.
    Failed,
    /// Someone canceled the job. Nothing runs until a new version is declared.
    Canceled,
    Removed,
}

impl DeclarationStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Running => "running",
            Self::AwaitingApproval => "awaiting approval",
            Self::Applied => "applied",
            Self::Failed => "failed",
            Self::Canceled => "canceled",
            Self::Removed => "removed",
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct DeclarationView {
    /// Null before the first version, and after the declaration is removed.
    pub manager: Option<Manager>,
    pub version: u64,
    pub status: DeclarationStatus,
    /// This version destroys the workspace's resources.
    pub destroying: bool,
    pub job: Option<JobId>,
    /// When `job` was accepted.
    pub job_created_at: Option<Timestamp>,
    /// What a plan that awaits approval would do.
    pub changes: Option<Changes>,
    /// `job` waits for the approvers of a rule, or for a policy's override. Its manager cannot approve it.
    #[serde(default)]
    pub needs_review: bool,
    /// The template's version that the job makes or uses.
    pub template_version: Option<u32>,
    /// How often this version has failed, and the last cause. A success clears both.
    pub failures: u32,
    pub error: Option<Problem>,
    pub retry_at: Option<Timestamp>,
}
