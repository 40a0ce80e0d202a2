//! The custom steps of a workflow in `atlantis.yaml`, which run around tfleet's own stages.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CustomWorkflow {
    pub steps: Vec<CustomStep>,
    /// The facts that Atlantis gives every step, such as `PULL_NUM`.
    pub environment: BTreeMap<String, String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct CustomStep {
    pub when: StepPoint,
    pub action: StepAction,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum StepPoint {
    #[default]
    BeforeInit,
    BeforePlan,
    AfterPlan,
    BeforeApply,
    AfterApply,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum StepAction {
    Run {
        command: String,
    },
    SetEnv {
        name: String,
        value: String,
    },
    /// Sets a variable to what the command prints.
    SetEnvFrom {
        name: String,
        command: String,
    },
}

/// The variables by which Atlantis names a repository.
pub fn repository_variables(url: &crate::GitUrl) -> [(String, String); 2] {
    let identity = url.identity();
    let path = identity.split_once('/').unwrap_or_default().1;
    let (owner, name) = path.rsplit_once('/').unwrap_or(("", path));
    [("BASE_REPO_OWNER", owner), ("BASE_REPO_NAME", name)].map(|(key, it)| (key.into(), it.into()))
}
