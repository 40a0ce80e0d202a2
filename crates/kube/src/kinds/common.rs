//! The fields that all managed resources share, following Crossplane's conventions.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub(crate) const EXTERNAL_NAME: &str = "crossplane.io/external-name";
pub(crate) const PAUSED: &str = "crossplane.io/paused";
pub(crate) const POLL_INTERVAL: &str = "crossplane.io/poll-interval";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Common {
    /// The server and the token to use.
    #[serde(default)]
    pub(crate) provider_config_ref: ProviderConfigRef,
    /// What the controller may do. Without Delete, deleting this resource orphans what it made.
    /// An empty list pauses it.
    #[serde(default = "all_policies")]
    pub(crate) management_policies: Vec<Policy>,
}

fn all_policies() -> Vec<Policy> {
    vec![Policy::All]
}

impl Common {
    pub(crate) fn may(&self, policy: Policy) -> bool {
        self.management_policies.iter().any(|given| [Policy::All, policy].contains(given))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum Policy {
    #[serde(rename = "*")]
    All,
    Observe,
    Create,
    Update,
    Delete,
    LateInitialize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct ProviderConfigRef {
    #[serde(default)]
    pub(crate) kind: ProviderConfigKind,
    /// A ProviderConfig must be in the same namespace.
    pub(crate) name: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub(crate) enum ProviderConfigKind {
    #[default]
    ProviderConfig,
    ClusterProviderConfig,
}

impl Default for ProviderConfigRef {
    fn default() -> Self {
        Self { kind: ProviderConfigKind::default(), name: "default".into() }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct NameRef {
    /// The name of an object in the same namespace.
    pub(crate) name: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct KeyRef {
    /// The name of an object in the same namespace.
    pub(crate) name: String,
    pub(crate) key: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Status<Observation> {
    /// The generation that the conditions are about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) observed_generation: Option<i64>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) conditions: Vec<Condition>,
    /// The name on the tfleet server, set once the controller has created or adopted the object.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) managed_name: Option<String>,
    /// The state that the tfleet server reports.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) at_provider: Option<Observation>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Condition {
    #[serde(rename = "type")]
    pub(crate) kind: String,
    pub(crate) status: String,
    pub(crate) reason: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) message: Option<String>,
    #[schemars(extend("format" = "date-time"))]
    pub(crate) last_transition_time: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) observed_generation: Option<i64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    Viewer,
    Developer,
    Planner,
    Applier,
    Admin,
}

impl From<Role> for tfleet_types::Role {
    fn from(role: Role) -> Self {
        match role {
            Role::Viewer => Self::Viewer,
            Role::Developer => Self::Developer,
            Role::Planner => Self::Planner,
            Role::Applier => Self::Applier,
            Role::Admin => Self::Admin,
        }
    }
}
