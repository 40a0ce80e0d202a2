//! Whether a workspace's resources are still as its last apply left them.

use serde::{Deserialize, Serialize};
use tfleet_config::DriftSettings;
use tfleet_types::{JobId, PlannedChange, Timestamp};
use utoipa::ToSchema;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct DriftRequest {
    /// Null to use the settings in the server's config.
    pub settings: Option<DriftSettings>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DriftStatus {
    /// No check has ended since the last apply.
    Unchecked,
    InSync,
    Drifted,
    Corrected,
    /// The check failed, or could not be made.
    Failed,
}

impl DriftStatus {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Unchecked => "unchecked",
            Self::InSync => "in sync",
            Self::Drifted => "drifted",
            Self::Corrected => "corrected",
            Self::Failed => "failed",
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct DriftView {
    pub settings: DriftSettings,
    /// The settings were set on the workspace, and do not come from the server's config.
    pub has_own_settings: bool,
    pub status: DriftStatus,
    /// The changes that would undo the drift. If truncated, the check's `planned` has the rest.
    pub resources: Vec<PlannedChange>,
    pub resource_count: u32,
    /// The outputs that an apply would change.
    #[serde(default)]
    pub outputs: tfleet_types::OutputNames,
    /// The plan job of the check that gave this status.
    pub check: Option<JobId>,
    pub checked_at: Option<Timestamp>,
    /// Applying the check's plan would undo the drift.
    pub awaiting_approval: bool,
    pub correction: Option<JobId>,
    /// Why the check failed, or the drift was not corrected.
    pub reason: Option<String>,
    /// A check or a correction that has not ended.
    pub running: Option<JobId>,
    pub next_check_at: Option<Timestamp>,
}
