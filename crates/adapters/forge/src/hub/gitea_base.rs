//! Finds the commit that the base branch was at before Gitea merged a pull request into it.
//!
//! Gitea updates a pull request's `merge_base` in the background, and never after the merge. If the
//! merge comes right after a push, `merge_base` stays stale, and the base's newer commits would
//! look like part of the pull request.

use std::time::Duration;

use serde::Deserialize;
use tfleet_ports::ForgeResult;
use tfleet_types::{CommitHash, Timestamp};

use super::GitHubLike;
use super::pull::{Object, PullRequest};
use crate::api::not_ready_error;

/// How long a merge's push may take to appear in the activity feed.
const FEED_LAG: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
struct Commit {
    parents: Vec<Object>,
    #[serde(rename = "commit")]
    people: People,
}

#[derive(Deserialize)]
struct People {
    author: Signature,
    committer: Signature,
}

#[derive(Deserialize)]
struct Signature {
    date: String,
}

impl GitHubLike {
    pub(super) async fn gitea_base_before(
        &self,
        merged: &PullRequest,
        head: &CommitHash,
        at: Timestamp,
    ) -> ForgeResult<Option<CommitHash>> {
        if let Some(Ok(merge)) = merged.merge_commit_sha.as_deref().map(str::parse) {
            if let Some(base) = self.base_under(&merge, head).await? {
                return Ok(Some(base));
            }
            let branch = format!("refs/heads/{}", merged.base.branch);
            let mut pushes = self.pushes_since(at - FEED_LAG).await?.into_iter();
            if let Some(push) = pushes.find(|it| it.reference == branch && it.after == merge) {
                return Ok(Some(push.before));
            }
            if self.api.clock.now() < at + FEED_LAG {
                return Err(not_ready_error("Gitea has not yet listed the merge's push"));
            }
        }
        Ok(merged.merge_base.parse().ok())
    }

    /// The first parent of a merge or squash commit. Returns `None` after a rebase or a
    /// fast-forward, where the parent may be a commit of the pull request.
    async fn base_under(
        &self,
        merge: &CommitHash,
        head: &CommitHash,
    ) -> ForgeResult<Option<CommitHash>> {
        if merge == head {
            return Ok(None);
        }
        let path = format!("/git/commits/{merge}?stat=false&files=false&verification=false");
        let found: Option<Commit> = self.api.find(&self.api.in_repository(&path)).await?;
        // A rebased commit keeps its author date, which then differs from its commit date.
        let made_by_merging = found.filter(|it| it.people.author.date == it.people.committer.date);
        let parent = made_by_merging.and_then(|it| it.parents.into_iter().next());
        Ok(parent.map(|it| it.sha).filter(|parent| parent != head))
    }
}
