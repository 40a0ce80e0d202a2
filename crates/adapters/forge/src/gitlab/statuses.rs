//! Commit statuses, each of which is a job in one pipeline.

use reqwest::StatusCode;
use serde::Deserialize;
use serde_json::{Value, json};
use tfleet_ports::{ForgeResult, Status, StatusState, StatusTarget};
use tfleet_types::CommitHash;

use super::GitLab;
use crate::obstacle::is_ours;

impl GitLab {
    pub(super) async fn post_status(
        &self,
        target: &StatusTarget,
        status: &Status,
    ) -> ForgeResult<()> {
        // GitLab accepts a new description only with a new state. Moving from `pending` to
        // `running` lets an unfinished status change its description once.
        let states: &[&str] = match status.state {
            StatusState::Pending => &["pending", "running"],
            StatusState::Success => &["success"],
            StatusState::Failure => &["failed"],
        };
        for state in states {
            if self.move_status(target, crate::status::request(status, state)).await? {
                break;
            }
        }
        Ok(())
    }

    pub(super) async fn cancel_unfinished(
        &self,
        commit: &CommitHash,
        except: Option<u64>,
    ) -> ForgeResult<()> {
        #[derive(Deserialize)]
        struct Job {
            name: String,
            status: String,
            pipeline_id: Option<u64>,
        }
        let url = self.api.in_repository(&format!("/repository/commits/{commit}/statuses"));
        for Job { name, status, pipeline_id: pipeline } in self.api.list(&url).await? {
            // Older versions name no pipeline, so the status might belong to `except`.
            let is_kept = except.is_some() && (pipeline.is_none() || pipeline == except);
            if is_ours(&name) && matches!(status.as_str(), "pending" | "running") && !is_kept {
                let target = StatusTarget { commit: commit.clone(), pipeline };
                self.move_status(&target, json!({ "state": "canceled", "context": name })).await?;
            }
        }
        Ok(())
    }

    /// Returns false if GitLab refuses the transition because the status is already that far.
    async fn move_status(&self, target: &StatusTarget, mut request: Value) -> ForgeResult<bool> {
        let url = self.api.in_repository(&format!("/statuses/{}", target.commit));
        if let Some(pipeline) = target.pipeline {
            request["pipeline_id"] = pipeline.into();
        }
        let mut answer = self.api.post(&url, &request).await?;
        // GitLab requires a `ref` for a commit that is on no branch here, such as a fork's.
        if answer.status == StatusCode::NOT_FOUND && answer.says("references for commit") {
            request["ref"] = target.commit.as_str().into();
            answer = self.api.post(&url, &request).await?;
        }
        if answer.status == StatusCode::BAD_REQUEST && answer.says("cannot transition status") {
            return Ok(false);
        }
        answer.check().map(|()| true)
    }
}
