//! The ProviderConfig resource.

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
    /// The tfleet server's URL, as in TFLEET_URL.
    pub(crate) url: String,
    pub(crate) credentials: Credentials,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Credentials {
    /// The Secret key that holds the token. Workspaces need the applier role; other kinds, admin.
    pub(crate) secret_ref: KeyRef,
}

/// The team, user and role of the token.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Caller {
    pub(crate) team: String,
    pub(crate) user: String,
    pub(crate) role: String,
}
