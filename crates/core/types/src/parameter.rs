//! What a template lets a workspace's owner choose.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// Each parameter's value as text, by name. A list is written in JSON.
pub type Values = BTreeMap<String, String>;

/// A `coder_parameter`, or one of the root's variables.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Parameter {
    pub name: String,
    /// As the template refers to it: `var.size`, or `data.coder_parameter.size`.
    pub address: String,
    pub display_name: String,
    pub description: String,
    /// `string`, `number`, `bool` or `list(string)`. A variable may have any other.
    #[serde(rename = "type")]
    pub kind: String,
    pub form_type: String,
    pub icon: String,
    pub mutable: bool,
    /// The value returns to its default in the next build.
    pub ephemeral: bool,
    pub order: i64,
    pub default: String,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub defaults_to_null: bool,
    pub required: bool,
    pub options: Vec<Choice>,
    pub validation: Validation,
}

impl Parameter {
    pub fn is_variable(&self) -> bool {
        self.address.starts_with("var.")
    }

    /// Whether `value` means "not set", so that the template uses its own default.
    pub fn is_unset(&self, value: &str) -> bool {
        let may_be =
            self.defaults_to_null || !self.required && self.default.is_empty() && !self.is_text();
        may_be && value.is_empty()
    }

    /// Whether values are plain text rather than JSON.
    pub fn is_text(&self) -> bool {
        matches!(self.kind.as_str(), "" | "string")
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Choice {
    pub name: String,
    pub description: String,
    pub value: String,
    pub icon: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Validation {
    pub regex: String,
    /// The error message for a value that fails the regex or a bound.
    pub error: String,
    /// `increasing`, `decreasing` or empty.
    pub monotonic: String,
    pub min: Option<i64>,
    pub max: Option<i64>,
    /// A variable's own `validation` blocks.
    pub conditions: Vec<Condition>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Condition {
    /// An HCL expression.
    pub condition: String,
    pub error: String,
}

/// A named set of parameter values.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Preset {
    pub name: String,
    pub description: String,
    pub icon: String,
    pub default: bool,
    pub parameters: Vec<PresetValue>,
    pub prebuilds: Option<Prebuilds>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct PresetValue {
    pub name: String,
    pub value: String,
}

/// How many workspaces of a preset are kept started, for someone to claim.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Prebuilds {
    pub instances: u32,
    /// Seconds until an unclaimed workspace is rebuilt; zero for never.
    pub ttl: u64,
    pub timezone: String,
    /// The first period that matches the current minute overrides `instances`.
    pub schedule: Vec<PrebuildPeriod>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct PrebuildPeriod {
    pub cron: String,
    pub instances: u32,
}
