use serde::{Deserialize, Serialize};

use crate::{
    JobRef, JobStatus, Operation, TemplateName, Timestamp, WorkspaceId, WorkspaceKey, WorkspaceName,
};

/// A change of a job's status. Features hear of each at least once, and not always in order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub job: JobRef,
    /// Counts from 1 within the job, so a feature can spot a repeat or a latecomer.
    pub sequence: u32,
    pub workspace: WorkspaceName,
    /// Absent in format 1, where the name was the id.
    #[serde(default)]
    pub workspace_id: Option<WorkspaceId>,
    pub operation: Operation,
    pub status: JobStatus,
    pub at: Timestamp,
    /// How long before that the job was accepted.
    #[serde(default)]
    pub age_ms: u64,
    /// That of the job's occasion.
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
