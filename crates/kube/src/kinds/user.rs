//! The User and Group resources.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Common, Role, Status};

type UserStatus = Status<UserObservation>;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "fleet.m.tfleet.io",
    version = "v1alpha1",
    kind = "User",
    doc = "One member of a team. Its external name is the user's name.",
    namespaced,
    status = "UserStatus",
    printcolumn(name = "Team", type_ = "string", json_path = ".status.atProvider.team"),
    printcolumn(name = "Role", type_ = "string", json_path = ".status.atProvider.role")
)]
#[serde(rename_all = "camelCase")]
pub(crate) struct UserSpec {
    pub(crate) for_provider: UserParameters,
    #[serde(flatten)]
    pub(crate) common: Common,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct UserParameters {
    /// The highest role that the member's tokens may have.
    pub(crate) role: Role,
    /// Defaults to the team of the ProviderConfig's token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) team: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct UserObservation {
    /// The team that it was made in.
    pub(crate) team: String,
    pub(crate) role: String,
}

type GroupStatus = Status<GroupObservation>;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "fleet.m.tfleet.io",
    version = "v1alpha1",
    kind = "Group",
    doc = "Users whom a Template's access can name together.",
    namespaced,
    status = "GroupStatus",
    printcolumn(name = "Team", type_ = "string", json_path = ".status.atProvider.team"),
    printcolumn(name = "Members", type_ = "integer", json_path = ".status.atProvider.members")
)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GroupSpec {
    pub(crate) for_provider: GroupParameters,
    #[serde(flatten)]
    pub(crate) common: Common,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GroupParameters {
    /// The complete list of the users' names on the server.
    #[serde(default)]
    pub(crate) members: Vec<String>,
    /// Defaults to the team of the ProviderConfig's token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) team: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct GroupObservation {
    /// The team that it was made in.
    pub(crate) team: String,
    pub(crate) members: u64,
}
