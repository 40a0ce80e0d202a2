//! Commands that the server's config runs around a job's stages.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tfleet_types::{
    HookName, Job, PathPattern, PoolName, RepositoryName, TeamName, Workspace, WorkspaceGlob,
    limits, millis,
};
use utoipa::ToSchema;

use crate::{Config, ConfigError, Selector, Target, duration};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum HookPoint {
    BeforeParse,
    AfterParse,
    BeforeInit,
    AfterInit,
    BeforePlan,
    AfterPlan,
    BeforeApply,
    AfterApply,
    BeforeGraph,
    AfterGraph,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Hook {
    pub name: HookName,
    pub when: HookPoint,
    /// The command, which runs with `sh -c`.
    pub run: String,
    #[serde(default = "usual_timeout", deserialize_with = "duration")]
    pub timeout: Duration,
    /// This list and those below filter the jobs. An empty list allows all.
    #[serde(default)]
    pub teams: Vec<TeamName>,
    #[serde(default)]
    pub workspaces: Vec<WorkspaceGlob>,
    #[serde(default)]
    pub repositories: Vec<RepositoryName>,
    #[serde(default)]
    pub paths: Vec<PathPattern>,
    #[serde(default)]
    pub pools: Vec<PoolName>,
}

fn usual_timeout() -> Duration {
    Duration::from_secs(600)
}

/// A hook as it is sent to the runner.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct HookCall {
    pub name: HookName,
    pub when: HookPoint,
    pub run: String,
    pub timeout_ms: u64,
}

impl Hook {
    pub(crate) fn selector(&self) -> Selector<'_> {
        let Self { teams, workspaces, repositories, paths, .. } = self;
        Selector { teams, workspaces, repositories, paths, tags: None }
    }

    fn covers(&self, job: &Job, target: &Target<'_>) -> bool {
        self.selector().selects(target)
            && (self.pools.is_empty()
                || job.first_pool.iter().chain([&job.pool]).any(|pool| self.pools.contains(pool)))
    }

    pub(crate) fn validate(&self, config: &Config) -> Result<(), ConfigError> {
        let size = limits::check("`run`", self.run.len() as u64, limits::HOOK_BYTES);
        let (key, fault) = if let Err(problem) = size {
            ("run", problem.message)
        } else if self.run.trim().is_empty() || self.run.contains('\0') {
            ("run", "`run` must be a shell command".to_owned())
        } else if self.timeout.is_zero() {
            ("timeout", "`timeout` must be more than zero".to_owned())
        } else if let Some(pool) = self.pools.iter().find(|pool| config.pool(pool).is_none()) {
            // With a misspelt pool name, jobs would silently skip the hook.
            ("pools", format!("there is no pool `{pool}`"))
        } else {
            return Ok(());
        };
        Err(ConfigError::at(key, fault))
    }
}

impl Config {
    /// Whether a hook selects `workspace` by name, repository or path.
    pub fn has_hook_for(&self, workspace: &Workspace) -> bool {
        let target = Target::of_workspace(workspace, self);
        self.hooks.iter().map(Hook::selector).any(|it| it.is_narrow() && it.selects(&target))
    }

    /// The hooks that `job` runs, in the config's order.
    pub fn hooks_of(&self, job: &Job, workspace: &Workspace) -> Vec<HookCall> {
        // Match the workspace's root too: an upload names its own root, and could lie to skip a
        // hook.
        let target = Target::of_job(job, self).with(workspace.root.as_ref(), self);
        let call = |Hook { name, when, run, timeout, .. }: &Hook| HookCall {
            name: name.clone(),
            when: *when,
            // A config saved on Windows must not put carriage returns into the script.
            run: run.replace("\r\n", "\n"),
            timeout_ms: millis(*timeout),
        };
        self.hooks.iter().filter(|hook| hook.covers(job, &target)).map(call).collect()
    }
}
