//! A forge with one repository, behind the network that fails.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use tfleet_api_types::ForgeGap;
use tfleet_config::Permission;
use tfleet_ports::{
    Account, Delivery, Forge, ForgeError, ForgeResult, MissedDeliveries, Pull, PullStatus, Status,
    StatusState, StatusTarget, Unavailable, WebhookEvent,
};
use tfleet_types::{CommitHash, GitLogin, GitRef, Problem, Secret, Timestamp};

use crate::ports::Faulty;

#[derive(Default)]
pub(crate) struct Repository {
    pub(crate) pulls: BTreeMap<u64, Pull>,
    /// How many merges `main` has had.
    pub(crate) merges: u64,
    /// The pull request of each comment that tfleet wrote. A comment's id is its index.
    comments: Vec<u64>,
    statuses: BTreeMap<(CommitHash, String), StatusState>,
}

pub(crate) fn commit(number: u64) -> CommitHash {
    format!("{number:040x}").parse().unwrap()
}

impl Repository {
    pub(crate) fn is_open(&self, number: u64) -> bool {
        self.pulls[&number].state == PullStatus::Open
    }

    pub(crate) fn is_planned(&self, pull: &Pull) -> bool {
        let status = self.statuses.get(&(pull.head.clone(), "tfleet/plan".into()));
        status.is_some_and(|it| *it != StatusState::Pending)
    }

    /// An open pull request that lacks its one comment, or the verdict on its head's plans.
    pub(crate) fn unanswered(&self) -> Option<String> {
        self.pulls.values().filter(|pull| self.is_open(pull.number)).find_map(|pull| {
            let comments = self.comments.iter().filter(|on| **on == pull.number).count();
            let (number, is_planned) = (pull.number, self.is_planned(pull));
            (comments != 1 || !is_planned).then(|| {
                format!("pull request {number} had {comments} comments (planned: {is_planned})")
            })
        })
    }
}

impl Faulty {
    async fn on_forge<T>(&self, call: impl FnOnce(&mut Repository) -> T) -> ForgeResult<T> {
        let answer = self.write(async { Ok(call(&mut self.0.repository.lock())) }).await;
        answer.map_err(|Unavailable(cause)| ForgeError::Unavailable { cause, retry_after: None })
    }
}

#[async_trait]
impl Forge for Faulty {
    fn read(&self, _: &Delivery<'_>) -> Result<WebhookEvent, Problem> {
        unreachable!("events are delivered already parsed")
    }

    fn is_signed(&self, _: &Delivery<'_>, _: &Secret) -> bool {
        unreachable!("events are delivered already parsed")
    }

    async fn catch_up(&self, _: Timestamp) -> ForgeResult<MissedDeliveries> {
        Ok(MissedDeliveries::default())
    }

    async fn check_access(&self) -> ForgeResult<Vec<ForgeGap>> {
        Ok(Vec::new())
    }

    async fn pull(&self, number: u64) -> ForgeResult<Pull> {
        self.on_forge(|it| it.pulls[&number].clone()).await
    }

    async fn branch_head(&self, _: &GitRef) -> ForgeResult<Option<CommitHash>> {
        self.on_forge(|it| Some(commit(it.merges))).await
    }

    async fn permission(&self, _: &Account) -> ForgeResult<Permission> {
        self.on_forge(|_| Permission::Write).await
    }

    async fn approvers(&self, _: &Pull, _: Option<Timestamp>) -> ForgeResult<Vec<Account>> {
        self.on_forge(|_| vec![Account { id: 2, login: "reviewer".into() }]).await
    }

    async fn merge_obstacle(&self, _: &Pull) -> ForgeResult<Option<String>> {
        self.on_forge(|_| None).await
    }

    async fn merge(&self, _: &Pull) -> ForgeResult<()> {
        unreachable!("no simulated repository asks for automerge")
    }

    fn comment_limit(&self) -> usize {
        65_536
    }

    async fn find_comment(&self, number: u64, _: &str) -> ForgeResult<Option<u64>> {
        self.on_forge(|it| (0..).zip(&it.comments).find(|(_, on)| **on == number).map(|it| it.0))
            .await
    }

    async fn add_comment(&self, number: u64, _: &str) -> ForgeResult<u64> {
        self.on_forge(|it| {
            it.comments.push(number);
            it.comments.len() as u64 - 1
        })
        .await
    }

    async fn edit_comment(&self, number: u64, comment: u64, body: &str) -> ForgeResult<()> {
        if body.to_lowercase().contains("held by") {
            self.0.count("held by another pull request");
        }
        self.on_forge(|it| assert_eq!(it.comments[comment as usize], number)).await
    }

    async fn set_status(&self, target: &StatusTarget, status: &Status) -> ForgeResult<()> {
        let key = (target.commit.clone(), status.name.clone());
        self.on_forge(|it| {
            self.0.trace(|| format!("{} of {}: {}", key.1, key.0, status.description));
            it.statuses.insert(key, status.state);
        })
        .await
    }

    async fn cancel_statuses(&self, _: &CommitHash, _: Option<u64>) -> ForgeResult<()> {
        self.on_forge(|_| ()).await
    }

    fn write_delay(&self) -> Option<Duration> {
        None
    }

    async fn merge_queue_commit(&self, _: u64) -> ForgeResult<Option<CommitHash>> {
        self.on_forge(|_| None).await
    }

    async fn git_login(&self) -> ForgeResult<GitLogin> {
        self.on_forge(|_| GitLogin { user: "tfleet".into(), token: "token".into() }).await
    }
}
