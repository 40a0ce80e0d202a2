//! What is applied, when, and in which order.

use std::collections::BTreeMap;

use axum::http::{Method, StatusCode, Uri};
use parking_lot::Mutex;
use tfleet_test_forges::User::{Admin, Author, Reviewer};
use tfleet_test_forges::{Kind, MergeStyle};

use super::on_forges;
use super::project::{holding, row};
use super::scenario::Fleet;
use super::world::{LAX, World};
use crate::support::*;

on_forges!(merge_applies_only_the_plan_that_was_reviewed: gitea = Gitea, github = GitHub, gitlab = GitLab);

fn merge_applies_only_the_plan_that_was_reviewed(kind: Kind) {
    let reading = holding("file(\"size\")");
    let rules = "apply = 'after_merge'\non_push = 'ignore'";
    let world = World::start(kind, rules, &[("b/size", "small")]);
    let (pull, head) =
        world.planned("change", &[("a/main.tf", &holding("\"a\"")), ("b/main.tf", &reading)]);
    world.say(Author, pull, "tfleet apply", "applies after the merge");
    assert!(!world.site.statuses(&head).contains_key("tfleet/apply"));
    world.site.approve(Reviewer, pull);
    world.push("main", &[("b/size", "large")]);
    world.site.merge_as(pull, MergeStyle::Squash);

    world.comment(pull, "✅ Applied");
    let comment = world.comment(pull, "waits for approval");
    assert_has(row(&comment, "b"), "differs from the reviewed plan");
    assert_eq!(world.jobs(pull, "apply").len(), 1);
    assert!(!world.say(Reviewer, pull, "tfleet apply", "Applied 2 of 2").contains("holds"));
    let values: Vec<_> = world.jobs(pull, "apply").iter().map(|job| world.value(job)).collect();
    assert_eq!(values, ["a", "large"]);
}

#[test]
fn applied_pull_request_holds_its_workspace_and_only_a_base_that_reaches_a_root_outdates_it() {
    let files = [("a/main.tf", &*holding("\"a\"")), ("b/main.tf", &holding("\"b\""))];
    let world = World::start(Kind::GitLab, LAX, &files);
    let (first, _) = world.planned("first", &[("a/main.tf", &holding("\"first\""))]);
    world.push("main", &[("b/main.tf", &holding("\"elsewhere\""))]);
    world.say(Author, first, "tfleet apply", "Applied 1 of 1");
    assert_eq!(world.jobs(first, "plan").len(), 1);

    let more = "resource \"terraform_data\" \"more\" {}";
    let (second, _) = world.planned("second", &[("a/more.tf", more)]);
    world.comment(second, &format!("Held by !{first}"));
    world.say(Author, second, "tfleet apply", "Not applied.");
    let apply =
        serde_json::json!({"repository": "infra", "operation": "apply", "ref": "main", "dir": "a"});
    let (_, job) =
        world.server.deliver(&world.sandbox.read("../home/secrets/webhook-infra"), "1", &apply);
    world
        .sandbox
        .run(&format!("job wait {}", text(&job["id"])))
        .fails(&format!("held by infra#{first}"));

    // The second pull request's plan would undo the first, which is now merged into the base.
    world.site.merge(first);
    wait_until("the hold has ended", || !world.comment(second, "`a`").contains("Held by"));
    world.say(Author, second, "tfleet apply", "`main` has changed it");
    world.comment(second, "1 root: 1 to add");
    assert_eq!(world.jobs(second, "apply").len(), 0);
    world.say(Author, second, "tfleet apply", "Applied 1 of 1");
    assert_eq!(world.value(&world.jobs(second, "apply")[0]), "first");

    // While a pull request is open, a root that it applied is still planned, even if the pull
    // request no longer changes that root.
    world.push("second", &[("a/more.tf", "")]);
    world.comment(second, "1 root: 1 to destroy");
    assert!(!world.say(Author, second, "tfleet unlock", "freed 1 workspace").contains("holds"));
}

/// An `http` backend with a state at each path.
pub(crate) fn state_server() -> String {
    let states = std::sync::Arc::new(Mutex::new(BTreeMap::new()));
    let handle = async move |method: Method, uri: Uri, body: String| {
        let mut states = states.lock();
        if method == Method::POST {
            states.insert(uri.path().to_owned(), body);
        }
        states.get(uri.path()).cloned().ok_or(StatusCode::NOT_FOUND)
    };
    serve_locally(axum::Router::new().fallback(handle))
}

#[test]
fn roots_are_applied_in_order_and_a_failure_stops_those_that_follow() {
    let (world, states) = (World::start(Kind::GitHub, LAX, &[]), state_server());
    let backend = format!("terraform {{\n backend \"http\" {{ address = \"{states}/net\" }}\n}}\n");
    let net = |value: &str, command: &str| {
        let trigger = format!("triggers_replace = \"{value}\"");
        format!(
            "{backend}output \"id\" {{ value = \"{value}\" }}\n{}",
            provisioned("p", command, &trigger)
        )
    };
    let reader = |value: &str| {
        let config = format!("backend = \"http\"\nconfig = {{ address = \"{states}/net\" }}");
        format!("data \"terraform_remote_state\" \"net\" {{\n{config}\n}}\n{}", holding(value))
    };
    let (app, log) = (reader("data.terraform_remote_state.net.outputs.id"), reader("\"log\""));

    // The root that reads remote state cannot be planned until that state exists.
    let (pull, head) =
        world.propose("all", &[("net/main.tf", &net("one", "true")), ("app/main.tf", &app)]);
    world.status(&head, "tfleet/plan: net", "success");
    world.status(&head, "tfleet/plan: app", "failure");
    world.say(Author, pull, "tfleet apply", "2 roots: 2 to add");
    world.say(Author, pull, "tfleet apply", "Applied 2 of 2");

    let head = world.push("all", &[("net/main.tf", &net("two", "false")), ("log/main.tf", &log)]);
    world.status(&head, "tfleet/plan", "success");
    world.say(Author, pull, "tfleet apply log", "it follows `net`");
    let comment = world.say(Author, pull, "tfleet apply", "1 of 3 roots failed to apply");
    assert_has(row(&comment, "log"), "it follows `net`");
    assert!(comment.find("| `net`") < comment.find("| `log`"), "{comment}");
    world.status(&head, "tfleet/apply", "failure");

    // Once `net` is applied, one dependent root's plan is as reviewed, and the other's has changed.
    let head = world.push("all", &[("net/main.tf", &net("three", "true"))]);
    world.status(&head, "tfleet/plan", "success");
    let reviewed = world.jobs(pull, "plan");
    world.say(Author, pull, "tfleet apply", "differs from the reviewed plan");
    world.status(&head, "tfleet/apply: log", "success");
    let applied = world.jobs(pull, "apply").pop().unwrap();
    assert_eq!(world.value(&applied), "log");
    assert!(reviewed.iter().any(|plan| plan["id"] == applied["source"]["job"]));
    assert_has(row(&world.comment(pull, "`app`"), "app"), "waits for approval");
}

#[test]
fn only_an_admin_with_a_reason_gets_past_the_requirements() {
    let world = World::start(Kind::GitHub, "on_push = 'ignore'", &[]);
    world.site.require_statuses(&["ci", "tfleet/apply"]);
    let (pull, head) = world.planned("fix", &[("a/main.tf", &holding("\"fixed\""))]);
    world.site.set_status(&head, "ci", "failure");
    world.site.approve(Reviewer, pull);
    world.say(Author, pull, "tfleet apply", "it cannot be merged");
    world.say(Author, pull, "tfleet apply --override 'trust me'", "An override needs admin");
    world.say(Admin, pull, "tfleet apply --override", "needs a value");
    world.sandbox.json("freeze --reason holidays");
    world.say(Admin, pull, "tfleet apply --override \"site is down\"", "holidays");
    assert_eq!(world.jobs(pull, "apply").len(), 0);

    world.sandbox.json("unfreeze");
    let comment =
        world.say(Admin, pull, "tfleet apply --override \"site is down\"", "Applied 1 of 1");
    assert_has(
        &comment,
        &format!("set the requirements aside for `{}`: `site is down`", &head[..7]),
    );
    assert_eq!(world.jobs(pull, "apply")[0]["occasion"]["override_reason"], "site is down");
}

#[test]
fn push_applies_what_it_reaches_and_what_the_last_left_undone() {
    let world =
        World::start(Kind::GitHubApp, "on_push = 'apply'", &[("idle/main.tf", &holding("0"))]);
    let fixed = world.sandbox.path("../fixed");
    let flaky = provisioned("flaky", &format!("test -e {}", fixed.display()), "");
    let first = world.push("main", &[("a/main.tf", &flaky)]);
    world.status(&first, "tfleet/apply", "failure");

    world.sandbox.write("../fixed", "");
    world.push("other", &[("c/main.tf", &holding("1"))]);
    let second = world.push("main", &[("b/main.tf", &holding("1"))]);
    assert_eq!(
        world.status(&second, "tfleet/apply", "success").description,
        "Applied 2 of 2 roots"
    );
}

#[test]
fn hold_shows_at_once_in_other_pull_requests_and_only_the_latest_answer_stays() {
    let world = World::start(Kind::Gitea, LAX, &[]);
    let (first, _) = world.planned("first", &[("a/main.tf", &holding("1"))]);
    let (second, _) = world.planned("second", &[("a/main.tf", &holding("2"))]);
    world.say(Author, first, "tfleet apply", "Applied 1 of 1");
    world.comment(second, &format!("Held by #{first}"));
    world.say(Author, second, "tfleet apply", "No apply was started");
    assert!(!world.say(Author, second, "tfleet plan", "Planning 1 root.").contains("No apply"));
}
