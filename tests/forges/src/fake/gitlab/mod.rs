//! The part of GitLab's API that tfleet uses, as the free tier has it.

mod pipelines;
mod webhooks;

pub(super) use pipelines::Pipeline;
use pipelines::{is_unfinished, list_statuses, set_status};
use serde_json::{Value, json};
pub(super) use webhooks::announce;

use super::changes::NO_COMMIT;
use super::server::{Call, Handled, Reply, require};
use super::world::{Actor, Comment, Mergeability, Pull, REPOSITORY_ID, World};
use crate::site::Verdict;
use crate::{PROJECT, User};

pub(super) fn answer(world: &mut World, call: &Call) -> Handled {
    let bearer = call.header("authorization").strip_prefix("Bearer ");
    let token = bearer.unwrap_or_else(|| call.header("private-token"));
    require(token == Actor::Bot.token(), 401, "401 Unauthorized")?;
    let (parts, id) = (call.parts(), REPOSITORY_ID.to_string());
    match parts.iter().map(String::as_str).collect::<Vec<_>>().as_slice() {
        ["api", "v4", "user"] => Ok(Reply::ok(&user(Actor::Bot))),
        ["api", "v4", "personal_access_tokens", "self"] => {
            let scope = if world.withheld.contains("api") { "read_api" } else { "api" };
            Ok(Reply::ok(&json!({ "scopes": [scope], "active": true })))
        }
        ["api", "v4", "projects", project, path @ ..] if [PROJECT, &id].contains(project) => {
            in_project(world, call, path)
        }
        _ => Err(Reply::error(404, "404 Project Not Found")),
    }
}

fn in_project(world: &mut World, call: &Call, path: &[&str]) -> Handled {
    Ok(match (call.method.as_str(), path) {
        ("GET", []) => Reply::ok(&json!({ "id": REPOSITORY_ID, "path_with_namespace": PROJECT })),
        (_, ["merge_requests", number, path @ ..]) => {
            in_merge_request(world, call, world.pull(number)?.number, path)?
        }
        ("GET", ["repository", "branches", name]) => {
            let tip = world.repositories.tip(name).ok_or_else(Reply::not_found)?;
            Reply::ok(&json!({ "name": name, "commit": { "id": tip } }))
        }
        ("GET", ["members", "all", id]) => {
            let level = match Actor::all().find(|actor| actor.id().to_string() == *id) {
                Some(Actor::Person(User::Admin) | Actor::Bot) => 40,
                Some(Actor::Person(User::Stranger)) => 20,
                Some(_) => 30,
                None => return Err(Reply::not_found()),
            };
            Reply::ok(&json!({ "access_level": level, "state": "active" }))
        }
        ("POST", ["statuses", commit]) => set_status(world, call, commit)?,
        ("GET", ["repository", "commits", commit, "statuses"]) => {
            list_statuses(world, call, commit)
        }
        ("GET", ["merge_requests"]) => {
            let mut all: Vec<_> = world.pulls.values().collect();
            all.sort_by_key(|pull| pull.updated_at);
            let shape = |pull: &Pull| json!({ "iid": pull.number, "updated_at": pull.updated_at });
            call.page("page", all.into_iter().rev().map(shape))
        }
        ("GET", ["events"]) => {
            let real = |commit: &str| (commit != NO_COMMIT).then(|| json!(commit));
            let all = world.pushes.iter().rev().filter_map(|push| {
                let data = json!({
                    "ref_type": "branch", "ref": push.name.strip_prefix("refs/heads/")?,
                    "commit_from": real(&push.before), "commit_to": real(&push.after),
                });
                Some(json!({ "created_at": push.at, "push_data": data }))
            });
            call.page("page", all)
        }
        ("GET", ["pipelines"]) => {
            let after = call.parameters()["updated_after"].parse().unwrap();
            let all = world.pipelines.iter().enumerate().rev().filter(|(_, it)| it.at >= after);
            call.page("page", all.map(|(id, pipeline)| pipeline.json(id)))
        }
        ("GET", ["hooks"]) => {
            let all = world.hooks.all.iter().map(|hook| {
                let mut shape = json!({ "url": hook.url, "alert_status": "executable" });
                for name in
                    ["push_events", "merge_requests_events", "note_events", "pipeline_events"]
                {
                    shape[name] = (!world.withheld.contains(name)).into();
                }
                shape
            });
            call.page("page", all)
        }
        _ => Reply::not_found(),
    })
}

fn in_merge_request(world: &mut World, call: &Call, number: u64, path: &[&str]) -> Handled {
    let pull = &world.pulls[&number];
    Ok(match (call.method.as_str(), path) {
        ("GET", []) => {
            let tested = world.test_merge(number);
            Reply::ok(&merge_request(world, &world.pulls[&number], &tested))
        }
        ("PUT", ["merge"]) => world.merge_by_api(number, call)?,
        ("GET", ["approvals"]) => {
            let approving = pull.verdicts().into_iter().filter(|(_, v)| *v == Verdict::Approve);
            let by = approving.map(|(who, _)| json!({ "user": user(Actor::Person(who)) }));
            Reply::ok(&json!({ "approved_by": by.collect::<Value>() }))
        }
        ("GET", ["reviewers"]) => {
            let all = pull.verdicts().into_iter().map(|(who, verdict)| {
                let state =
                    if verdict == Verdict::Approve { "approved" } else { "requested_changes" };
                json!({ "user": user(Actor::Person(who)), "state": state })
            });
            call.page("page", all)
        }
        ("GET", ["versions"]) => {
            let all = pull.versions.iter().enumerate().rev().map(|(id, version)| {
                json!({ "id": id, "head_commit_sha": version.head, "created_at": version.at })
            });
            call.page("page", all)
        }
        ("GET", ["notes"]) if call.parameters().get("sort").is_some_and(|sort| sort == "asc") => {
            call.page("page", world.comments_on(number).map(note))
        }
        ("GET", ["notes"]) => call.page("page", world.comments_on(number).rev().map(note)),
        ("POST", ["notes"]) => {
            Reply::json(201, &note(&world.add_comment(Actor::Bot, number, &body(call)?)))
        }
        ("PUT", ["notes", id]) => {
            let found = world.comments_on(number).find(|comment| comment.id.to_string() == *id);
            require(
                found.ok_or_else(Reply::not_found)?.author == Actor::Bot,
                403,
                "403 Forbidden",
            )?;
            Reply::ok(&note(&world.edit_comment(id, &body(call)?).unwrap()))
        }
        _ => Reply::not_found(),
    })
}

fn user(actor: Actor) -> Value {
    json!({ "id": actor.id(), "username": actor.login() })
}

fn note(comment: &Comment) -> Value {
    json!({
        "id": comment.id, "author": user(comment.author), "body": comment.body,
        "system": comment.is_system, "created_at": format!("{:.3}", comment.at),
        "updated_at": format!("{:.3}", comment.edited_at),
    })
}

fn merge_request(world: &World, pull: &Pull, tested: &Mergeability) -> Value {
    let (version, state) = match pull.merged_at {
        Some(_) => (pull.latest(), "merged"),
        None => (pull.latest(), if pull.is_open { "opened" } else { "closed" }),
    };
    let jobs = world.head_pipeline_jobs(pull.number);
    let status = match tested {
        _ if !pull.is_open => "not_open",
        Mergeability::Unknown => "checking",
        _ if pull.is_draft => "draft_status",
        Mergeability::Conflict => "conflict",
        _ if world.has_required_statuses(pull) => "mergeable",
        _ if jobs.values().any(is_unfinished) => "ci_still_running",
        Mergeability::Clean => "ci_must_pass",
    };
    let pipeline = world.head_pipeline(pull).map(|id| world.pipelines[id].json(id));
    json!({
        "iid": pull.number, "state": state, "draft": pull.is_draft,
        "author": user(Actor::Person(pull.author)), "sha": version.head,
        "source_branch": pull.branch, "source_project_id": pull.source_id(),
        "target_branch": pull.base, "target_project_id": REPOSITORY_ID,
        "merged_at": pull.merged_at, "updated_at": pull.updated_at,
        "diff_refs": { "head_sha": version.head, "start_sha": version.base_tip },
        "detailed_merge_status": status,
        "head_pipeline": pipeline,
    })
}

fn body(call: &Call) -> Result<String, Reply> {
    let body = call.field("body").unwrap_or_default();
    require(!body.trim().is_empty(), 400, "400 Bad request - Note can't be blank")?;
    require(body.chars().count() <= 1_000_000, 400, "400 Bad request - Note is too long")?;
    Ok(body)
}
