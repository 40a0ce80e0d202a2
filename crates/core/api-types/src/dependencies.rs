//! Request and response bodies for the dependency graph, triggers and previews.

use serde::{Deserialize, Serialize};
use tfleet_types::{Changes, JobId, OutputNames, PlannedChange};
use utoipa::ToSchema;

/// A workspace is `NAME` in the caller's team, and `TEAM/NAME` in another.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct DependencyGraph {
    pub edges: Vec<DependencyEdge>,
    /// The workspaces that have not yet taken in a change of the outputs that they read.
    pub triggers: Vec<TriggerView>,
    /// Each lists workspaces that read each other, and so are never triggered.
    pub cycles: Vec<Vec<String>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct DependencyEdge {
    pub reader: String,
    pub source: String,
    /// `["*"]` if the reader may use any output.
    pub outputs: OutputNames,
    /// An admin added the edge.
    pub manual: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TriggerView {
    pub workspace: String,
    pub status: TriggerStatus,
    pub cause: String,
    pub job: Option<JobId>,
    /// What the trigger waits for, or why it has failed.
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum TriggerStatus {
    Waiting,
    Running,
    AwaitingApproval,
    Failed,
}

impl TriggerStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Waiting => "waiting",
            Self::Running => "running",
            Self::AwaitingApproval => "awaiting approval",
            Self::Failed => "failed",
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EdgeRequest {
    /// `NAME`, or `TEAM/NAME` of a workspace that grants its outputs.
    pub source: String,
    /// Empty for all.
    #[serde(default)]
    pub outputs: Vec<String>,
    #[serde(default)]
    pub remove: bool,
}

/// What the readers of some plans' outputs would do if those plans were applied.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Downstream {
    pub is_done: bool,
    pub previews: Vec<Preview>,
    /// How many more readers are beyond the limits of depth and number.
    pub omitted: usize,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Preview {
    pub workspace: String,
    /// The workspaces whose planned outputs it reads.
    pub reads: Vec<String>,
    pub is_in_another_repository: bool,
    pub status: PreviewStatus,
    pub job: Option<JobId>,
    pub changes: Changes,
    pub replacements: u32,
    /// The first few, worst first. Empty for another team's workspace.
    pub resources: Vec<PlannedChange>,
    /// The outputs that it reads and that are unknown until the apply.
    pub unknown_outputs: OutputNames,
    /// Why it was skipped or has failed.
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum PreviewStatus {
    Running,
    Planned,
    Failed,
    Skipped,
}
