//! The bodies of the calls about variable sets.

use serde::{Deserialize, Serialize};
use tfleet_types::{Owner, Reach, SetName, Timestamp, Variable, VariableId};
use utoipa::ToSchema;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SetRequest {
    pub name: SetName,
    #[serde(default)]
    pub reach: Reach,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct VariableRequest {
    pub owner: Owner,
    pub variable: Variable,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct RemovalRequest {
    pub owner: Owner,
    /// When absent, all that the owner has, and the set itself.
    pub variable: Option<VariableId>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Removed {
    /// False when there was no such thing.
    pub removed: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SetView {
    pub owner: Owner,
    pub reach: Reach,
    pub variables: Vec<VariableView>,
    /// In the answer to saving it, the globs that select no workspace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct VariableView {
    pub id: VariableId,
    /// Null for a secret.
    pub value: Option<String>,
    pub user: Option<String>,
    pub updated_by: String,
    pub updated_at: Timestamp,
}
