//! The Template and TemplateVersion resources.

use std::collections::BTreeMap;

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Common, Engine, Files, GitSource, NameRef, Status, Variable};

type TemplateStatus = Status<TemplateObservation>;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "fleet.m.tfleet.io",
    version = "v1alpha1",
    kind = "Template",
    doc = "A root that workspaces are made from. Each change makes a version.",
    namespaced,
    status = "TemplateStatus",
    printcolumn(name = "Version", type_ = "integer", json_path = ".status.atProvider.version"),
    printcolumn(
        name = "Active",
        type_ = "integer",
        json_path = ".status.atProvider.activeVersion"
    )
)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TemplateSpec {
    #[serde(default)]
    pub(crate) for_provider: TemplateParameters,
    #[serde(flatten)]
    pub(crate) common: Common,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TemplateParameters {
    /// The template's files. Leave them out if its versions are TemplateVersions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) source: Option<TemplateFiles>,
    /// Values for all of the template's workspaces. The server stores them encrypted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) variables: Vec<Variable>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) engine: Option<Engine>,
    /// Tags that select the pool that runs the jobs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) tags: BTreeMap<String, String>,
    /// Any text. Change it to create a new version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) revision: Option<String>,
    /// The version to keep active. By default, each version from `source` becomes active.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) active_version: Option<u32>,
    /// The TemplateVersion to keep active.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) active_version_ref: Option<NameRef>,
    /// Who may create workspaces from it, besides admins. By default, every developer.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) access: Option<Access>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Access {
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) users: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) groups: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "has(self.git) != has(self.inline)",
    "message": "give exactly one of git and inline",
}]))]
pub(crate) struct TemplateFiles {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) git: Option<GitSource>,
    /// Each file's text, by its path.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) inline: Option<Files>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TemplateObservation {
    /// The version that this resource last created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) version: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) active_version: Option<u32>,
    /// The version's import job. `tfleet job logs` shows its log.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) job: Option<String>,
    /// This resource has set `access`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) restricted: bool,
}

type TemplateVersionStatus = Status<TemplateVersionObservation>;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "fleet.m.tfleet.io",
    version = "v1alpha1",
    kind = "TemplateVersion",
    doc = "One version of a template, which never changes.",
    namespaced,
    status = "TemplateVersionStatus",
    printcolumn(name = "Template", type_ = "string", json_path = ".spec.forProvider.template"),
    printcolumn(name = "Version", type_ = "integer", json_path = ".status.atProvider.version")
)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TemplateVersionSpec {
    pub(crate) for_provider: TemplateVersionParameters,
    #[serde(flatten)]
    pub(crate) common: Common,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [{
    "rule": "self == oldSelf",
    "message": "a version never changes; make another TemplateVersion",
}]))]
pub(crate) struct TemplateVersionParameters {
    /// The template's name on the server.
    pub(crate) template: String,
    pub(crate) source: TemplateFiles,
    /// Values for the version's workspaces. They are read once.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) variables: Vec<Variable>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) engine: Option<Engine>,
    /// Tags that select the pool that runs the jobs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) tags: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TemplateVersionObservation {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) version: Option<u32>,
    /// The import job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) job: Option<String>,
}
