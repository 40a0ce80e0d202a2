//! GitLab, where a pull request is a merge request and a comment is a note.

mod access;
mod approvals;
mod merging;
mod polling;
mod statuses;
mod webhook;

use std::time::Duration;

use async_trait::async_trait;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use tfleet_api_types::ForgeGap;
use tfleet_config::Permission;
use tfleet_ports::{
    Account, Delivery, Forge, ForgeResult, MissedDeliveries, Pull, PullStatus, Status,
    StatusTarget, WebhookEvent,
};
use tfleet_types::{CommitHash, GitLogin, GitRef, Problem, Secret, Timestamp};

use crate::api::{Api, Identified, escape, not_ready_error};
use crate::git_ref;

const DEVELOPER: u32 = 30;
const MAINTAINER: u32 = 40;

pub(crate) struct GitLab {
    pub(crate) api: Api,
}

#[derive(Deserialize)]
struct User {
    id: u64,
    username: String,
}

impl From<User> for Account {
    fn from(User { id, username }: User) -> Self {
        Self { id, login: username }
    }
}

#[derive(Deserialize)]
struct MergeRequest {
    state: String,
    author: User,
    sha: Option<CommitHash>,
    target_branch: String,
    draft: bool,
    source_project_id: Option<u64>,
    target_project_id: u64,
    merged_at: Option<Timestamp>,
    updated_at: Timestamp,
    diff_refs: Option<DiffRefs>,
    detailed_merge_status: String,
    head_pipeline: Option<Pipeline>,
}

#[derive(Deserialize)]
struct Pipeline {
    id: u64,
    project_id: u64,
    sha: CommitHash,
    #[serde(rename = "ref")]
    reference: String,
    #[serde(default)]
    source: String,
}

impl Pipeline {
    /// The merge request that this pipeline runs for, or `None` for a branch pipeline.
    fn merge_request(&self) -> Option<u64> {
        self.reference.strip_prefix("refs/merge-requests/")?.split('/').next()?.parse().ok()
    }

    /// Whether the pipeline tests `head`. A merged-results pipeline runs on a commit of its own.
    fn tests(&self, head: &CommitHash) -> bool {
        self.sha == *head || self.merge_request().is_some()
    }
}

/// The source of a pipeline that GitLab made only to hold statuses such as ours.
const EXTERNAL: &str = "external";

#[derive(Deserialize)]
struct DiffRefs {
    /// The target branch as it was when the head last moved.
    start_sha: Option<CommitHash>,
}

#[derive(Deserialize)]
struct Note {
    id: u64,
    author: User,
    body: String,
    system: bool,
    created_at: Timestamp,
    updated_at: Option<Timestamp>,
}

impl GitLab {
    fn in_request(&self, number: u64, path: &str) -> String {
        self.api.in_repository(&format!("/merge_requests/{number}{path}"))
    }

    fn notes_url(&self, number: u64) -> String {
        self.in_request(number, "/notes?order_by=created_at&sort=asc")
    }
}

#[async_trait]
impl Forge for GitLab {
    fn read(&self, delivery: &Delivery<'_>) -> Result<WebhookEvent, Problem> {
        webhook::read(delivery)
    }

    fn is_signed(&self, delivery: &Delivery<'_>, secret: &Secret) -> bool {
        webhook::is_signed(delivery, secret)
    }

    async fn catch_up(&self, since: Timestamp) -> ForgeResult<MissedDeliveries> {
        Ok(MissedDeliveries { redelivered: 0, events: self.events_since(since).await? })
    }

    async fn check_access(&self) -> ForgeResult<Vec<ForgeGap>> {
        self.access_gaps().await
    }

    async fn pull(&self, number: u64) -> ForgeResult<Pull> {
        let found: MergeRequest = self.api.get(&self.in_request(number, "")).await?;
        let unready = || not_ready_error("GitLab has not yet found the merge request's commits");
        let state = match found.state.as_str() {
            // A merge request is locked while it is being merged, which may still fail.
            "opened" | "locked" => PullStatus::Open,
            "merged" => PullStatus::Merged {
                at: found.merged_at.unwrap_or(found.updated_at),
                base_before: found.diff_refs.and_then(|refs| refs.start_sha).ok_or_else(unready)?,
            },
            _ => PullStatus::Closed,
        };
        let head = found.sha.ok_or_else(unready)?;
        // We cannot set statuses on a fork's pipeline.
        let pipeline = found.head_pipeline.filter(|it| {
            it.tests(&head) && it.project_id == found.target_project_id && it.source != EXTERNAL
        });
        Ok(Pull {
            status_target: match pipeline {
                Some(Pipeline { id, sha, .. }) => StatusTarget { commit: sha, pipeline: Some(id) },
                None => head.clone().into(),
            },
            number,
            state,
            author: found.author.into(),
            head,
            head_ref: git_ref(format!("refs/merge-requests/{number}/head"))?,
            base: git_ref(format!("refs/heads/{}", found.target_branch))?,
            is_draft: found.draft,
            is_fork: found.source_project_id != Some(found.target_project_id),
        })
    }

    async fn branch_head(&self, branch: &GitRef) -> ForgeResult<Option<CommitHash>> {
        #[derive(Deserialize)]
        struct Branch {
            commit: Commit,
        }
        #[derive(Deserialize)]
        struct Commit {
            id: CommitHash,
        }
        let Some(name) = crate::branch_name(branch) else { return Ok(None) };
        let url = self.api.in_repository(&format!("/repository/branches/{}", escape(name)));
        Ok(self.api.find::<Branch>(&url).await?.map(|branch| branch.commit.id))
    }

    async fn permission(&self, account: &Account) -> ForgeResult<Permission> {
        #[derive(Deserialize)]
        struct Member {
            access_level: u32,
            state: String,
        }
        let url = self.api.in_repository(&format!("/members/all/{}", account.id));
        let member = self.api.find::<Member>(&url).await?.filter(|one| one.state == "active");
        Ok(match member.map(|member| member.access_level) {
            Some(MAINTAINER..) => Permission::Admin,
            Some(DEVELOPER..) => Permission::Write,
            _ => Permission::Read,
        })
    }

    async fn approvers(&self, pull: &Pull, since: Option<Timestamp>) -> ForgeResult<Vec<Account>> {
        self.approvers_of_head(pull, since).await
    }

    async fn merge_obstacle(&self, pull: &Pull) -> ForgeResult<Option<String>> {
        Ok(self.obstacle(pull).await?.map(|obstacle| obstacle.to_string()))
    }

    async fn merge(&self, pull: &Pull) -> ForgeResult<()> {
        let url = self.api.in_repository(&format!("/merge_requests/{}/merge", pull.number));
        self.api.send(Method::PUT, &url, Some(&json!({"sha": pull.head}))).await?.check_merged()
    }

    fn comment_limit(&self) -> usize {
        1_000_000
    }

    async fn find_comment(&self, number: u64, marker: &str) -> ForgeResult<Option<u64>> {
        let us: User = self.api.get(&self.api.at_root("/user")).await?;
        let is_it =
            |note: &Note| note.author.id == us.id && !note.system && note.body.starts_with(marker);
        let url = self.notes_url(number);
        let found = self.api.list_until(&url, |page| page, |all| all.iter().any(is_it)).await?;
        Ok(found.into_iter().find(is_it).map(|note| note.id))
    }

    async fn add_comment(&self, number: u64, body: &str) -> ForgeResult<u64> {
        let url = self.in_request(number, "/notes");
        Ok(self.api.post(&url, &json!({ "body": body })).await?.json::<Identified>()?.id)
    }

    async fn edit_comment(&self, number: u64, comment: u64, body: &str) -> ForgeResult<()> {
        let url = self.in_request(number, &format!("/notes/{comment}"));
        self.api.send(Method::PUT, &url, Some(&json!({ "body": body }))).await?.check()
    }

    async fn set_status(&self, target: &StatusTarget, status: &Status) -> ForgeResult<()> {
        self.post_status(target, status).await
    }

    async fn cancel_statuses(&self, commit: &CommitHash, except: Option<u64>) -> ForgeResult<()> {
        self.cancel_unfinished(commit, except).await
    }

    fn write_delay(&self) -> Option<Duration> {
        None
    }

    /// A merge train runs the merge request's own pipelines.
    async fn merge_queue_commit(&self, _number: u64) -> ForgeResult<Option<CommitHash>> {
        Ok(None)
    }

    async fn git_login(&self) -> ForgeResult<GitLogin> {
        self.api.git_login("oauth2").await
    }
}
