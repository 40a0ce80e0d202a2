//! The graph stage's result for a Coder template: its resources, agents and apps.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Parameter, Preset};

/// A Coder template's resources and parameters, as `tfleet graph --json` prints them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Topology {
    pub resources: Vec<Component>,
    pub parameters: Vec<Parameter>,
    pub presets: Vec<Preset>,
    pub external_auth: Vec<ExternalAuth>,
    pub ai_tasks: Vec<AiTask>,
    pub ai_task_count: u32,
    pub has_external_agents: bool,
    pub daily_cost: u64,
    pub warnings: Vec<String>,
}

/// An instance of a resource, with all that is attached to it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Component {
    pub address: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub name: String,
    pub module_path: String,
    pub instance_type: String,
    pub daily_cost: u64,
    pub hidden: bool,
    pub icon: String,
    pub metadata: Vec<MetadataItem>,
    pub agents: Vec<CoderAgent>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct MetadataItem {
    pub key: String,
    /// In a job's results, empty if the item is sensitive.
    pub value: String,
    pub sensitive: bool,
    pub is_null: bool,
}

/// A `coder_agent` resource. It is unrelated to tfleet's own agent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct CoderAgent {
    pub name: String,
    pub id: String,
    pub os: String,
    pub arch: String,
    pub dir: String,
    /// The agent's own `env`, over which the items of [`Attachments::env`] are merged.
    pub base_env: BTreeMap<String, String>,
    pub connection_timeout: i64,
    pub troubleshooting_url: String,
    pub motd_file: String,
    pub order: i64,
    pub api_key_scope: String,
    /// Absent if the agent authenticates by instance identity. Always absent in a job's results.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub token: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance_id: Option<String>,
    pub metadata: Vec<AgentMetadata>,
    pub display_apps: DisplayApps,
    pub resources_monitoring: Monitoring,
    pub devcontainers: Vec<Devcontainer>,
    #[serde(flatten)]
    pub attachments: Attachments,
}

/// What an agent or a devcontainer owns.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Attachments {
    pub apps: Vec<CoderApp>,
    pub scripts: Vec<Script>,
    pub env: Vec<EnvItem>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct AgentMetadata {
    pub key: String,
    pub display_name: String,
    pub script: String,
    pub interval: i64,
    pub timeout: i64,
    pub order: i64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct DisplayApps {
    pub vscode: bool,
    pub vscode_insiders: bool,
    pub web_terminal: bool,
    pub ssh_helper: bool,
    pub port_forwarding_helper: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Monitoring {
    pub memory: Option<Monitor>,
    pub volumes: Vec<Monitor>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Monitor {
    /// Set only for a volume.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub path: String,
    pub enabled: bool,
    pub threshold: i64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Devcontainer {
    pub name: String,
    pub id: String,
    pub workspace_folder: String,
    pub config_path: String,
    pub subagent_id: String,
    #[serde(flatten)]
    pub attachments: Attachments,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct CoderApp {
    pub slug: String,
    pub display_name: String,
    pub id: String,
    pub url: String,
    pub command: String,
    pub icon: String,
    pub external: bool,
    pub subdomain: bool,
    pub order: i64,
    pub group: String,
    pub hidden: bool,
    pub tooltip: String,
    pub healthcheck: Option<Healthcheck>,
    pub share: String,
    pub open_in: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Healthcheck {
    pub url: String,
    pub interval: i64,
    pub threshold: i64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct Script {
    pub display_name: String,
    pub icon: String,
    pub script: String,
    pub cron: String,
    pub log_path: String,
    pub run_on_start: bool,
    pub run_on_stop: bool,
    pub start_blocks_login: bool,
    pub timeout: i64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct EnvItem {
    pub name: String,
    pub value: String,
    pub merge_strategy: String,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct ExternalAuth {
    pub id: String,
    pub optional: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct AiTask {
    pub id: String,
    pub app_id: String,
}
