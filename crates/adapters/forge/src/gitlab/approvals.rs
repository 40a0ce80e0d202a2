//! GitLab does not tie an approval to a commit, and may keep it through a push. So an approval
//! counts here only if it was given after the head was pushed, by GitLab's own clock.

use std::cmp::Reverse;

use serde::Deserialize;
use tfleet_ports::{Account, ForgeResult, Pull};
use tfleet_types::Timestamp;

use super::{GitLab, Note, User};

#[derive(Deserialize)]
struct Approvals {
    approved_by: Vec<Approval>,
}

#[derive(Deserialize)]
struct Approval {
    user: User,
    /// Older GitLab versions record the time only in a system note.
    approved_at: Option<Timestamp>,
}

#[derive(Deserialize)]
struct Version {
    id: u64,
    head_commit_sha: Option<String>,
    created_at: Timestamp,
}

impl GitLab {
    pub(super) async fn approvers_of_head(
        &self,
        pull: &Pull,
        since: Option<Timestamp>,
    ) -> ForgeResult<Vec<Account>> {
        let Approvals { approved_by } =
            self.api.get(&self.in_request(pull.number, "/approvals")).await?;
        let notes: Vec<Note> = if approved_by.iter().any(|one| one.approved_at.is_none()) {
            self.api.list(&self.notes_url(pull.number)).await?
        } else {
            Vec::new()
        };
        // Read last, so that an approval of a commit pushed meanwhile is not counted for
        // `pull.head`.
        let Some(pushed) = self.head_since(pull).await? else { return Ok(Vec::new()) };
        let is_later = |approval: &Approval| {
            approval.approved_at.or_else(|| noted_at(&approval.user, &notes))
                > since.max(Some(pushed))
        };
        Ok(approved_by.into_iter().filter(is_later).map(|approval| approval.user.into()).collect())
    }

    /// When `pull.head` was pushed. Returns `None` if it is no longer the head.
    async fn head_since(&self, pull: &Pull) -> ForgeResult<Option<Timestamp>> {
        let mut versions: Vec<Version> =
            self.api.list(&self.in_request(pull.number, "/versions")).await?;
        versions.sort_by_key(|version| Reverse(version.id));
        let is_head = |one: &&Version| one.head_commit_sha.as_deref() == Some(pull.head.as_str());
        Ok(versions.iter().take_while(is_head).last().map(|version| version.created_at))
    }
}

fn noted_at(user: &User, notes: &[Note]) -> Option<Timestamp> {
    let theirs = notes.iter().filter(|note| note.system && note.author.id == user.id);
    theirs.filter(|note| note.body == "approved this merge request").map(|n| n.created_at).max()
}
