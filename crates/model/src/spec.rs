//! What a job is asked to do.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{EngineKind, Secret};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Plan,
    Apply,
    Destroy,
    /// Changes the state and no resource; the job's `edit` says how.
    EditState,
}

impl Operation {
    /// Whether it applies a plan, and so may change infrastructure.
    pub fn runs_a_plan(self) -> bool {
        matches!(self, Self::Apply | Self::Destroy)
    }

    /// Whether it may change the state, and so waits its turn in the workspace's line.
    pub fn is_change(self) -> bool {
        self != Self::Plan
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Plan => "plan",
            Self::Apply => "apply",
            Self::Destroy => "destroy",
            Self::EditState => "edit_state",
        }
    }
}

/// Who gets a free runner first. It never reorders the changes to one workspace.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Priority {
    High,
    #[default]
    Normal,
    Low,
}

impl Priority {
    /// How much later than a job of the highest priority its job counts as having come.
    pub(crate) fn delay(self) -> Duration {
        Duration::from_secs(3600) * self as u32
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Api,
    Webhook,
}

pub type Tags = BTreeMap<String, String>;

pub fn describe_tags(tags: &Tags) -> String {
    tags.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(", ")
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PlanMode {
    #[default]
    Normal,
    Destroy,
    RefreshOnly,
}

/// How to plan. These are kept in the job's record, so none is secret.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct PlanOptions {
    pub mode: PlanMode,
    pub targets: Vec<String>,
    pub replace: Vec<String>,
    /// Plan from the state as it is, as `-refresh=false` does.
    pub skip_refresh: bool,
    #[schema(value_type = Option<u16>, minimum = 1)]
    pub parallelism: Option<std::num::NonZeroU16>,
    pub engine: Option<EngineKind>,
}

/// The values a job is given. Any may be secret, so they are kept in a blob that goes when the
/// job ends, never in its record.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Inputs {
    /// In order; a later one wins.
    pub variables: Vec<VariableInput>,
    /// `TF_VAR_` values by variable name. Any var file beats these.
    pub environment_variables: BTreeMap<String, Secret>,
    /// In order; a later one wins.
    pub backend_config: Vec<BackendInput>,
    /// The backend settings that an earlier `init` in the user's directory recorded.
    pub initialized_backend: Option<Secret>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum VariableInput {
    /// As in `-var name=value`: the variable's type decides how the text is read.
    Text { name: String, value: Secret },
    /// A value written in JSON.
    Json { name: String, value: Secret },
    /// As in `-var-file`: JSON when the name ends in `.json`, else HCL.
    File { name: String, content: Secret },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum BackendInput {
    Text { name: String, value: Secret },
    File { name: String, content: Secret },
}
