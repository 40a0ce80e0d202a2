//! Create-or-update through the API. `tests/kube` drives the rest of it, through the controller.

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn declaration_starts_one_job_for_each_version_however_often_it_is_sent() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    sandbox.write("repo/main.tf", ECHO);
    sandbox.commit("repo");
    let server = sandbox.serve(&sandbox.pool(Isolation::Process, ""));
    let source = json!({"type": "git", "url": sandbox.path("repo")});
    let declare = |manager: &str, revision: &str, if_version: u64| -> (u16, Value) {
        let body = json!({
            "manager": manager, "revision": revision, "if_version": if_version,
            "definition": {"root": {"source": source}},
        });
        let request = server.request(Method::PUT, "/api/v1/workspaces/w/declaration");
        server.send(request.bearer_auth(&server.token).json(&body))
    };

    for (version, revision) in [(1, "a"), (2, "b")] {
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    let (status, view) = declare("ci", revision, version - 1);
                    assert_eq!((status, &view["version"]), (200, &json!(version)), "{view}");
                });
            }
        });
        wait_until("it is applied", || {
            server.get("workspaces/w/declaration")["status"] == "applied"
        });
        assert_eq!(items(&sandbox.json("job list")).len() as u64, version);
    }
    assert_has(text(&declare("ci", "a", 0).1["error"]["message"]), "is at version 2, not 0");
    assert_has(text(&declare("another", "b", 2).1["error"]["message"]), "is declared by ci");

    let by_hand = "apply repo --workspace w --auto-approve --var value=mine";
    sandbox.run(by_hand).fails("workspace `w` is declared by ci");
    sandbox.json("workspace release w");
    sandbox.json(by_hand);
}

#[test]
fn retraction_destroys_nothing_that_its_declaration_never_applied_or_that_needs_approval() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    sandbox.write("repo/main.tf", "not HCL");
    sandbox.commit("repo");
    let server = sandbox.serve(&sandbox.pool(Isolation::Process, ""));
    let call = |method, path: &str, body: Value| {
        let request = server.request(method, &format!("/api/v1/workspaces/{path}"));
        server.send(request.bearer_auth(&server.token).json(&body)).1
    };
    let declare = |name: &str, definition: Value, outcome: &str| {
        let body = json!({"manager": "ci", "definition": definition});
        wait_until(outcome, || {
            call(Method::PUT, &format!("{name}/declaration"), body.clone())["status"] == outcome
        });
    };

    sandbox.apply("");
    declare(
        "w",
        json!({"root": {"source": {"type": "git", "url": sandbox.path("repo")}}}),
        "failed",
    );
    let retracted =
        call(Method::POST, "w/declaration/retract", json!({"manager": "ci", "destroy": true}));
    assert_eq!(retracted["status"], "removed", "{retracted}");
    assert_eq!(sandbox.resources_in_state(), ["echo"]);

    sandbox.json("template push box root");
    declare("mine", json!({"template": {"name": "box"}}), "applied");
    let manual = json!({"manager": "ci", "destroy": true, "approval": {"plan": null}});
    assert_has(
        &call(Method::POST, "mine/declaration/retract", manual).to_string(),
        "no saved plan to approve",
    );
    assert_eq!(server.get("workspaces/mine/lifecycle")["status"], "started");

    sandbox.json("workspace delete mine --yes");
    sandbox.json("workspace create mine --template box --owner bob");
    let changed =
        json!({"manager": "ci", "revision": "2", "definition": {"template": {"name": "box"}}});
    assert_has(
        &call(Method::PUT, "mine/declaration", changed).to_string(),
        "a new workspace owned by bob",
    );
    let retracted =
        call(Method::POST, "mine/declaration/retract", json!({"manager": "ci", "destroy": true}));
    assert_eq!(retracted["status"], "removed", "{retracted}");
    assert_eq!(server.get("workspaces/mine/lifecycle")["status"], "started");
}

#[test]
fn drift_is_not_corrected_while_the_declaration_asks_for_approval() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    sandbox.write("repo/main.tf", sandbox.root_with_file("made"));
    sandbox.commit("repo");
    let rule = "[[drift]]\nevery = '90d'\ncorrect = true";
    let server = sandbox.serve(&(sandbox.pool(Isolation::Process, "") + rule));
    let declare = |approval: Value| {
        let root = json!({"source": {"type": "git", "url": sandbox.path("repo")}});
        let body = json!({"manager": "ci", "approval": approval, "definition": {"root": root}});
        wait_until("it is applied", || {
            let request = server.request(Method::PUT, "/api/v1/workspaces/w/declaration");
            server.send(request.bearer_auth(&server.token).json(&body)).1["status"] == "applied"
        });
    };
    declare(json!("automatic"));
    declare(json!({"plan": null}));

    sandbox.write("made", "by hand");
    let drift = sandbox.run("workspace drift w --check --json").exits(2).json();
    assert_has(text(&drift["reason"]), "manual approval");
    assert_eq!([&drift["awaiting_approval"], &drift["correction"]], [&json!(true), &Value::Null]);

    declare(json!("automatic"));
    sandbox.run("workspace drift w --check");
    wait_until("the drift is corrected", || sandbox.read("made") == "first");
}
