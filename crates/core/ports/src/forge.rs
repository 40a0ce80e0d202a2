use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use tfleet_api_types::ForgeGap;
use tfleet_config::Permission;
use tfleet_types::{CommitHash, GitLogin, GitRef, Problem, Secret, Timestamp};

/// How the name of each status that tfleet sets begins.
pub const STATUS_PREFIX: &str = "tfleet/";

pub type ForgeResult<T> = Result<T, ForgeError>;

/// One repository on GitHub, GitLab or Gitea. No call is retried here.
#[async_trait]
pub trait Forge: Send + Sync {
    /// Reads a delivery from this kind of forge, for whichever project. It proves nothing.
    fn read(&self, delivery: &Delivery<'_>) -> Result<WebhookEvent, Problem>;

    fn is_signed(&self, delivery: &Delivery<'_>, secret: &Secret) -> bool;

    /// Makes up for the deliveries that may have been missed after `since`.
    async fn catch_up(&self, since: Timestamp) -> ForgeResult<Missed>;

    /// Tries the credential, and names what it or the webhook lacks. It changes nothing.
    async fn check_access(&self) -> ForgeResult<Vec<ForgeGap>>;

    async fn pull(&self, number: u64) -> ForgeResult<Pull>;

    /// `branch` is a full ref. None if there is no such branch.
    async fn branch_head(&self, branch: &GitRef) -> ForgeResult<Option<CommitHash>>;

    async fn permission(&self, account: &Account) -> ForgeResult<Permission>;

    /// Those whose last word is an approval of `pull.head` itself, whatever their permission.
    /// One from before `since` does not count.
    async fn approvers(&self, pull: &Pull, since: Option<Timestamp>) -> ForgeResult<Vec<Account>>;

    /// Why it cannot be merged now, in words that follow "it cannot be merged:". The statuses whose
    /// names start with [`STATUS_PREFIX`] count for nothing.
    async fn merge_obstacle(&self, pull: &Pull) -> ForgeResult<Option<String>>;

    /// The most bytes that a comment may have.
    fn comment_limit(&self) -> usize;

    /// The first comment that we ourselves wrote, and that starts with `marker`.
    async fn find_comment(&self, number: u64, marker: &str) -> ForgeResult<Option<u64>>;

    async fn add_comment(&self, number: u64, body: &str) -> ForgeResult<u64>;

    /// [`ForgeError::Gone`] if it was deleted.
    async fn edit_comment(&self, number: u64, comment: u64, body: &str) -> ForgeResult<()>;

    /// Setting the same again succeeds. Text that is too long is cut, and long names stay distinct.
    async fn set_status(&self, target: &StatusTarget, status: &Status) -> ForgeResult<()>;

    /// Cancels our pending statuses on `commit`, where they would keep a pipeline running.
    /// Those in the pipeline `except` stay.
    async fn cancel_statuses(&self, commit: &CommitHash, except: Option<u64>) -> ForgeResult<()>;

    /// How long a write that is not urgent should wait, to leave room under the forge's rate limit.
    fn write_delay(&self) -> Option<Duration>;

    /// The commit that a merge queue is testing for the pull request, if it is in one.
    async fn merge_queue_commit(&self, number: u64) -> ForgeResult<Option<CommitHash>>;

    /// For a job that starts now. It can do as little as the forge allows besides fetching.
    async fn git_login(&self) -> ForgeResult<GitLogin>;
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum ForgeError {
    /// The same call may succeed later. A write may have happened all the same.
    #[error("{cause}")]
    Unavailable { cause: String, retry_after: Option<Duration> },
    /// It is not there, or we may not see it.
    #[error("{0}")]
    Gone(String),
    /// It will fail again until someone mends a credential, a permission or the config.
    #[error("{0}")]
    Refused(String),
}

/// A webhook as it came.
pub struct Delivery<'a> {
    /// By their names in lower case.
    pub headers: BTreeMap<&'a str, &'a str>,
    pub body: &'a [u8],
}

#[derive(Debug, Clone, PartialEq)]
pub struct WebhookEvent {
    /// As in `ForgeAddress::project`, in any case. None for an event of a whole App or server.
    pub project: Option<String>,
    pub event: ForgeEvent,
}

/// Deliveries come late, twice and out of order, so they say where to look and not what is so.
#[derive(Debug, Clone, PartialEq)]
pub enum ForgeEvent {
    /// Its head, its base, or whether it is open or a draft may have changed.
    Pull { number: u64 },
    /// A new comment on a pull request.
    Comment { number: u64, comment: Comment },
    /// `branch` is a full ref, and `before` is none for a new one.
    Push { branch: GitRef, before: Option<CommitHash> },
    /// A pipeline of a branch may have begun, and so have replaced the one that has our statuses.
    Pipeline { commit: CommitHash },
    /// A pull request may have entered a merge queue.
    Queued { number: u64 },
    /// Why it is nothing to us.
    Ignored(String),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Missed {
    /// How many deliveries the forge was asked to send again.
    pub redelivered: usize,
    /// What the forge's API shows to have happened, oldest first. Most of it was delivered too.
    pub event: Vec<ForgeEvent>,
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
    /// Once it is closed, the last commit that it had then.
    pub head: CommitHash,
    /// Where the base repository keeps `head`, such as `refs/pull/1/head`.
    pub head_ref: GitRef,
    /// The full ref of the branch that it is to be merged into.
    pub base: GitRef,
    pub is_draft: bool,
    /// Also when the repository that it came from is gone.
    pub is_fork: bool,
    /// Where a status must be set to count for the merge.
    pub status_target: StatusTarget,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StatusTarget {
    /// The head, or the merge commit that a GitLab pipeline tests.
    pub commit: CommitHash,
    /// On GitLab a status belongs to a pipeline. Without one, it goes to the commit's newest.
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
        /// A commit that the base branch had before the merge, and after `head` last took it in.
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
