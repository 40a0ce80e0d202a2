//! The RunnerKey resource.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Common, NameRef, Status};

type RunnerKeyStatus = Status<RunnerKeyObservation>;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "fleet.m.tfleet.io",
    version = "v1alpha1",
    kind = "RunnerKey",
    doc = "A key with which external runners join a pool, kept in a Secret.",
    namespaced,
    status = "RunnerKeyStatus",
    printcolumn(name = "Pool", type_ = "string", json_path = ".spec.forProvider.pool"),
    printcolumn(name = "Key", type_ = "string", json_path = ".status.atProvider.id")
)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RunnerKeySpec {
    pub(crate) for_provider: RunnerKeyParameters,
    /// The Secret to create, with the keys `key` and `url`.
    pub(crate) write_connection_secret_to_ref: NameRef,
    #[serde(flatten)]
    pub(crate) common: Common,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RunnerKeyParameters {
    /// A pool with `provider = "external"`.
    pub(crate) pool: String,
    /// Defaults to the team of the ProviderConfig's token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) team: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct RunnerKeyObservation {
    /// The team that it was made in.
    pub(crate) team: String,
    pub(crate) id: String,
}
