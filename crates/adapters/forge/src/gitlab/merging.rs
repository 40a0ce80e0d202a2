//! Whether a merge request can be merged.

use serde::Deserialize;
use tfleet_config::Permission;
use tfleet_ports::{Account, Forge, ForgeResult, Pull};

use super::{GitLab, MergeRequest, Pipeline, User};
use crate::api::not_ready_error;
use crate::obstacle::{Check, Obstacle, Outcome, is_ours};

#[derive(Deserialize)]
struct Job {
    name: String,
    status: String,
    #[serde(default)]
    allow_failure: bool,
}

impl From<Job> for Check {
    fn from(job: Job) -> Self {
        let outcome = match job.status.as_str() {
            "success" | "skipped" => Outcome::Passed,
            "failed" | "canceled" | "manual" if job.allow_failure => Outcome::Passed,
            "failed" | "canceled" => Outcome::Failed,
            _ => Outcome::Pending,
        };
        Self { name: job.name, outcome }
    }
}

impl GitLab {
    pub(super) async fn obstacle(&self, pull: &Pull) -> ForgeResult<Option<Obstacle>> {
        let found: MergeRequest = self.api.get(&self.in_request(pull.number, "")).await?;
        let obstacle = match found.detailed_merge_status.as_str() {
            _ if found.state != "opened" => Some(Obstacle::NotOpen),
            _ if found.sha.as_ref() != Some(&pull.head) => Some(Obstacle::HeadMoved),
            _ if found.draft => Some(Obstacle::Draft),
            "unchecked" | "checking" | "preparing" | "approvals_syncing" => {
                return Err(not_ready_error("GitLab is still testing the merge"));
            }
            "mergeable" => None,
            // GitLab names the pipeline only when nothing else is in the way.
            "ci_must_pass" | "ci_still_running" => {
                self.pipeline_obstacle(pull, found.head_pipeline).await?
            }
            "conflict" | "broken_status" => Some(Obstacle::Conflicts),
            "need_rebase" => Some(Obstacle::Behind),
            "not_approved" => Some(Obstacle::Unapproved),
            "discussions_not_resolved" => Some(Obstacle::Unresolved),
            "requested_changes" => Some(Obstacle::ChangesRequested { by: "a reviewer".into() }),
            other => Some(Obstacle::Other(format!("GitLab says `{other}`"))),
        };
        if obstacle.is_some() { Ok(obstacle) } else { self.changes_requested(pull.number).await }
    }

    /// tfleet's statuses are jobs of the pipeline too, so the other jobs are checked one by one.
    async fn pipeline_obstacle(
        &self,
        pull: &Pull,
        pipeline: Option<Pipeline>,
    ) -> ForgeResult<Option<Obstacle>> {
        let pipeline = pipeline.filter(|pipeline| pipeline.tests(&pull.head));
        let url = match &pipeline {
            Some(Pipeline { id, project_id, sha, .. }) => self.api.at_root(&format!(
                "/projects/{project_id}/repository/commits/{sha}/statuses?pipeline_id={id}"
            )),
            None => self.api.in_repository(&format!("/repository/commits/{}/statuses", pull.head)),
        };
        let jobs: Vec<Job> = self.api.list(&url).await?;
        let checks: Vec<Check> = jobs.into_iter().map(Check::from).collect();
        // For example, a pipeline that failed before it had any jobs.
        let is_not_ours = pipeline.is_some() && !checks.iter().any(|check| is_ours(&check.name));
        let unexplained = || Obstacle::Other("its pipeline has not succeeded".into());
        Ok(checks.iter().find_map(Check::obstacle).or_else(|| is_not_ours.then(unexplained)))
    }

    /// Only the paid tiers let a request for changes block the merge by themselves.
    async fn changes_requested(&self, number: u64) -> ForgeResult<Option<Obstacle>> {
        #[derive(Deserialize)]
        struct Reviewer {
            user: User,
            state: String,
        }
        let reviewers: Vec<Reviewer> =
            self.api.list(&self.in_request(number, "/reviewers")).await?;
        for reviewer in reviewers.into_iter().filter(|one| one.state == "requested_changes") {
            let by = Account::from(reviewer.user);
            if self.permission(&by).await? >= Permission::Write {
                return Ok(Some(Obstacle::ChangesRequested { by: by.login }));
            }
        }
        Ok(None)
    }
}
