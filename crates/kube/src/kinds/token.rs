//! The Token resource.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Common, NameRef, Role, Status};

type TokenStatus = Status<TokenObservation>;

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "fleet.m.tfleet.io",
    version = "v1alpha1",
    kind = "Token",
    doc = "A team member's token, kept in a Secret and renewed before it expires.",
    namespaced,
    status = "TokenStatus",
    printcolumn(name = "User", type_ = "string", json_path = ".spec.forProvider.user"),
    printcolumn(name = "Team", type_ = "string", json_path = ".status.atProvider.issued.team"),
    printcolumn(
        name = "Expires",
        type_ = "string",
        json_path = ".status.atProvider.issued.expiresAt"
    )
)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TokenSpec {
    pub(crate) for_provider: TokenParameters,
    /// The Secret to create, with the keys `token` and `url`.
    pub(crate) write_connection_secret_to_ref: NameRef,
    #[serde(flatten)]
    pub(crate) common: Common,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TokenParameters {
    /// The token's user, who must be a member of the team.
    pub(crate) user: String,
    /// Defaults to the team of the ProviderConfig's token.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) team: Option<String>,
    /// Defaults to the member's role.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) role: Option<Role>,
    /// The token's lifetime, such as `7d`; 90 days by default. It is renewed after two thirds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) expires_in: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct TokenObservation {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) issued: Option<Issued>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Issued {
    pub(crate) id: String,
    /// The token that this one replaced, which works until it expires.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) previous_id: Option<String>,
    pub(crate) team: String,
    pub(crate) user: String,
    pub(crate) role: String,
    pub(crate) life_ms: u64,
    #[schemars(with = "String")]
    pub(crate) expires_at: tfleet_types::Timestamp,
}
