//! Which workspaces are checked for drift, and how often.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tfleet_types::{
    PathPattern, Problem, RepositoryName, TeamName, Workspace, WorkspaceGlob, format_duration,
    limits, millis,
};
use utoipa::ToSchema;

use crate::{Config, Selector, Target, duration};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DriftRule {
    #[serde(deserialize_with = "duration")]
    pub every: Duration,
    #[serde(default)]
    pub correct: bool,
    #[serde(default)]
    pub follow: bool,
    /// This list and those below filter the workspaces. An empty list allows all.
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
    pub(crate) fn selector(&self) -> Selector<'_> {
        let Self { teams, workspaces, repositories, paths, .. } = self;
        Selector { teams, workspaces, repositories, paths, tags: None }
    }

    pub(crate) fn settings(&self) -> DriftSettings {
        let Self { every, correct, follow, .. } = *self;
        DriftSettings { every_ms: Some(millis(every)), correct, follow }
    }
}

impl Config {
    /// The settings of the first drift rule that selects `workspace`.
    pub fn drift_settings(&self, workspace: &Workspace) -> DriftSettings {
        let target = Target::of_workspace(workspace, self);
        let covers = |rule: &&DriftRule| rule.selector().selects(&target);
        self.drift.iter().find(covers).map(DriftRule::settings).unwrap_or_default()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct DriftSettings {
    /// Null for no scheduled checks.
    pub every_ms: Option<u64>,
    /// Apply a check's plan, unless it destroys or forgets something.
    pub correct: bool,
    /// Check against the latest commit of a git source's ref, instead of the applied commit.
    pub follow: bool,
}

impl DriftSettings {
    pub fn every(&self) -> Option<Duration> {
        self.every_ms.map(Duration::from_millis)
    }

    pub fn check(&self) -> Result<(), Problem> {
        let range = limits::DRIFT_INTERVALS;
        if self.every().is_none_or(|every| range.contains(&every)) {
            return Ok(());
        }
        let (least, most) = (format_duration(*range.start()), format_duration(*range.end()));
        Err(Problem::invalid(format!("drift checks must be from {least} to {most} apart")))
    }
}
