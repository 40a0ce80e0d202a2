//! The VariableSet resource.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Common, Status, ValueFrom};

type VariableSetStatus = Status<VariableSetObservation>;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "fleet.m.tfleet.io",
    version = "v1alpha1",
    kind = "VariableSet",
    doc = "Variables and secrets for the workspaces that it selects.",
    namespaced,
    status = "VariableSetStatus",
    printcolumn(name = "Team", type_ = "string", json_path = ".status.atProvider.team"),
    printcolumn(name = "Variables", type_ = "integer", json_path = ".status.atProvider.variables")
)]
#[serde(rename_all = "camelCase")]
pub(crate) struct VariableSetSpec {
    pub(crate) for_provider: VariableSetParameters,
    #[serde(flatten)]
    pub(crate) common: Common,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct VariableSetParameters {
    /// Globs of workspace names. `*` selects all of the team's.
    #[schemars(length(min = 1))]
    pub(crate) workspaces: Vec<String>,
    /// Select only workspaces that are bound to this repository.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) repository: Option<String>,
    /// Select only workspaces that are bound to one of these directories.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) paths: Vec<String>,
    /// The complete list. A value from a Secret or a sensitive output is stored as a secret.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) variables: Vec<SetVariable>,
    /// Defaults to the team of the ProviderConfig's token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) team: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct SetVariable {
    pub(crate) name: String,
    /// Text, as `tfleet var set` takes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) value: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) value_from: Option<ValueFrom>,
    #[serde(default)]
    pub(crate) kind: VariableKind,
    /// Give it only to plans, or only to applies.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) only: Option<OnlyFor>,
    /// For a deploy key or a git token, the user name to log in with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) user: Option<String>,
    /// For a deploy key, the host's public keys.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) known_hosts: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum VariableKind {
    #[default]
    Terraform,
    Env,
    SshKey,
    GitToken,
    RegistryToken,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum OnlyFor {
    Plan,
    Apply,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct VariableSetObservation {
    /// The team that it was made in.
    pub(crate) team: String,
    pub(crate) variables: u64,
}
