//! The port for forges: GitHub, GitLab and Gitea.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tfleet_api_types::ForgeGap;
use tfleet_config::Permission;
use tfleet_types::{CommitHash, GitLogin, GitRef, Problem, Secret, Timestamp};

/// The prefix of the name of every commit status that tfleet sets.
pub const STATUS_PREFIX: &str = "tfleet/";

pub type ForgeResult<T> = Result<T, ForgeError>;

/// One repository on GitHub, GitLab or Gitea. No call is retried here.
#[async_trait]
pub trait Forge: Send + Sync {
    /// Parses a webhook delivery for any project on this kind of forge. Does not check the
    /// signature.
    fn read(&self, delivery: &Delivery<'_>) -> Result<WebhookEvent, Problem>;

    fn is_signed(&self, delivery: &Delivery<'_>, secret: &Secret) -> bool;

    /// Recovers the webhook deliveries that may have been missed after `since`.
    async fn catch_up(&self, since: Timestamp) -> ForgeResult<MissedDeliveries>;

    /// Tests the credential, and lists what it or the webhook lacks. Changes nothing.
    async fn check_access(&self) -> ForgeResult<Vec<ForgeGap>>;

    async fn pull(&self, number: u64) -> ForgeResult<Pull>;

    /// `branch` is a full ref. Returns `None` if there is no such branch.
    async fn branch_head(&self, branch: &GitRef) -> ForgeResult<Option<CommitHash>>;

    async fn permission(&self, account: &Account) -> ForgeResult<Permission>;

    /// The accounts whose latest review approves exactly `pull.head`, whatever their permission.
    /// Approvals from before `since` do not count.
    async fn approvers(&self, pull: &Pull, since: Option<Timestamp>) -> ForgeResult<Vec<Account>>;

    /// Why the pull request cannot be merged now, in words that follow "it cannot be merged:".
    /// Statuses whose names start with [`STATUS_PREFIX`] are ignored.
    async fn merge_obstacle(&self, pull: &Pull) -> ForgeResult<Option<String>>;

    /// Merges the pull request in the repository's usual way, unless its head has moved on.
    async fn merge(&self, pull: &Pull) -> ForgeResult<()>;

    /// The most bytes that a comment may have.
    fn comment_limit(&self) -> usize;

    /// The id of tfleet's own first comment that starts with `marker`.
    async fn find_comment(&self, number: u64, marker: &str) -> ForgeResult<Option<u64>>;

    async fn add_comment(&self, number: u64, body: &str) -> ForgeResult<u64>;

    /// Returns [`ForgeError::Gone`] if the comment was deleted.
    async fn edit_comment(&self, number: u64, comment: u64, body: &str) -> ForgeResult<()>;

    /// Setting the same status again succeeds. Long text is truncated, and long names stay
    /// distinct.
    async fn set_status(&self, target: &StatusTarget, status: &Status) -> ForgeResult<()>;

    /// Cancels tfleet's pending statuses on `commit`, on forges where they keep a pipeline running.
    /// Statuses in the pipeline `except` stay.
    async fn cancel_statuses(&self, commit: &CommitHash, except: Option<u64>) -> ForgeResult<()>;

    /// How long a write that is not urgent should wait, to leave room under the forge's rate limit.
    fn write_delay(&self) -> Option<Duration>;

    /// The commit that a merge queue is testing for the pull request, if it is in one.
    async fn merge_queue_commit(&self, number: u64) -> ForgeResult<Option<CommitHash>>;

    /// Git credentials for a job that starts now, as close to fetch-only as the forge allows.
    async fn git_login(&self) -> ForgeResult<GitLogin>;
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum ForgeError {
    /// The same call may succeed later. A write may have taken effect despite the error.
    #[error("{cause}")]
    Unavailable { cause: String, retry_after: Option<Duration> },
    /// The resource does not exist, or the credential may not see it.
    #[error("{0}")]
    Gone(String),
    /// The call will keep failing until someone fixes a credential, a permission or the config.
    #[error("{0}")]
    Refused(String),
}

/// A webhook request, unparsed.
pub struct Delivery<'a> {
    /// Keyed by lower-case name.
    pub headers: BTreeMap<&'a str, &'a str>,
    pub body: &'a [u8],
}

#[derive(Debug, Clone, PartialEq)]
pub struct WebhookEvent {
    /// As in `ForgeAddress::project`, but in any letter case. `None` for an App-wide or server-wide
    /// event.
    pub project: Option<String>,
    pub event: ForgeEvent,
}

/// Deliveries arrive late, twice and out of order, so an event says only what to fetch again.
#[derive(Debug, Clone, PartialEq)]
pub enum ForgeEvent {
    /// A pull request's head, base, open state or draft state may have changed.
    Pull { number: u64 },
    /// A new comment on a pull request.
    Comment { number: u64, comment: Comment },
    /// `branch` is a full ref. `before` is `None` for a new branch.
    Push { branch: GitRef, before: Option<CommitHash> },
    /// A branch's pipeline may have started, replacing the pipeline that has tfleet's statuses.
    Pipeline { commit: CommitHash },
    /// A pull request may have entered a merge queue.
    Queued { number: u64 },
    /// The delivery is irrelevant to tfleet, for this reason.
    Ignored(String),
}

/// The result of [`Forge::catch_up`].
#[derive(Debug, Clone, Default, PartialEq)]
pub struct MissedDeliveries {
    /// How many deliveries the forge was asked to send again.
    pub redelivered: usize,
    /// The events that the forge's API shows, oldest first. Most were also delivered as webhooks.
    pub events: Vec<ForgeEvent>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Comment {
    pub id: u64,
    pub author: Account,
    pub body: String,
    /// By the forge's clock.
    pub written_at: Timestamp,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Account {
    pub id: u64,
    pub login: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Pull {
    pub number: u64,
    pub state: PullStatus,
    pub author: Account,
    /// For a closed pull request, its last commit at the time of closing.
    pub head: CommitHash,
    /// Where the base repository keeps `head`, such as `refs/pull/1/head`.
    pub head_ref: GitRef,
    /// The full ref of the target branch.
    pub base: GitRef,
    pub is_draft: bool,
    /// Also true if the source repository was deleted.
    pub is_fork: bool,
    /// Where a status must be set to count for the merge.
    pub status_target: StatusTarget,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StatusTarget {
    /// The head, or the merge commit that a GitLab pipeline tests.
    pub commit: CommitHash,
    /// On GitLab a status belongs to a pipeline. If `None`, the commit's newest pipeline gets it.
    pub pipeline: Option<u64>,
}

impl From<CommitHash> for StatusTarget {
    fn from(commit: CommitHash) -> Self {
        Self { commit, pipeline: None }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum PullStatus {
    Open,
    Closed,
    Merged {
        at: Timestamp,
        /// A base branch commit from before the merge, and no older than the last that `head`
        /// includes.
        base_before: CommitHash,
    },
}

#[derive(Debug, Clone, PartialEq)]
pub struct Status {
    pub name: String,
    pub state: StatusState,
    pub description: String,
    pub url: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StatusState {
    Pending,
    Success,
    Failure,
}
