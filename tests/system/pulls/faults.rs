//! Forges and servers that are down, and deliveries that are lost, repeated or forged.

use nix::sys::signal::Signal;
use reqwest::Method;
use tfleet_test_forges::User::{Author, Stranger};
use tfleet_test_forges::{Kind, Site};

use super::on_forges;
use super::project::{Project, holding};
use super::scenario::Fleet;
use super::world::{LAX, World};
use crate::support::*;

#[test]
fn forge_that_is_down_or_limits_us_and_repeated_deliveries_lose_nothing() {
    let world = World::start(Kind::GitHub, LAX, &[]);
    world.sandbox.intercept("terraform", "plan", &world.sandbox.gate());
    let (pull, head) = world.propose("change", &[("a/main.tf", &holding("\"one\""))]);
    world.sandbox.wait_at_gate();
    world.site.set_api_down(true);
    world.sandbox.open_gate();
    wait_until("the plan has ended", || world.jobs(pull, "plan")[0]["status"] == "succeeded");
    wait_until("a call has failed", || world.site.refused_calls() > 0);
    world.site.rate_limit_next(1);
    world.site.set_api_down(false);
    world.status(&head, "tfleet/plan", "success");

    world.site.delete_bot_comments(pull);
    world.say(Author, pull, "tfleet apply", "Applied 1 of 1");
    let head = world.push("change", &[("a/main.tf", &holding("\"two\""))]);
    world.status(&head, "tfleet/plan", "success");
    world.site.replay_deliveries();
    world.say(Author, pull, "tfleet help", "`tfleet unlock`");
    let counts = ["discover", "plan", "apply"].map(|operation| world.jobs(pull, operation).len());
    assert_eq!(counts, [2, 2, 1]);
}

on_forges!(what_came_while_the_server_was_down_is_caught_up: github = GitHubApp, gitlab = GitLab, gitea = Gitea);

fn what_came_while_the_server_was_down_is_caught_up(kind: Kind) {
    let project = Project::start(kind, &[]);
    // A real Gitea needs no fault: its deliveries fail because nothing is listening.
    let set_failing = |site: &Site, are_failing| {
        (kind != Kind::Gitea).then(|| site.set_webhooks_failing(are_failing))
    };
    let with_forge = project.config(LAX);
    let World { server, mut sandbox, project } =
        World::serve(project, "[[repositories]]\nname = 'infra'\nurl = '/infra'");
    set_failing(&project.site, true);
    let address = server.address();
    server.end(Signal::SIGKILL);
    let (pull, _) = project.propose("change", &[("a/main.tf", &holding("1"))]);
    project.site.comment(Author, pull, "tfleet help");
    set_failing(&project.site, false);

    sandbox.write("../server.toml", with_forge);
    let _server = sandbox.serve_on(&address);
    assert_has(&project.comment(pull, "1 root: 1 to add"), "`tfleet unlock`");
}

#[test]
fn flood_of_commands_gets_no_answer_that_would_disable_the_hook() {
    let world = World::start(Kind::GitLab, LAX, &[]);
    let (pull, _) = world.planned("change", &[("a/main.tf", &holding("1"))]);
    world.site.set_api_down(true);
    (0..30).for_each(|_| world.site.comment(Stranger, pull, "tfleet help"));
    world.site.comment(Author, pull, "tfleet apply");
    world.site.replay_deliveries();
    world.site.set_api_down(false);
    world.comment(pull, "Applied 1 of 1");
    assert_eq!(world.site.refused_deliveries(), 0);
}

#[test]
fn doctor_names_what_the_credential_lacks() {
    let world = World::start(Kind::GitHubApp, LAX, &[]);
    assert_has(
        &world.sandbox.run("doctor").exits(0).stdout,
        "`infra` has the access that it needs",
    );
    world.site.withhold("issues");
    assert_has(
        &world.sandbox.run("doctor").exits(1).stdout,
        "lacks Issues: read, to receive comment commands",
    );
}

#[test]
fn delivery_without_the_secret_is_refused_before_it_is_believed() {
    let world = World::start(Kind::GitLab, LAX, &[]);
    let secret = world.sandbox.read("../home/secrets/webhook-infra");
    let send = |path: &str, token: &str, body: String| {
        let request =
            world.server.request(Method::POST, path).header("x-gitlab-event", "Push Hook");
        world.server.send(request.header("x-gitlab-token", token.trim()).body(body))
    };
    let push = |project: &str| {
        let (project, hash) = (serde_json::json!({"path_with_namespace": project}), "a".repeat(40));
        serde_json::json!({"object_kind": "push", "ref": "refs/heads/main", "before": hash, "after": hash, "project": project}).to_string()
    };
    assert_eq!(send("/webhooks/gitlab", "guess", push("acme/infra")).0, 401);
    assert_eq!(send("/webhooks/gitlab", "guess", "{".into()).0, 401);
    assert_eq!(send("/webhooks/github", &secret, push("acme/infra")).0, 401);
    let (status, receipt) = send("/webhooks/gitlab", &secret, "{".into());
    assert!(status == 200 && text(&receipt["ignored"]).contains("makes no sense"), "{receipt}");
    let largest = push("acme/infra") + &" ".repeat(25_000_000);
    assert_eq!(send("/webhooks/gitlab", &secret, largest).0, 200);
    let (status, receipt) = send("/webhooks/gitlab", &secret, push("acme/other"));
    assert_eq!((status, text(&receipt["ignored"])), (200, "the config lacks its repository"));
}
