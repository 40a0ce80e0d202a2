//! GitHub, and Gitea, whose API is modelled on it.

mod access;
mod gitea_base;
mod gitea_polling;
mod gitea_rules;
mod github_checks;
mod github_reviews;
mod github_rules;
mod graphql;
mod merging;
mod pull;
mod redelivery;
mod reviews;
mod webhook;

use serde_json::Value;
use std::time::Duration;

use async_trait::async_trait;
use reqwest::Method;
use serde::Deserialize;
use serde_json::json;
use tfleet_api_types::ForgeGap;
use tfleet_config::Permission;
use tfleet_ports::{
    Account, Delivery, Forge, ForgeResult, MissedDeliveries, Pull, Status, StatusState,
    StatusTarget, WebhookEvent,
};
use tfleet_types::{CommitHash, GitLogin, GitRef, Problem, Secret, Timestamp};

use crate::api::{Api, Identified, escape, not_ready_error};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Dialect {
    GitHub,
    Gitea,
}

pub(crate) struct GitHubLike {
    pub(crate) api: Api,
    pub(crate) dialect: Dialect,
}

#[derive(Clone, Deserialize)]
struct User {
    /// Negative for Gitea's own accounts, such as the one that stands in for a deleted user.
    id: i64,
    login: String,
}

impl From<User> for Account {
    fn from(User { id, login }: User) -> Self {
        Self { id: id.try_into().unwrap_or(0), login }
    }
}

#[derive(Deserialize)]
struct IssueComment {
    id: u64,
    user: Option<User>,
    #[serde(default)]
    body: String,
    created_at: Timestamp,
}

impl GitHubLike {
    async fn own_login(&self) -> ForgeResult<String> {
        #[derive(Deserialize)]
        struct App {
            slug: String,
        }
        Ok(if self.api.is_app() {
            self.api.get::<App>(&self.api.at_root("/app")).await?.slug + "[bot]"
        } else {
            self.api.get::<User>(&self.api.at_root("/user")).await?.login
        })
    }

    fn comments_url(&self, number: u64) -> String {
        self.api.in_repository(&format!("/issues/{number}/comments"))
    }
}

#[async_trait]
impl Forge for GitHubLike {
    fn read(&self, delivery: &Delivery<'_>) -> Result<WebhookEvent, Problem> {
        self.dialect.read(delivery)
    }

    fn is_signed(&self, delivery: &Delivery<'_>, secret: &Secret) -> bool {
        self.dialect.is_signed(delivery, secret)
    }

    async fn catch_up(&self, since: Timestamp) -> ForgeResult<MissedDeliveries> {
        match self.dialect {
            Dialect::GitHub => redelivery::redeliver(&self.api, since).await,
            Dialect::Gitea => {
                Ok(MissedDeliveries { redelivered: 0, events: self.events_since(since).await? })
            }
        }
    }

    async fn check_access(&self) -> ForgeResult<Vec<ForgeGap>> {
        match self.dialect {
            Dialect::GitHub if self.api.is_app() => access::of_github_app(&self.api).await,
            Dialect::GitHub => access::of_github_token(&self.api).await,
            Dialect::Gitea => access::of_gitea_token(&self.api).await,
        }
    }

    async fn pull(&self, number: u64) -> ForgeResult<Pull> {
        self.read_pull(number).await
    }

    async fn branch_head(&self, branch: &GitRef) -> ForgeResult<Option<CommitHash>> {
        if crate::branch_name(branch).is_none() {
            return Ok(None);
        }
        self.resolve(branch).await
    }

    async fn permission(&self, account: &Account) -> ForgeResult<Permission> {
        #[derive(Deserialize)]
        struct Grant {
            permission: String,
            user: Option<User>,
        }
        let path = format!("/collaborators/{}/permission", escape(&account.login));
        let grant: Option<Grant> = self.api.find(&self.api.in_repository(&path)).await?;
        // A login can pass to another account, so compare the ids.
        let is_theirs = |user: &User| u64::try_from(user.id) == Ok(account.id);
        let grant = grant.filter(|grant| grant.user.as_ref().is_some_and(is_theirs));
        Ok(match grant.as_ref().map(|grant| grant.permission.as_str()) {
            Some("admin" | "owner") => Permission::Admin,
            Some("write" | "maintain") => Permission::Write,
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
        let repository: Value = self.api.get(&self.api.in_repository("")).await?;
        let (method, body) = match self.dialect {
            Dialect::Gitea => {
                let style = repository["default_merge_style"].as_str().unwrap_or("merge");
                (Method::POST, json!({"Do": style, "head_commit_id": pull.head}))
            }
            Dialect::GitHub => {
                let styles = [("merge", "allow_merge_commit"), ("rebase", "allow_rebase_merge")];
                let allowed = styles.into_iter().find(|(_, key)| repository[key] != false);
                (
                    Method::PUT,
                    json!({"merge_method": allowed.map_or("squash", |it| it.0), "sha": pull.head}),
                )
            }
        };
        let url = self.api.in_repository(&format!("/pulls/{}/merge", pull.number));
        self.api.send(method, &url, Some(&body)).await?.check_merged()
    }

    fn comment_limit(&self) -> usize {
        // Gitea accepts longer comments, but returns all of a pull request's comments in one
        // response.
        65_536
    }

    async fn find_comment(&self, number: u64, marker: &str) -> ForgeResult<Option<u64>> {
        let us = self.own_login().await?;
        let is_it = |comment: &IssueComment| {
            comment.body.starts_with(marker)
                && comment.user.as_ref().is_some_and(|user| user.login == us)
        };
        let url = self.comments_url(number);
        let found = self.api.list_until(&url, |page| page, |all| all.iter().any(is_it)).await?;
        Ok(found.into_iter().find(is_it).map(|comment| comment.id))
    }

    async fn add_comment(&self, number: u64, body: &str) -> ForgeResult<u64> {
        let answer = self.api.post(&self.comments_url(number), &json!({ "body": body })).await?;
        Ok(answer.json::<Identified>()?.id)
    }

    async fn edit_comment(&self, _number: u64, comment: u64, body: &str) -> ForgeResult<()> {
        let url = self.api.in_repository(&format!("/issues/comments/{comment}"));
        self.api.send(Method::PATCH, &url, Some(&json!({ "body": body }))).await?.check()
    }

    async fn set_status(&self, target: &StatusTarget, status: &Status) -> ForgeResult<()> {
        let state = match status.state {
            StatusState::Pending => "pending",
            StatusState::Success => "success",
            StatusState::Failure => "failure",
        };
        let url = self.api.in_repository(&format!("/statuses/{}", target.commit));
        self.api.post(&url, &crate::status::request(status, state)).await?.check()
    }

    /// Nothing to cancel: on these forges a pending status blocks only its own commit's merge.
    async fn cancel_statuses(&self, _commit: &CommitHash, _except: Option<u64>) -> ForgeResult<()> {
        Ok(())
    }

    fn write_delay(&self) -> Option<Duration> {
        self.api.write_delay()
    }

    async fn merge_queue_commit(&self, number: u64) -> ForgeResult<Option<CommitHash>> {
        if self.dialect == Dialect::Gitea {
            return Ok(None);
        }
        let found = self.query_pull(number, "mergeQueueEntry { headCommit { oid } }").await?;
        let Some(entry) = found.get("mergeQueueEntry").filter(|it| !it.is_null()) else {
            return Ok(None);
        };
        let commit = entry["headCommit"]["oid"].as_str().and_then(|oid| oid.parse().ok());
        commit.map(Some).ok_or_else(|| not_ready_error("the merge queue has no commit for it yet"))
    }

    async fn git_login(&self) -> ForgeResult<GitLogin> {
        self.api.git_login("x-access-token").await
    }
}
