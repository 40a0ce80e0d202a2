//! GitHub's JSON, in API responses and in webhooks.

use serde_json::{Value, json};

use crate::fake::changes::{Change, Event, NO_COMMIT};
use crate::fake::hooks::hmac;
use crate::fake::world::{Actor, Comment, Pull, REPOSITORY_ID, World};
use crate::{BOT, PROJECT};

pub(super) fn user(world: &World, actor: Actor) -> Value {
    if actor == Actor::Bot && world.app.is_some() {
        return json!({ "id": actor.id(), "login": format!("{BOT}[bot]"), "type": "Bot" });
    }
    json!({ "id": actor.id(), "login": actor.login(), "type": "User" })
}

pub(super) fn repository() -> Value {
    json!({ "id": REPOSITORY_ID, "full_name": PROJECT, "private": true, "default_branch": "main" })
}

pub(super) fn comment(world: &World, comment: &Comment) -> Value {
    json!({
        "id": comment.id, "user": user(world, comment.author), "body": comment.body,
        "created_at": format!("{:.0}", comment.at),
    })
}

pub(super) fn pull(world: &World, pull: &Pull) -> Value {
    let source = json!({ "id": pull.source_id(), "full_name": pull.source() });
    json!({
        "number": pull.number,
        "state": if pull.is_open { "open" } else { "closed" },
        "user": user(world, Actor::Person(pull.author)),
        "draft": pull.is_draft,
        "merged": pull.merged_at.is_some(),
        "merged_at": pull.merged_at.map(|at| format!("{at:.0}")),
        "head": { "ref": pull.branch, "sha": pull.latest().head, "repo": source },
        "base": { "ref": pull.base, "sha": pull.latest().base_tip, "repo": repository() },
        "mergeable": null,
        "mergeable_state": "unknown",
    })
}

/// An App receives an event only if it has permission to read the event's subject.
pub(super) fn events(world: &World) -> Vec<&'static str> {
    let all = [
        ("push", "contents"),
        ("pull_request", "pull_requests"),
        ("pull_request_review", "pull_requests"),
        ("issue_comment", "issues"),
        ("merge_group", "merge_queues"),
    ];
    all.into_iter().filter(|(_, needs)| !world.withheld.contains(*needs)).map(|it| it.0).collect()
}

pub(in crate::fake) fn announce(world: &mut World, event: &Event<'_>) {
    let (name, mut body) = match event {
        &Event::Push { name, before, after } => {
            let (created, deleted) = (before == NO_COMMIT, after == NO_COMMIT);
            let body = json!({
                "ref": name, "before": before, "after": after,
                "created": created, "deleted": deleted,
            });
            ("push", body)
        }
        Event::Pull(number, change) => {
            let mut body = action(change);
            body["number"] = json!(number);
            body["pull_request"] = pull(world, &world.pulls[number]);
            ("pull_request", body)
        }
        &Event::Comment { comment: written, is_edit } => {
            let body = json!({
                "action": if is_edit { "edited" } else { "created" },
                "issue": { "number": written.number, "pull_request": { "merged_at": null } },
                "comment": comment(world, written),
            });
            ("issue_comment", body)
        }
        &Event::MergeGroup { name, commit } => {
            let group = json!({ "head_ref": name, "head_sha": commit });
            ("merge_group", json!({ "action": "checks_requested", "merge_group": group }))
        }
        Event::Pipeline(_) => panic!("only GitLab has pipelines"),
        Event::Review(number, _) => {
            let reviewed = pull(world, &world.pulls[number]);
            ("pull_request_review", json!({ "action": "submitted", "pull_request": reviewed }))
        }
    };
    if world.app.is_some() && !events(world).contains(&name) {
        return;
    }
    body["repository"] = repository();
    let body = body.to_string();
    world.hooks.announce(&body, |secret, guid| {
        let signature = format!("sha256={}", hex::encode(hmac(secret.as_bytes(), &body)));
        vec![
            ("x-github-event", name.into()),
            ("x-github-delivery", guid.into()),
            ("x-hub-signature-256", signature),
        ]
    });
}

fn action(change: &Change) -> Value {
    match change {
        Change::Opened => json!({ "action": "opened" }),
        Change::Reopened => json!({ "action": "reopened" }),
        Change::Closed | Change::Merged => json!({ "action": "closed" }),
        Change::Ready => json!({ "action": "ready_for_review" }),
        Change::Head { from } => json!({ "action": "synchronize", "before": from }),
        Change::Base { from } => {
            json!({ "action": "edited", "changes": { "base": { "ref": { "from": from } } } })
        }
    }
}
