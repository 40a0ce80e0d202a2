//! GitLab's webhooks.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::PROJECT;
use crate::fake::changes::{Change, Event};
use crate::fake::hooks::hmac;
use crate::fake::world::{Comment, Pull, REPOSITORY_ID, World};
use crate::site::Verdict;

pub(in crate::fake) fn announce(world: &mut World, event: &Event<'_>) {
    let (kind, title, mut body) = match event {
        &Event::Push { name, before, after } => {
            let is_tag = name.starts_with("refs/tags/");
            let (kind, title) = if is_tag { ("tag_push", "Tag Push") } else { ("push", "Push") };
            (kind, title, json!({ "ref": name, "before": before, "after": after }))
        }
        Event::Pull(number, change) => {
            ("merge_request", "Merge Request", changed(&world.pulls[number], change))
        }
        Event::Review(number, verdict) => {
            let action = if *verdict == Verdict::Approve { "approved" } else { "update" };
            let attributes = json!({ "iid": number, "action": action });
            ("merge_request", "Merge Request", json!({ "object_attributes": attributes }))
        }
        &Event::Comment { comment, is_edit } => ("note", "Note", noted(comment, is_edit)),
        &Event::Pipeline(id) => {
            let pipeline = &world.pipelines[id];
            let request = pipeline.merge_request.map(|iid| json!({ "iid": iid }));
            let body = json!({ "object_attributes": pipeline.json(id), "merge_request": request });
            ("pipeline", "Pipeline", body)
        }
        Event::MergeGroup { .. } => panic!("only GitHub has a merge queue"),
    };
    body["object_kind"] = kind.into();
    body["project"] = json!({ "id": REPOSITORY_ID, "path_with_namespace": PROJECT });
    let body = body.to_string();
    world.hooks.announce(&body, |secret, guid| {
        let now = Timestamp::now().as_second().to_string();
        // As if the secret had been given as both the secret token and the signing token.
        let key = secret.strip_prefix("whsec_").and_then(|key| STANDARD.decode(key).ok());
        let signature = key.map(|key| STANDARD.encode(hmac(&key, &format!("{guid}.{now}.{body}"))));
        let mut headers = vec![
            ("x-gitlab-event", format!("{title} Hook")),
            ("x-gitlab-token", secret.into()),
            ("idempotency-key", guid.into()),
            ("webhook-id", guid.into()),
            ("webhook-timestamp", now),
        ];
        headers.extend(signature.map(|signature| ("webhook-signature", format!("v1,{signature}"))));
        headers
    });
}

fn changed(pull: &Pull, change: &Change) -> Value {
    let (action, changes) = match change {
        Change::Opened => ("open", json!({})),
        Change::Reopened => ("reopen", json!({})),
        Change::Closed => ("close", json!({})),
        Change::Merged => ("merge", json!({})),
        Change::Head { .. } => ("update", json!({})),
        Change::Ready => ("update", json!({ "draft": { "previous": true, "current": false } })),
        Change::Base { from } => {
            ("update", json!({ "target_branch": { "previous": from, "current": pull.base } }))
        }
    };
    let mut attributes = json!({ "id": 7000 + pull.number, "iid": pull.number, "action": action });
    if let Change::Head { from } = change {
        attributes["oldrev"] = json!(from);
    }
    json!({ "object_attributes": attributes, "changes": changes })
}

fn noted(comment: &Comment, is_edit: bool) -> Value {
    json!({
        "user": super::user(comment.author),
        "merge_request": { "id": 7000 + comment.number, "iid": comment.number },
        "object_attributes": {
            "id": comment.id, "note": comment.body, "noteable_type": "MergeRequest",
            "author_id": comment.author.id(), "system": comment.is_system,
            "created_at": format!("{:.3}", comment.at),
            "action": if is_edit { "update" } else { "create" },
        },
    })
}
