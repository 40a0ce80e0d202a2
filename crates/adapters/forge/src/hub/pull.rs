//! Pull requests and refs.

use serde::Deserialize;
use tfleet_ports::{Account, ForgeResult, Pull, PullStatus};
use tfleet_types::{CommitHash, GitRef, Timestamp};

use super::{Dialect, GitHubLike, User};
use crate::api::{Identified, escape_parts, not_ready_error};
use crate::git_ref;

#[derive(Deserialize)]
pub(super) struct PullRequest {
    pub(super) state: String,
    user: Option<User>,
    pub(super) head: Side,
    pub(super) base: Side,
    #[serde(default)]
    pub(super) draft: bool,
    merged_at: Option<Timestamp>,
    pub(super) merge_commit_sha: Option<String>,
    pub(super) mergeable: Option<bool>,
    /// GitHub only.
    #[serde(default)]
    pub(super) mergeable_state: String,
    /// GitHub only.
    pub(super) requested_teams: Option<Vec<Identified>>,
    /// Gitea only.
    #[serde(default)]
    pub(super) merge_base: String,
}

#[derive(Deserialize)]
pub(super) struct Side {
    #[serde(rename = "ref")]
    pub(super) branch: String,
    /// Gitea leaves it empty once the branch is gone.
    pub(super) sha: String,
    repo: Option<Identified>,
}

#[derive(Deserialize)]
struct Reference {
    #[serde(rename = "ref")]
    name: String,
    object: Object,
}

#[derive(Deserialize)]
pub(super) struct Object {
    pub(super) sha: CommitHash,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum References {
    One(Reference),
    ByPrefix(Vec<Reference>),
}

impl GitHubLike {
    pub(super) async fn pull_request(&self, number: u64) -> ForgeResult<PullRequest> {
        self.api.get(&self.api.in_repository(&format!("/pulls/{number}"))).await
    }

    pub(super) async fn read_pull(&self, number: u64) -> ForgeResult<Pull> {
        let found = self.pull_request(number).await?;
        let head_ref = git_ref(format!("refs/pull/{number}/head"))?;
        let head = match self.dialect {
            Dialect::GitHub => found.head.sha.parse().ok(),
            // Gitea's `head.sha` follows the branch: it runs ahead of the ref, even after a merge.
            Dialect::Gitea => self.resolve(&head_ref).await?,
        };
        let unready = || not_ready_error("the forge has not yet found the pull request's commits");
        let head = head.ok_or_else(unready)?;
        let state = match found.merged_at {
            Some(at) => {
                let base_before = match self.dialect {
                    Dialect::GitHub => found.base.sha.parse().ok(),
                    Dialect::Gitea => self.gitea_base_before(&found, &head, at).await?,
                };
                PullStatus::Merged { at, base_before: base_before.ok_or_else(unready)? }
            }
            None if found.state == "open" => PullStatus::Open,
            None => PullStatus::Closed,
        };
        let repositories = found.head.repo.zip(found.base.repo);
        Ok(Pull {
            number,
            state,
            author: found.user.map_or_else(|| Account { id: 0, login: "ghost".into() }, Into::into),
            status_target: head.clone().into(),
            head,
            head_ref,
            base: git_ref(format!("refs/heads/{}", found.base.branch))?,
            is_draft: found.draft,
            is_fork: repositories.is_none_or(|(head, base)| head.id != base.id),
        })
    }

    pub(super) async fn resolve(&self, full: &GitRef) -> ForgeResult<Option<CommitHash>> {
        let name = escape_parts(full.as_str().strip_prefix("refs/").unwrap_or(full.as_str()));
        let path = match self.dialect {
            Dialect::GitHub => format!("/git/ref/{name}"),
            Dialect::Gitea => format!("/git/refs/{name}"),
        };
        let found = match self.api.find(&self.api.in_repository(&path)).await? {
            Some(References::One(one)) => vec![one],
            Some(References::ByPrefix(many)) => many,
            None => vec![],
        };
        Ok(found.into_iter().find(|one| one.name == full.as_str()).map(|one| one.object.sha))
    }
}
