//! Request and response bodies for variable sets.

use serde::{Deserialize, Serialize};
use tfleet_types::{Owner, SetName, Timestamp, Variable, VariableId, VariableScope};
use utoipa::ToSchema;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SetRequest {
    pub name: SetName,
    #[serde(default)]
    pub reach: VariableScope,
    /// If present, these replace all of the set's variables.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variables: Option<Vec<Variable>>,
    /// If set, no other manager may change the set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub manager: Option<crate::Manager>,
}

impl SetRequest {
    pub fn new(name: SetName, reach: VariableScope) -> Self {
        Self { name, reach, variables: None, manager: None }
    }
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
    /// When absent, removes all of the owner's variables, and the set itself.
    pub variable: Option<VariableId>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Removed {
    /// False if there was nothing to remove.
    pub removed: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SetView {
    pub owner: Owner,
    pub reach: VariableScope,
    pub variables: Vec<VariableView>,
    /// In the response to saving a set, a warning for each glob that selects no workspace.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct VariableView {
    pub id: VariableId,
    /// Null for a secret.
    pub value: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub hcl: bool,
    pub user: Option<String>,
    pub updated_by: String,
    pub updated_at: Timestamp,
}
