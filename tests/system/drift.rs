//! Finding drift, and correcting it.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::*;

on_both_engines!(check_names_what_drifted_and_its_plan_undoes_that);

fn drifted(sandbox: &Sandbox) -> Value {
    sandbox.run("workspace drift w --check --json").exits(2).json()
}

fn check_names_what_drifted_and_its_plan_undoes_that(engine: Engine) {
    let sandbox = Sandbox::new(engine);
    sandbox.write("root/main.tf", sandbox.root_with_file("made"));
    sandbox.run("workspace drift w").fails("there is no workspace `w`");
    sandbox.json("workspace drift w --off");
    sandbox.run("workspace drift w --check").fails("nothing applied that could drift");
    sandbox.apply("--var value=given");
    // A check uses the source that was applied, not the files as they are now.
    sandbox.write("root/main.tf", ECHO);
    assert_eq!(sandbox.json("workspace drift w --check")["status"], "in_sync");

    sandbox.write("made", "by hand");
    let drift = drifted(&sandbox);
    assert_eq!(column(&drift["resources"], "address"), ["local_file.it"]);
    assert_has(&sandbox.run("workspace show w").exits(0).stdout, "local_file.it");
    assert_eq!(sandbox.read("made"), "by hand");
    sandbox.json(&format!("apply --plan {}", text(&drift["check"])));
    assert_eq!(sandbox.read("made"), "given");
    assert_eq!(sandbox.json("workspace drift w")["status"], "corrected");
}

#[test]
fn rule_that_is_added_later_has_its_workspaces_checked_at_low_priority_and_corrected() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    sandbox.write("root/main.tf", sandbox.root_with_file("made"));
    sandbox.write("other/main.tf", ECHO);
    let pool = sandbox.pool(Isolation::Process, "");
    let server = sandbox.serve(&pool);
    sandbox.apply("");
    sandbox.json("apply other --workspace other --auto-approve");
    server.end(Signal::SIGTERM);

    sandbox.write("made", "by hand");
    let _server =
        sandbox.serve(&(pool + "[[drift]]\nevery = '2s'\ncorrect = true\nworkspaces = ['w']"));
    wait_until("the drift is corrected", || sandbox.read("made") == "first");
    let jobs = sandbox.json("job list --workspace w");
    for job in &items(&jobs)[..items(&jobs).len() - 1] {
        assert_eq!([&job["origin"], &job["priority"]], ["drift", "low"], "{job}");
    }
    assert_eq!(items(&sandbox.json("job list --workspace other")).len(), 1);
    assert_eq!(sandbox.json("workspace drift w --off")["next_check_at"], Value::Null);
    assert_eq!(sandbox.json("workspace drift w --reset")["settings"]["every_ms"], 2000);
}

#[test]
fn correction_that_would_destroy_waits_for_approval() {
    let sandbox = Sandbox::new(TERRAFORM);
    let outside = sandbox.path("outside");
    sandbox.write("outside", "one");
    sandbox.write(
        "root/main.tf",
        format!("resource terraform_data db {{ triggers_replace = file({outside:?}) }}"),
    );
    sandbox.json("workspace drift w --every 1d --correct");
    sandbox.apply("");

    sandbox.write("outside", "two");
    let drift = drifted(&sandbox);
    assert_has(text(&drift["reason"]), "would destroy");
    assert_eq!([&drift["awaiting_approval"], &drift["correction"]], [&json!(true), &Value::Null]);
    assert_eq!(column(&sandbox.json("job list"), "operation"), ["plan", "apply"]);
    let approved = sandbox.json(&format!("apply --plan {}", text(&drift["check"])));
    assert_eq!(changes(&approved), [1, 0, 1]);
}

#[test]
fn check_keeps_to_the_applied_commit_unless_it_is_to_follow_the_ref() {
    let sandbox = Sandbox::new(TERRAFORM);
    sandbox.write("repo/main.tf", ECHO);
    sandbox.commit("repo");
    sandbox.json("workspace drift w --every 1d");
    let repository = sandbox.path("repo");
    sandbox.json(&format!(
        "apply --git {} --ref main --workspace w --auto-approve",
        repository.display()
    ));
    sandbox.write("repo/main.tf", ECHO.replace("first", "second"));
    sandbox.commit("repo");

    assert_eq!(sandbox.json("workspace drift w --check")["status"], "in_sync");
    let drift = sandbox.json("workspace drift w --every 1d --follow --correct --check");
    assert_eq!(drift["status"], "corrected");
    assert_eq!(sandbox.json("workspace outputs w")["value"]["value"], "second");
}

#[test]
fn workspace_of_a_template_is_corrected_by_a_build() {
    let sandbox = Sandbox::new(TERRAFORM);
    sandbox.write("root/main.tf", sandbox.root_with_file("made"));
    sandbox.json("template push box root");
    sandbox.json("workspace create w --template box --param value=mine");
    sandbox.write("made", "by hand");
    let drift = sandbox.json("workspace drift w --every 1d --correct --check");
    assert_eq!((text(&drift["status"]), &*sandbox.read("made")), ("corrected", "mine"));
}

#[test]
fn destroyed_workspace_is_not_made_again() {
    let sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    sandbox.json("workspace drift w --every 1d --correct");
    sandbox.apply("");
    sandbox.json("destroy root --workspace w --auto-approve");
    sandbox.run("workspace drift w --check").fails("nothing applied that could drift");
}
