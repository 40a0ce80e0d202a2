//! The settings that people give a workspace, and the lock that an engine on their machine takes.

use crate::WorkspaceKey;
use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{EngineKind, Problem, RelativePath, Tags, Timestamp, limits};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct WorkspaceSettings {
    /// Labels by which a `cloud` block selects workspaces. A plain tag has an empty value.
    pub tags: Tags,
    pub project: Option<String>,
    /// The engine that `engine_version` is a version of.
    pub engine: Option<EngineKind>,
    /// A version or a constraint. It outranks the root's version files.
    pub engine_version: Option<String>,
    /// Where the root is among the files that a remote run uploads.
    pub working_directory: RelativePath,
    /// An engine with a `cloud` block runs on the user's machine, and keeps only its state here.
    pub local_execution: bool,
    /// Jobs behave as on HCP Terraform: `terraform.workspace` is the workspace's name, and stored
    /// variables outrank the root's own var files.
    pub cloud: bool,
    /// An import has not yet copied the newest state, so nothing may use the workspace.
    pub importing: bool,
    /// Every job of the team may read the workspace's outputs.
    pub shares_outputs_with_team: bool,
    /// The workspaces of other repositories and teams whose jobs may read the outputs.
    pub output_readers: BTreeSet<WorkspaceKey>,
    pub on_trigger: OnTrigger,
    /// A plan in another repository may preview the workspace with that plan's outputs.
    pub allows_previews: bool,
    /// Its jobs get identity tokens, even if it is not bound to a repository.
    pub trusted: bool,
}

/// What happens when outputs that a workspace reads have changed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum OnTrigger {
    Ignore,
    #[default]
    Plan,
    Apply,
}

impl OnTrigger {
    pub const ALL: [Self; 3] = [Self::Ignore, Self::Plan, Self::Apply];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Ignore => "ignore",
            Self::Plan => "plan",
            Self::Apply => "apply",
        }
    }
}

impl WorkspaceSettings {
    pub fn is_default(&self) -> bool {
        *self == Self::default()
    }

    pub fn check(&self) -> Result<(), Problem> {
        limits::check_json("the workspace's settings", self, limits::WORKSPACE_SETTINGS_BYTES)?;
        let values = self.tags.values().filter(|value| !value.is_empty());
        let texts = self.tags.keys().chain(values).chain(&self.project).chain(&self.engine_version);
        for text in texts {
            limits::check("a tag, project or version", text.len() as u64, limits::LABEL_BYTES)?;
            if text.trim().is_empty() || text.contains(char::is_control) {
                let message = format!("{text:?} cannot be a tag, a project or a version");
                return Err(Problem::invalid(message));
            }
        }
        Ok(())
    }

    /// Whether the workspace has each of `wanted`. A plain tag matches any value.
    pub fn has_tags(&self, wanted: &Tags) -> bool {
        wanted.iter().all(|(key, value)| {
            self.tags.get(key).is_some_and(|it| value.is_empty() || it == value)
        })
    }
}

/// The lock of an engine that runs on a user's machine. The `cloud` protocol gives a lock no id, so
/// the user is its holder.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ClientLock {
    pub by: String,
    pub since: Timestamp,
}

impl std::fmt::Display for ClientLock {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "locked by {} since {}", self.by, self.since)
    }
}
