//! The part of GitHub's API that tfleet uses, at an Enterprise Server's paths.

mod app;
mod shapes;

pub(crate) use app::APP_ID;
pub(super) use app::App;
use jiff::SignedDuration;
use serde_json::{Value, json};
pub(super) use shapes::announce;

use super::server::{Call, Handled, Reply, require};
use super::world::{Actor, Mergeability, REPOSITORY_ID, Status, World};
use crate::site::Verdict;
use crate::{BOT, PROJECT, SeenStatus, User};

const NOT_ACCESSIBLE: &str = "Resource not accessible by integration";

pub(super) fn answer(world: &mut World, call: &Call) -> Handled {
    require(!call.header("user-agent").is_empty(), 403, "A User-Agent header is required")?;
    let token = call.header("authorization").strip_prefix("Bearer ").unwrap_or_default();
    let parts = call.parts();
    let parts: Vec<_> = parts.iter().map(String::as_str).collect();
    let path = match parts.as_slice() {
        ["api", "v3", path @ ..] if path != ["graphql"] => path,
        ["api", "graphql"] => &["graphql"],
        _ => return Err(Reply::not_found()),
    };
    if matches!(path, ["app", ..] | ["repos", _, _, "installation"]) {
        return as_app(world, call, token, path);
    }
    let is_allowed = match &world.app {
        Some(app) => app.allows(token, permission_for(path)),
        // The bot has a fine-grained token, which cannot be granted the Checks API.
        None => (token == Actor::Bot.token()).then(|| permission_for(path) != "checks"),
    };
    let is_allowed = is_allowed.ok_or_else(|| Reply::error(401, "Bad credentials"))?;
    require(is_allowed && !world.withheld.contains(permission_for(path)), 403, NOT_ACCESSIBLE)?;
    if call.method != "GET" && path != ["graphql"] {
        let now = world.now();
        world.writes.retain(|at| *at > now - SignedDuration::from_mins(1));
        world.writes.push(now);
        require(world.writes.len() <= 80, 403, "You have exceeded a secondary rate limit")?;
    }
    match (call.method.as_str(), path) {
        ("GET", ["user"]) => Ok(Reply::ok(&shapes::user(world, Actor::Bot))),
        ("POST", ["graphql"]) => review_state(world, &call.json()["variables"]),
        (_, ["repos", "acme", "infra", path @ ..]) => in_repository(world, call, path),
        _ => Err(Reply::not_found()),
    }
}

fn permission_for(path: &[&str]) -> &'static str {
    match path {
        ["user"] => "a person",
        [_, _, _, "pulls", _, "merge"] => "contents",
        ["graphql"] | [_, _, _, "pulls" | "issues", ..] => "pull_requests",
        [_, _, _, "git" | "branches", ..] | [_, _, _, "commits"] => "contents",
        [_, _, _, "actions", ..] => "actions",
        [_, _, _, "statuses", _] | [.., "statuses"] => "statuses",
        [.., "check-runs"] => "checks",
        [_, _, _, "hooks", ..] => "repository_hooks",
        _ => "metadata",
    }
}

fn as_app(world: &mut World, call: &Call, jwt: &str, path: &[&str]) -> Handled {
    let app = world.app.as_mut().ok_or_else(|| Reply::error(401, "Integration not found"))?;
    app.verify(jwt)?;
    match (call.method.as_str(), path) {
        ("GET", ["app"]) => Ok(Reply::ok(&json!({ "id": APP_ID, "slug": BOT }))),
        ("GET", ["repos", "acme", "infra", _]) => {
            let granted = app::PERMISSIONS.into_iter().filter(|it| !world.withheld.contains(it.0));
            let (granted, events) = (Value::from_iter(granted), shapes::events(world));
            Ok(Reply::ok(&json!({ "id": 77, "permissions": granted, "events": events })))
        }
        ("POST", ["app", "installations", "77", "access_tokens"]) => app.mint(&call.json()),
        (_, ["app", "hook", "deliveries", rest @ ..]) => deliveries(world, call, None, rest),
        _ => Err(Reply::not_found()),
    }
}

fn in_repository(world: &mut World, call: &Call, path: &[&str]) -> Handled {
    Ok(match (call.method.as_str(), path) {
        ("GET", []) => Reply::ok(&shapes::repository()),
        ("GET", ["pulls", number]) => pull(world, world.pull(number)?.number),
        ("PUT", ["pulls", number, "merge"]) => {
            world.merge_by_api(world.pull(number)?.number, call)?
        }
        ("GET", ["pulls", number, "reviews"]) => reviews(world, call, number)?,
        ("GET", ["issues", number, "events"]) => {
            let forced = world.pull(number)?.versions.iter().filter(|one| one.was_forced);
            let event = |at| json!({ "event": "head_ref_force_pushed", "created_at": at });
            call.page("page", forced.map(|version| event(version.at)))
        }
        ("GET", ["issues", number, "comments"]) => {
            let comments = world.comments_on(world.pull(number)?.number);
            call.page("page", comments.map(|comment| shapes::comment(world, comment)))
        }
        ("POST", ["issues", number, "comments"]) => {
            let made = world.add_comment(Actor::Bot, world.pull(number)?.number, &body(call)?);
            Reply::json(201, &shapes::comment(world, &made))
        }
        ("PATCH", ["issues", "comments", id]) => {
            let edited = world.edit_comment(id, &body(call)?).ok_or_else(Reply::not_found)?;
            Reply::ok(&shapes::comment(world, &edited))
        }
        ("GET", ["git", "ref", name @ ..]) => {
            let (refs, name) =
                (world.repositories.refs(PROJECT), format!("refs/{}", name.join("/")));
            require(!refs.is_empty(), 409, "Git Repository is empty.")?;
            let commit = refs.get(&name).ok_or_else(Reply::not_found)?;
            Reply::ok(&json!({ "ref": name, "object": { "type": "commit", "sha": commit } }))
        }
        ("GET", ["branches", name @ ..]) => {
            let required = world.required_on(&name.join("/")).cloned().unwrap_or_default();
            Reply::ok(
                &json!({ "protection": { "required_status_checks": { "contexts": required } } }),
            )
        }
        ("GET", ["rules", "branches", ..]) => Reply::ok(&json!([])),
        ("GET", ["collaborators", login, "permission"]) => {
            let actor = Actor::all().find(|&actor| shapes::user(world, actor)["login"] == *login);
            let actor = actor.ok_or_else(Reply::not_found)?;
            let permission = match actor {
                Actor::Person(User::Admin) => "admin",
                Actor::Person(User::Stranger) => "read",
                Actor::Bot if world.app.is_some() => "none",
                _ => "write",
            };
            Reply::ok(&json!({ "permission": permission, "user": shapes::user(world, actor) }))
        }
        ("POST", ["statuses", commit]) => set_status(world, call, commit)?,
        ("GET", ["commits", commit, "statuses"]) => {
            let all = world.statuses.iter().enumerate().rev();
            let shape = |(id, one): (_, &Status)| json!({ "id": id, "context": one.name, "state": one.seen.state });
            call.page("page", all.filter(|(_, one)| one.commit == *commit).map(shape))
        }
        ("GET", ["commits", _, "check-runs"]) => {
            Reply::ok(&json!({ "total_count": 0, "check_runs": [] }))
        }
        ("GET", ["actions", "runs"]) => {
            Reply::ok(&json!({ "total_count": 0, "workflow_runs": [] }))
        }
        ("GET", ["commits"]) => Reply::ok(&json!([])),
        ("POST", ["pulls"]) => Reply::error(422, "Invalid request"),
        ("GET", ["hooks"]) => {
            let urls = world.hooks.all.iter().map(|hook| &hook.url).enumerate();
            let shape = |(id, url)| json!({ "id": id, "active": true, "config": { "url": url } });
            call.page("page", urls.map(shape))
        }
        (_, ["hooks", hook, "deliveries", rest @ ..]) => deliveries(world, call, Some(hook), rest)?,
        _ => Reply::not_found(),
    })
}

fn pull(world: &mut World, number: u64) -> Reply {
    let tested = world.test_merge(number);
    let pull = &world.pulls[&number];
    let statuses = world.latest_statuses(&pull.latest().head);
    let (mergeable, state) = match tested {
        _ if !pull.is_open => (None, "unknown"),
        Mergeability::Unknown => (None, "unknown"),
        Mergeability::Conflict => (Some(false), "dirty"),
        _ if pull.is_draft => (Some(true), "draft"),
        _ if !world.has_required_statuses(pull) => (Some(true), "blocked"),
        _ if statuses.values().any(|seen| seen.state != "success") => (Some(true), "unstable"),
        Mergeability::Clean => (Some(true), "clean"),
    };
    let mut body = shapes::pull(world, pull);
    (body["mergeable"], body["mergeable_state"]) = (json!(mergeable), json!(state));
    Reply::ok(&body)
}

/// Reviews and events have sub-second times, because GitHub's whole seconds are too coarse for
/// tests.
fn reviews(world: &World, call: &Call, number: &str) -> Handled {
    let all = world.pull(number)?.reviews.iter().enumerate().map(|(id, review)| {
        let approves = review.verdict == Verdict::Approve;
        json!({
            "id": id, "user": shapes::user(world, Actor::Person(review.user)),
            "state": if approves { "APPROVED" } else { "CHANGES_REQUESTED" },
            "commit_id": review.commit, "submitted_at": review.at,
        })
    });
    Ok(call.page("page", all))
}

/// The fake has no rule that requires reviews, so there is no review decision.
fn review_state(world: &World, variables: &Value) -> Handled {
    require(variables["owner"] == "acme" && variables["name"] == "infra", 404, "Not Found")?;
    let queued = world.pull(&variables["number"].to_string())?.queued.as_ref();
    let pull = json!({
        "mergeQueueEntry": queued.map(|commit| json!({ "headCommit": { "oid": commit } })),
        "reviewDecision": null,
        "baseRef": { "refUpdateRule": { "requiresConversationResolution": false } },
        "reviewThreads": { "nodes": [] },
    });
    Ok(Reply::ok(&json!({ "data": { "repository": { "pullRequest": pull } } })))
}

fn body(call: &Call) -> Result<String, Reply> {
    let body = call.field("body").unwrap_or_default();
    require(!body.trim().is_empty(), 422, "Body cannot be blank")?;
    require(body.chars().count() <= 65_536, 422, "Body is too long (maximum is 65536 characters)")?;
    Ok(body)
}

fn set_status(world: &mut World, call: &Call, commit: &str) -> Handled {
    let [state, name, description] =
        ["state", "context", "description"].map(|name| call.field(name).unwrap_or_default());
    require(world.repositories.has_commit(commit), 422, "No commit found for SHA")?;
    let is_state = matches!(state.as_str(), "pending" | "success" | "failure" | "error");
    require(is_state, 422, "state is not included in the list")?;
    for (text, limit) in [(&name, 255), (&description, 140)] {
        require(text.chars().count() <= limit, 422, "is too long")?;
        require(text.chars().all(|c| c.len_utf8() < 4), 422, "doesn't accept 4-byte Unicode")?;
    }
    let earlier = world.statuses.iter().filter(|one| one.commit == commit && one.name == name);
    require(earlier.count() < 1000, 422, "This SHA and context has reached the maximum")?;
    let seen = SeenStatus { state, description, url: call.field("target_url") };
    world.statuses.push(Status { commit: commit.into(), name, seen, pipeline: None });
    Ok(Reply::json(201, &json!({ "id": world.statuses.len() - 1 })))
}

/// The deliveries of `hook`, or of the App if `hook` is `None`.
fn deliveries(world: &World, call: &Call, hook: Option<&str>, path: &[&str]) -> Handled {
    let log = world.hooks.log.lock().clone();
    let mut log =
        log.iter().enumerate().rev().filter(|(_, attempt)| {
            hook.is_none_or(|hook| attempt.message.hook.to_string() == hook)
        });
    match (call.method.as_str(), path) {
        ("GET", []) => {
            let all = log.map(|(id, attempt)| {
                json!({
                    "id": id, "guid": attempt.message.guid, "delivered_at": attempt.at,
                    "redelivery": attempt.is_redelivery, "status_code": attempt.status,
                    "repository_id": REPOSITORY_ID,
                })
            });
            Ok(call.page("cursor", all))
        }
        ("POST", [wanted, "attempts"]) => {
            let found = log.find(|(id, _)| id.to_string() == *wanted);
            world.hooks.attempt(found.ok_or_else(Reply::not_found)?.1.message.clone(), true);
            Ok(Reply::json(202, &json!({})))
        }
        _ => Err(Reply::not_found()),
    }
}
