//! GitLab's webhooks.

use std::collections::BTreeMap;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tfleet_ports::{Account, Comment, Delivery, ForgeEvent, WebhookEvent};
use tfleet_types::{CommitHash, Problem, Secret, Timestamp};

use super::EXTERNAL;
use crate::webhook::{Push, ignored, is_hmac, malformed, parse};

/// Older versions show a change of draft only in the title.
const WATCHED_FIELDS: [&str; 4] = ["target_branch", "draft", "work_in_progress", "title"];

#[derive(Deserialize)]
struct Envelope {
    object_kind: Option<String>,
    /// A system hook may send only this field.
    event_name: Option<String>,
    project: Option<Project>,
}

#[derive(Deserialize)]
struct Project {
    path_with_namespace: String,
}

#[derive(Deserialize)]
struct MergeRequestEvent {
    object_attributes: MergeRequest,
    changes: Option<BTreeMap<String, IgnoredAny>>,
}

#[derive(Deserialize)]
struct MergeRequest {
    iid: u64,
    action: Option<String>,
    oldrev: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct PipelineEvent {
    object_attributes: Pipeline,
    /// None for a branch's pipeline, even if a merge request is open from that branch.
    merge_request: Option<MergeRequest>,
}

#[derive(Deserialize)]
struct Pipeline {
    sha: CommitHash,
    #[serde(default)]
    source: String,
}

#[derive(Deserialize)]
struct NoteEvent {
    user: Sender,
    object_attributes: Note,
    merge_request: Option<MergeRequest>,
}

#[derive(Deserialize)]
struct Sender {
    username: String,
}

#[derive(Deserialize)]
struct Note {
    id: u64,
    note: String,
    author_id: u64,
    created_at: String,
    #[serde(default)]
    system: bool,
    /// GitLab versions that omit this field send no events for edits.
    action: Option<String>,
}

pub(super) fn read(delivery: &Delivery<'_>) -> Result<WebhookEvent, Problem> {
    let Envelope { object_kind, event_name, project } = parse(delivery.body)?;
    let event = object_kind.or(event_name).ok_or_else(|| malformed("it names no event"))?;
    let event = match event.as_str() {
        "push" => parse::<Push>(delivery.body)?.into(),
        "merge_request" => merge_request_event(parse(delivery.body)?),
        "pipeline" => pipeline_event(parse(delivery.body)?),
        "note" => note_event(parse(delivery.body)?)?,
        other => ignored("the event", other),
    };
    Ok(WebhookEvent { project: project.map(|project| project.path_with_namespace), event })
}

fn merge_request_event(event: MergeRequestEvent) -> ForgeEvent {
    let MergeRequest { iid, action, oldrev } = event.object_attributes;
    let changes = event.changes.unwrap_or_default();
    let moved = oldrev.is_some() || WATCHED_FIELDS.iter().any(|&field| changes.contains_key(field));
    match action.as_deref() {
        None | Some("open" | "reopen" | "close" | "merge") => ForgeEvent::Pull { number: iid },
        Some("update") if moved => ForgeEvent::Pull { number: iid },
        Some(other) => ignored("the merge request action", other),
    }
}

fn pipeline_event(event: PipelineEvent) -> ForgeEvent {
    let Pipeline { sha, source } = event.object_attributes;
    match event.merge_request {
        _ if source == EXTERNAL => {
            ForgeEvent::Ignored("a pipeline that only holds statuses".into())
        }
        Some(MergeRequest { iid, .. }) => ForgeEvent::Pull { number: iid },
        None => ForgeEvent::Pipeline { commit: sha },
    }
}

fn note_event(event: NoteEvent) -> Result<ForgeEvent, Problem> {
    let note = event.object_attributes;
    Ok(match (event.merge_request, note.action.as_deref()) {
        _ if note.system => ForgeEvent::Ignored("a note by GitLab itself".into()),
        (None, _) => ForgeEvent::Ignored("a comment on no merge request".into()),
        (_, Some(action)) if action != "create" => ignored("the comment action", action),
        (Some(MergeRequest { iid, .. }), _) => ForgeEvent::Comment {
            number: iid,
            comment: Comment {
                id: note.id,
                author: Account { id: note.author_id, login: event.user.username },
                body: note.note,
                written_at: time(&note.created_at)?,
            },
        },
    })
}

/// RFC 3339, or from older versions `2015-05-17 18:21:36 UTC` or `2015-05-17 20:21:36 +0200`.
fn time(text: &str) -> Result<Timestamp, Problem> {
    let text = text.replace(" UTC", "Z").replace(" +", "+").replace(" -", "-");
    serde_json::from_value(text.into()).map_err(|error| malformed(&error.to_string()))
}

/// Our secret may have been pasted as the hook's secret token, or as its signing token.
pub(super) fn is_signed(delivery: &Delivery<'_>, secret: &Secret) -> bool {
    let secret = crate::trimmed(secret);
    let is_it = |&token: &&str| !token.is_empty() && Secret::from(token) == Secret::from(secret);
    delivery.headers.get("x-gitlab-token").is_some_and(is_it)
        || has_signature(delivery, secret).unwrap_or(false)
}

/// The timestamp's age is not checked: the `Forge` port allows late and duplicate deliveries.
fn has_signature(delivery: &Delivery<'_>, secret: &str) -> Option<bool> {
    let key = STANDARD.decode(secret.strip_prefix("whsec_")?).ok()?;
    let header = |name| delivery.headers.get(name);
    let start = format!("{}.{}.", header("webhook-id")?, header("webhook-timestamp")?);
    // Checking a signature hashes the whole body, and a sender has at most an old and a new key.
    let offered = header("webhook-signature")?.split(' ').take(4);
    let mut signatures = offered.filter_map(|one| STANDARD.decode(one.strip_prefix("v1,")?).ok());
    Some(signatures.any(|one| is_hmac(&one, &key, &[start.as_bytes(), delivery.body])))
}
