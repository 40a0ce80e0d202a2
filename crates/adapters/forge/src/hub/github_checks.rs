//! GitHub's check runs and workflow runs.

use std::collections::BTreeMap;

use serde::Deserialize;
use tfleet_ports::{ForgeError, ForgeResult};
use tfleet_types::CommitHash;

use super::GitHubLike;
use crate::obstacle::{Check, Obstacle, Outcome, unmet};

#[derive(Deserialize)]
struct Page {
    #[serde(alias = "workflow_runs", alias = "jobs")]
    check_runs: Vec<Run>,
}

/// A check run, a workflow's run or one of its jobs.
#[derive(Deserialize)]
struct Run {
    id: u64,
    name: Option<String>,
    /// The workflow's file. A file in another repository is written `OWNER/NAME/PATH@REF`.
    path: Option<String>,
    conclusion: Option<String>,
}

impl GitHubLike {
    pub(super) async fn check_runs(&self, commit: &CommitHash) -> ForgeResult<Vec<Check>> {
        let runs = match self.runs(&format!("/commits/{commit}/check-runs")).await {
            // A fine-grained token cannot call the Checks API, but the jobs of Actions are checks.
            Err(ForgeError::Refused(_)) if !self.api.is_app() => {
                let mut jobs = Vec::new();
                for run in self.workflow_runs(commit).await? {
                    jobs.extend(self.runs(&format!("/actions/runs/{}/jobs", run.id)).await?);
                }
                jobs
            }
            other => other?,
        };
        Ok(latest(runs, |run| run.name.clone()))
    }

    /// `required` are the paths of workflow files.
    pub(super) async fn workflow_obstacle(
        &self,
        commit: &CommitHash,
        required: &[String],
    ) -> ForgeResult<Option<Obstacle>> {
        if required.is_empty() {
            return Ok(None);
        }
        let file = |run: &Run| run.path.as_ref()?.split('@').next().map(Into::into);
        let runs = latest(self.workflow_runs(commit).await?, file);
        Ok(required.iter().find_map(|path| unmet(path, &runs, |file| file.ends_with(path))))
    }

    async fn workflow_runs(&self, commit: &CommitHash) -> ForgeResult<Vec<Run>> {
        self.runs(&format!("/actions/runs?head_sha={commit}")).await
    }

    async fn runs(&self, path: &str) -> ForgeResult<Vec<Run>> {
        let url = self.api.in_repository(path);
        self.api.list_until(&url, |page: Page| page.check_runs, |_| false).await
    }
}

/// Keeps the latest run of each name, since a rerun leaves the earlier runs in the list.
fn latest(mut runs: Vec<Run>, name_of: impl Fn(&Run) -> Option<String>) -> Vec<Check> {
    runs.sort_by_key(|run| run.id);
    let outcome = |run: &Run| match run.conclusion.as_deref() {
        Some("success" | "neutral" | "skipped") => Outcome::Passed,
        Some(_) => Outcome::Failed,
        None => Outcome::Pending,
    };
    let last: BTreeMap<_, _> =
        runs.iter().filter_map(|it| Some((name_of(it)?, outcome(it)))).collect();
    last.into_iter().map(|(name, outcome)| Check { name, outcome }).collect()
}
