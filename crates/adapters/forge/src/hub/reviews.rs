//! What reviewers have said.

use std::collections::BTreeMap;

use serde::Deserialize;
use tfleet_ports::{Account, ForgeResult, Pull};
use tfleet_types::Timestamp;

use super::{Dialect, GitHubLike, User};

#[derive(Deserialize)]
pub(super) struct Review {
    id: u64,
    user: Option<User>,
    state: State,
    commit_id: Option<String>,
    submitted_at: Option<Timestamp>,
    // Only Gitea has these three.
    #[serde(default)]
    dismissed: bool,
    #[serde(default)]
    pub(super) official: bool,
    #[serde(default)]
    pub(super) stale: bool,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
enum State {
    Approved,
    #[serde(alias = "REQUEST_CHANGES")]
    ChangesRequested,
    Dismissed,
    #[serde(other)]
    NoVerdict,
}

impl Review {
    pub(super) fn approves(&self) -> bool {
        self.state == State::Approved && !self.dismissed
    }

    pub(super) fn requests_changes(&self) -> bool {
        self.state == State::ChangesRequested && !self.dismissed
    }

    pub(super) fn author(&self) -> Option<Account> {
        self.user.clone().filter(|user| user.id > 0).map(Into::into)
    }
}

impl GitHubLike {
    /// The last verdict of each reviewer.
    pub(super) async fn verdicts(&self, number: u64) -> ForgeResult<Vec<Review>> {
        let url = self.api.in_repository(&format!("/pulls/{number}/reviews"));
        let mut reviews: Vec<Review> = self.api.list(&url).await?;
        reviews.retain(|review| review.state != State::NoVerdict);
        // A review gets its id when it is begun, so ids are not in the order of submission.
        reviews.sort_by_key(|review| (review.submitted_at, review.id));
        let last: BTreeMap<_, _> =
            reviews.into_iter().filter_map(|review| Some((review.author()?.id, review))).collect();
        Ok(last.into_values().collect())
    }

    pub(super) async fn approvers_of_head(
        &self,
        pull: &Pull,
        since: Option<Timestamp>,
    ) -> ForgeResult<Vec<Account>> {
        let mut reviews = self.verdicts(pull.number).await?;
        reviews.retain(|review| {
            review.approves()
                && review.submitted_at >= since
                && review.commit_id.as_deref() == Some(pull.head.as_str())
        });
        // After a force push, GitHub may change an older approval's `commit_id` to the new head.
        if self.dialect == Dialect::GitHub && !reviews.is_empty() {
            let forced_at = self.last_force_push(pull.number).await?;
            reviews.retain(|review| review.submitted_at > forced_at);
        }
        Ok(reviews.iter().filter_map(Review::author).collect())
    }

    async fn last_force_push(&self, number: u64) -> ForgeResult<Option<Timestamp>> {
        #[derive(Deserialize)]
        struct Event {
            event: String,
            created_at: Timestamp,
        }
        let url = self.api.in_repository(&format!("/issues/{number}/events"));
        let events: Vec<Event> = self.api.list(&url).await?;
        let forced = events.iter().filter(|event| event.event == "head_ref_force_pushed");
        Ok(forced.map(|event| event.created_at).max())
    }
}
