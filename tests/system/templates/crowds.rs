//! A server with many developers, and with background work of its own.

use serde_json::{Value, json};

use crate::support::*;

#[test]
fn twenty_starts_at_once_never_overspend() {
    let mut sandbox = Sandbox::with_devbox(TERRAFORM);
    sandbox.write("root/tfleet-template.yaml", "");
    let server = sandbox.serve("pools = [{ max = 20 }]");
    sandbox.json("template push box root");
    sandbox.json("budget set 37");
    // Each job waits until all have planned, so that they ask for the apply permit together.
    let planned = sandbox.path("../planned");
    std::fs::create_dir(&planned).unwrap();
    let gather = format!(
        "touch {0}/$PPID; while set -- {0}/*; [ $# -lt 20 ]; do sleep 0.2; done",
        planned.display()
    );
    sandbox.intercept("terraform", "plan", &format!("({gather})"));

    let jobs: Vec<_> = (0..20)
        .map(|n| sandbox.json(&format!("workspace create w{n} --template box --detach")))
        .collect();
    let ended: Vec<_> = jobs
        .iter()
        .map(|job| sandbox.run(&format!("job wait {} --json", text(&job["id"]))).json())
        .collect();
    let (made, refused): (Vec<_>, Vec<_>) =
        ended.iter().partition(|job| job["status"] == "succeeded");
    assert_eq!((made.len(), &server.get("teams/default/budgets")["spent"]), (7, &json!(35)));
    for job in refused {
        assert_has(
            text(&job["error"]["message"]),
            "would cost 5 a day, and team `default` spends 35 of a daily budget of 37",
        );
        assert_eq!(
            server.get(&format!("workspaces/{}", text(&job["workspace"])))["state"],
            Value::Null
        );
    }
}

#[test]
fn developer_claims_a_prebuilt_workspace_which_then_stops_by_itself() {
    let mut sandbox = Sandbox::with_devbox(TERRAFORM);
    sandbox.write(
        "root/home.tf",
        "resource terraform_data home { triggers_replace = var.tfleet_owner }",
    );
    let server = sandbox.serve("");
    sandbox.json("template push box root");
    let stock = || server.get("templates/box")["prebuilds"][0].clone();
    wait_until("a claim has been planned", || stock()["claim_replaces"].is_array());
    assert_has(
        &sandbox.run("template show box").stdout,
        "a claim of preset quick replaces terraform_data.home (triggers_replace)",
    );
    let prebuilt = sandbox.json("workspace list --owner prebuilds")[0]["name"].clone();

    sandbox.set("TFLEET_TOKEN", text(&sandbox.json("token create ann --role developer")["token"]));
    sandbox.run("plan root").fails("the developer role may not");
    let claim = sandbox.json("workspace create w --template box --preset quick --stop-after 1s");
    assert_eq!((&claim["build"]["claimed"], changes(&claim)), (&prebuilt, [1, 1, 1]));
    assert_eq!(claim["outputs"]["hostname"]["value"], "w.ann.example.com");
    assert_has(
        &sandbox.log_of(&claim),
        r#"the claim replaces terraform_data.home (triggers_replace: "prebuilds" -> "ann")"#,
    );

    wait_until("it has stopped", || server.get("workspaces/w/lifecycle")["status"] == "stopped");
    assert_eq!(column(&sandbox.json("workspace builds w"), "actor"), ["schedule", "ann"]);
    let others = || server.get("lifecycles?owner=prebuilds")["items"].clone();
    wait_until("the stock is refilled", || column(&others(), "status") == ["started"]);
    assert_eq!(sandbox.json("budget show")["spent"], 1 + 5);
}
