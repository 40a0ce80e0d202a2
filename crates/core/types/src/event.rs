//! The events that tell features when a job's status changes.

use serde::{Deserialize, Serialize};

use crate::{
    JobRef, JobStatus, Operation, TemplateName, Timestamp, WorkspaceId, WorkspaceKey, WorkspaceName,
};

/// A change of a job's status. Features receive each event at least once, possibly out of order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub job: JobRef,
    /// Counts from 1 within the job, so that a feature can detect a repeated or late event.
    pub sequence: u32,
    pub workspace: WorkspaceName,
    /// Absent in records of format 1, where the workspace's name is its id.
    #[serde(default)]
    pub workspace_id: Option<WorkspaceId>,
    pub operation: Operation,
    pub status: JobStatus,
    pub at: Timestamp,
    /// The time from the job's admission to `at`.
    #[serde(default)]
    pub age_ms: u64,
    /// The pull request or tracked branch that triggered the job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "topic")]
    pub subject: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<TemplateName>,
}

impl Event {
    pub fn workspace_key(&self) -> WorkspaceKey {
        let id = self.workspace_id.clone().unwrap_or_else(|| (&self.workspace).into());
        WorkspaceKey { team: self.job.team.clone(), id }
    }
}
