//! Which workspaces are checked for drift, and how often.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Config, PathPattern, Selector, Target, duration};
use crate::wire::DriftSettings;
use crate::{RepositoryName, TeamName, Workspace, WorkspaceGlob, millis};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DriftRule {
    #[serde(deserialize_with = "duration")]
    pub every: Duration,
    #[serde(default)]
    pub correct: bool,
    #[serde(default)]
    pub follow: bool,
    /// Each of these lists narrows the workspaces that it is for, unless it is empty.
    #[serde(default)]
    pub teams: Vec<TeamName>,
    #[serde(default)]
    pub workspaces: Vec<WorkspaceGlob>,
    #[serde(default)]
    pub repositories: Vec<RepositoryName>,
    #[serde(default)]
    pub paths: Vec<PathPattern>,
}

impl DriftRule {
    pub(super) fn selector(&self) -> Selector<'_> {
        let Self { teams, workspaces, repositories, paths, .. } = self;
        Selector { teams, workspaces, repositories, paths }
    }

    pub(super) fn settings(&self) -> DriftSettings {
        let Self { every, correct, follow, .. } = *self;
        DriftSettings { every_ms: Some(millis(every)), correct, follow }
    }
}

impl Config {
    /// Those of the first rule that covers it.
    pub fn drift_settings(&self, workspace: &Workspace) -> DriftSettings {
        let target = Target::of_workspace(workspace, self);
        let covers = |rule: &&DriftRule| rule.selector().selects(&target);
        self.drift.iter().find(covers).map(DriftRule::settings).unwrap_or_default()
    }
}
