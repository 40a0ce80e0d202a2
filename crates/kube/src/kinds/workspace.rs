//! The Workspace resource.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::source::any_object;
use super::{Common, Engine, Files, GitSource, NameRef, Status, Variable};

type WorkspaceStatus = Status<WorkspaceObservation>;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "fleet.m.tfleet.io",
    version = "v1alpha1",
    kind = "Workspace",
    doc = "A Terraform or OpenTofu root with its state. Each run is a job on the fleet.",
    namespaced,
    status = "WorkspaceStatus",
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.atProvider.phase"),
    printcolumn(name = "Drift", type_ = "string", json_path = ".status.atProvider.drift.status"),
    printcolumn(name = "Plan", type_ = "string", json_path = ".status.atProvider.pendingPlan.job"),
    printcolumn(
        name = "Job",
        type_ = "string",
        json_path = ".status.atProvider.job",
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WorkspaceSpec {
    #[serde(default)]
    pub(crate) for_provider: WorkspaceParameters,
    /// The Secret to create, with a key for each output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) write_connection_secret_to_ref: Option<NameRef>,
    #[serde(flatten)]
    pub(crate) common: Common,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WorkspaceParameters {
    /// The root's files, or a template. Required unless the workspace is only observed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) source: Option<WorkspaceSource>,
    /// The root's variables, or a template's parameters. If a name repeats, the last entry wins.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) variables: Vec<Variable>,
    /// Variable files, relative to the top of the source. `variables` overrides their values.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) var_files: Vec<String>,
    /// Backend settings, as with `-backend-config`, for a root that has its own backend.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) backend_config: Vec<Variable>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) engine: Option<Engine>,
    /// The Terraform CLI workspace, as in `terraform workspace select`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) cli_workspace: Option<String>,
    /// Tags that select the pool that runs the jobs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) tags: BTreeMap<String, String>,
    /// With Manual, applies and destroys wait for `approvePlan`. Defaults to Automatic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) approval: Option<ApprovalMode>,
    /// Approves a plan. Set it to the job in `status.atProvider.pendingPlan`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) approve_plan: Option<String>,
    /// Drift checks. When absent, the server's config decides.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) drift: Option<DriftParameters>,
    /// Any text. Change it to run the workspace again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) revision: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "[has(self.git), has(self.inline), has(self.template)].exists_one(given, given)",
    "message": "give exactly one of git, inline and template",
}]))]
pub(crate) struct WorkspaceSource {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) git: Option<GitSource>,
    /// Each file's text, by its path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) inline: Option<Files>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) template: Option<TemplateSource>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TemplateSource {
    /// The template's name on the server.
    pub(crate) name: String,
    /// When absent, the workspace follows the active version.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = u32::MAX))]
    pub(crate) version: Option<u32>,
    /// The TemplateVersion to stay on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) version_ref: Option<NameRef>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) preset: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum ApprovalMode {
    Automatic,
    Manual,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DriftParameters {
    /// How often to check, such as `6h`. When absent, there are no checks.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) every: Option<String>,
    /// Correct drift with an apply, unless that would destroy something or approval is Manual.
    #[serde(default)]
    pub(crate) correct: bool,
    /// Check against the latest commit of the git ref. With `correct`, new commits are applied.
    #[serde(default)]
    pub(crate) follow: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct WorkspaceObservation {
    /// Running, AwaitingApproval, Applied, Failed, Canceled, Destroying or Observed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) phase: Option<String>,
    /// Rises with each change of source, variables or settings.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) version: Option<u64>,
    /// The current or last job. `tfleet job logs` shows its log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) job: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) template_version: Option<u32>,
    /// The plan that awaits approval. `tfleet job plan` shows it, and `approvePlan` applies it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) pending_plan: Option<PendingPlan>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) retry_at: Option<String>,
    /// The outputs that are not sensitive.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "any_object")]
    pub(crate) outputs: BTreeMap<String, Value>,
    /// The names of the outputs that only the connection Secret has.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) hidden_outputs: Vec<String>,
    /// Changes whenever the outputs or their Secret may have changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) outputs_stamp: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) drift: Option<DriftObservation>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PendingPlan {
    pub(crate) job: String,
    pub(crate) summary: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct DriftObservation {
    /// Unchecked, InSync, Drifted, Corrected or Failed.
    pub(crate) status: String,
    /// The actions that would undo the drift, such as `create aws_s3_bucket.logs`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) resources: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) checked_at: Option<String>,
    /// Why the check failed, or the drift was not corrected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) reason: Option<String>,
}
