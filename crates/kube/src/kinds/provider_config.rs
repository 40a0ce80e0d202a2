//! The ProviderConfig and ClusterProviderConfig resources.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{KeyRef, Status};

type ProviderConfigStatus = Status<Caller>;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "fleet.m.tfleet.io",
    version = "v1alpha1",
    kind = "ProviderConfig",
    doc = "A tfleet server, and the token to call it with.",
    namespaced,
    status = "ProviderConfigStatus",
    printcolumn(name = "URL", type_ = "string", json_path = ".spec.url"),
    printcolumn(name = "Team", type_ = "string", json_path = ".status.atProvider.team"),
    printcolumn(name = "Role", type_ = "string", json_path = ".status.atProvider.role")
)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ProviderConfigSpec {
    #[serde(flatten)]
    pub(crate) server: Server,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "fleet.m.tfleet.io",
    version = "v1alpha1",
    kind = "ClusterProviderConfig",
    doc = "A tfleet server and a token, for several namespaces.",
    status = "ProviderConfigStatus",
    printcolumn(name = "URL", type_ = "string", json_path = ".spec.url"),
    printcolumn(name = "Team", type_ = "string", json_path = ".status.atProvider.team"),
    printcolumn(name = "Role", type_ = "string", json_path = ".status.atProvider.role")
)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ClusterProviderConfigSpec {
    #[serde(flatten)]
    pub(crate) server: Server,
    /// The namespaces that may use it. Defaults to all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) namespaces: Option<Vec<String>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Server {
    /// The tfleet server's URL, as in TFLEET_URL.
    pub(crate) url: String,
    pub(crate) credentials: Credentials,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Credentials {
    #[serde(default)]
    source: CredentialsSource,
    /// The Secret key that holds the token. Workspaces need the applier role; other kinds, admin.
    pub(crate) secret_ref: SecretRef,
}

// Crossplane's other sources would let a config send the controller's own files to any URL.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
enum CredentialsSource {
    #[default]
    Secret,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SecretRef {
    /// Required in a ClusterProviderConfig. A ProviderConfig can name only its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) namespace: Option<String>,
    #[serde(flatten)]
    pub(crate) key: KeyRef,
}

/// The team, user and role of the token.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Caller {
    pub(crate) team: String,
    pub(crate) user: String,
    pub(crate) role: String,
}
