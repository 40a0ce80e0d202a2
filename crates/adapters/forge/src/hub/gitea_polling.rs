//! Polls Gitea for recent events, since its API cannot resend a webhook delivery.

use serde::Deserialize;
use tfleet_ports::{Comment, ForgeEvent, ForgeResult};
use tfleet_types::Timestamp;

use super::{GitHubLike, IssueComment};
use crate::api::escape;
use crate::webhook::Push;

#[derive(Deserialize)]
struct Updated {
    number: u64,
    updated_at: Timestamp,
}

#[derive(Deserialize)]
struct RepositoryComment {
    #[serde(flatten)]
    comment: IssueComment,
    updated_at: Timestamp,
    /// Empty on an issue.
    pull_request_url: String,
}

#[derive(Deserialize)]
struct Activity {
    op_type: String,
    ref_name: String,
    /// JSON, for a push.
    content: String,
    created: Timestamp,
}

impl GitHubLike {
    pub(super) async fn events_since(&self, since: Timestamp) -> ForgeResult<Vec<ForgeEvent>> {
        let mut event: Vec<_> =
            self.pushes_since(since).await?.into_iter().map(ForgeEvent::from).collect();
        let url = self.api.in_repository("/pulls?state=all&sort=recentupdate");
        let pulls = self.api.list_since(&url, since, |it: &Updated| it.updated_at).await?;
        event.extend(pulls.into_iter().map(|it| ForgeEvent::Pull { number: it.number }));

        let after = escape(&since.to_string());
        let url = self.api.in_repository(&format!("/issues/comments?since={after}"));
        event.extend(self.api.list(&url).await?.into_iter().filter_map(comment_event));
        Ok(event)
    }

    /// Oldest first. Gitea lists a push a moment after it happened.
    pub(super) async fn pushes_since(&self, since: Timestamp) -> ForgeResult<Vec<Push>> {
        let url = self.api.in_repository("/activities/feeds");
        let feed = self.api.list_since(&url, since, |it: &Activity| it.created).await?;
        Ok(feed.into_iter().filter_map(push_of).collect())
    }
}

fn push_of(activity: Activity) -> Option<Push> {
    let content = Some(&activity.content).filter(|_| activity.op_type == "commit_repo")?;
    let content: serde_json::Value = serde_json::from_str(content).ok()?;
    let (before, after) = content["CompareURL"].as_str()?.rsplit('/').next()?.split_once("...")?;
    Some(Push {
        reference: activity.ref_name,
        before: before.parse().ok()?,
        after: after.parse().ok()?,
    })
}

/// An edited comment is left out: an administrator may have changed its author's words.
fn comment_event(found: RepositoryComment) -> Option<ForgeEvent> {
    let IssueComment { id, user, body, created_at: written_at } = found.comment;
    let number = found.pull_request_url.rsplit('/').next()?.parse().ok()?;
    let comment = Comment { id, author: user?.into(), body, written_at };
    (found.updated_at == written_at).then_some(ForgeEvent::Comment { number, comment })
}
