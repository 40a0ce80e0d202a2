//! The Team resource.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Common, Role, Status};

type TeamStatus = Status<TeamObservation>;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "fleet.m.tfleet.io",
    version = "v1alpha1",
    kind = "Team",
    doc = "A team, with its members and its budget.",
    namespaced,
    status = "TeamStatus",
    printcolumn(name = "Members", type_ = "integer", json_path = ".status.atProvider.members"),
    printcolumn(name = "Budget", type_ = "integer", json_path = ".status.atProvider.budget"),
    printcolumn(name = "Spent", type_ = "integer", json_path = ".status.atProvider.spent")
)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TeamSpec {
    #[serde(default)]
    pub(crate) for_provider: TeamParameters,
    #[serde(flatten)]
    pub(crate) common: Common,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TeamParameters {
    /// The complete list of members. A member who is removed loses their tokens.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub(crate) members: Vec<Member>,
    #[serde(default)]
    pub(crate) budget: Budget,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Member {
    pub(crate) name: String,
    /// The highest role that the member's tokens may have.
    pub(crate) role: Role,
}

/// Daily cost limits for template workspaces. An absent field means no limit.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Budget {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) team: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) each_owner: Option<u64>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TeamObservation {
    pub(crate) members: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) budget: Option<u64>,
    pub(crate) spent: u64,
}
