//! The webhooks of GitHub and Gitea.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use tfleet_ports::{Comment, Delivery, ForgeEvent, WebhookEvent};
use tfleet_types::{Problem, Secret};

use super::{Dialect, IssueComment};
use crate::webhook::{Push, ignored, is_hmac, malformed, parse};

#[derive(Deserialize)]
struct Envelope {
    repository: Option<Repository>,
}

#[derive(Deserialize)]
struct Repository {
    full_name: String,
}

#[derive(Deserialize)]
struct PullEvent {
    action: String,
    number: u64,
    changes: Option<BTreeMap<String, IgnoredAny>>,
}

#[derive(Deserialize)]
struct MergeGroupEvent {
    merge_group: MergeGroup,
}

#[derive(Deserialize)]
struct MergeGroup {
    head_ref: String,
}

#[derive(Deserialize)]
struct CommentEvent {
    action: String,
    issue: Issue,
    comment: IssueComment,
}

#[derive(Deserialize)]
struct Issue {
    number: u64,
    pull_request: Option<IgnoredAny>,
}

impl Dialect {
    pub(super) fn read(self, delivery: &Delivery<'_>) -> Result<WebhookEvent, Problem> {
        let names: &[&str] = match self {
            Self::GitHub => &["x-github-event"],
            Self::Gitea => &["x-gitea-event", "x-forgejo-event"],
        };
        let event = header(delivery, names).ok_or_else(|| malformed("it names no event"))?;
        let payload = payload(delivery);
        let Envelope { repository } = parse(&payload)?;
        let event = self.event(event, &payload)?;
        Ok(WebhookEvent { project: repository.map(|repository| repository.full_name), event })
    }

    pub(super) fn event(self, event: &str, payload: &[u8]) -> Result<ForgeEvent, Problem> {
        Ok(match event {
            // Only an App gets `merge_group`, but every hook gets pushes to the queue's branch.
            "push" => {
                let push: Push = parse(payload)?;
                queue_event(&push.reference).unwrap_or_else(|| push.into())
            }
            "merge_group" => {
                let MergeGroupEvent { merge_group: MergeGroup { head_ref } } = parse(payload)?;
                queue_event(&head_ref).unwrap_or_else(|| ignored("the merge group", &head_ref))
            }
            "pull_request" => self.pull_event(&parse(payload)?),
            "issue_comment" => comment_event(parse(payload)?),
            other => ignored("the event", other),
        })
    }

    pub(super) fn is_signed(self, delivery: &Delivery<'_>, secret: &Secret) -> bool {
        let (signature, signed) = match self {
            Self::GitHub => (
                header(delivery, &["x-hub-signature-256"]).and_then(|h| h.strip_prefix("sha256=")),
                delivery.body.into(),
            ),
            Self::Gitea => {
                (header(delivery, &["x-gitea-signature", "x-forgejo-signature"]), payload(delivery))
            }
        };
        let key = crate::trimmed(secret).as_bytes();
        let signature = signature.and_then(|signature| hex::decode(signature).ok());
        signature.is_some_and(|signature| is_hmac(&signature, key, &[&signed]))
    }

    fn pull_event(self, event: &PullEvent) -> ForgeEvent {
        let changed =
            |field: &str| event.changes.as_ref().is_some_and(|all| all.contains_key(field));
        let matters = match (event.action.as_str(), self) {
            ("edited", Self::GitHub) => changed("base"),
            // Gitea marks a draft by a title prefix that the server's owner configures.
            ("edited", Self::Gitea) => changed("ref") || changed("title"),
            ("opened" | "reopened" | "closed" | "synchronize" | "synchronized", _) => true,
            (action, _) => matches!(action, "converted_to_draft" | "ready_for_review"),
        };
        if matters {
            ForgeEvent::Pull { number: event.number }
        } else {
            ignored("the pull request action", &event.action)
        }
    }
}

/// A merge queue tests a pull request on the branch `gh-readonly-queue/BASE/pr-NUMBER-COMMIT`.
fn queue_event(branch: &str) -> Option<ForgeEvent> {
    let (_, rest) = branch.strip_prefix("refs/heads/gh-readonly-queue/")?.rsplit_once("/pr-")?;
    Some(ForgeEvent::Queued { number: rest.split_once('-')?.0.parse().ok()? })
}

fn comment_event(CommentEvent { action, issue, comment }: CommentEvent) -> ForgeEvent {
    let IssueComment { id, user, body, created_at } = comment;
    match user {
        _ if action != "created" => ignored("the comment action", &action),
        _ if issue.pull_request.is_none() => ForgeEvent::Ignored("a comment on an issue".into()),
        None => ForgeEvent::Ignored("a comment by a deleted account".into()),
        Some(user) => ForgeEvent::Comment {
            number: issue.number,
            comment: Comment { id, author: user.into(), body, written_at: created_at },
        },
    }
}

fn header<'a>(delivery: &Delivery<'a>, names: &[&str]) -> Option<&'a str> {
    names.iter().find_map(|name| delivery.headers.get(name).copied())
}

/// The JSON payload. A webhook can be configured to send it as a form field.
fn payload<'a>(delivery: &Delivery<'a>) -> Cow<'a, [u8]> {
    if !delivery.body.starts_with(b"payload=") {
        return delivery.body.into();
    }
    let field = url::form_urlencoded::parse(delivery.body).next();
    field.map(|(_, json)| json.into_owned().into_bytes()).unwrap_or_default().into()
}
