//! One workspace's life.

use std::fs::File;
use std::io::Write;

use serde_json::{Value, json};

use crate::support::*;

on_all_engines!(example_goes_from_creation_to_deletion);

fn example_goes_from_creation_to_deletion(engine: Engine) {
    let sandbox = Sandbox::with_devbox(engine);
    let pushed = sandbox.json("template push box root");
    assert_eq!(
        column(&pushed["stages"], "name"),
        ["parse", "init", "plan", "graph", "plan", "graph"]
    );
    let found = &pushed["version"]["contents"];
    assert_eq!(column(&found["parameters"], "name"), ["size", "region", "disk_gb"]);
    assert_eq!(column(&found["started"]["resources"], "name"), ["disk", "machine"]);
    assert_eq!(column(&found["stopped"]["resources"], "name"), ["disk"]);
    assert_eq!([&found["started"]["daily_cost"], &found["stopped"]["daily_cost"]], [5, 1]);

    let created =
        sandbox.json("workspace create w --template box --preset heavy --param disk_gb=20");
    assert_eq!(created["outputs"]["hostname"]["value"], "w.admin.example.com");
    let summary = |job: &Value| {
        json!([job["lifecycle"]["status"], job["lifecycle"]["daily_cost"], changes(job)])
    };
    assert_eq!(summary(&created), json!(["started", 18, [2, 0, 0]]));
    assert_eq!(summary(&sandbox.json("workspace stop w")), json!(["stopped", 2, [0, 0, 1]]));
    assert_eq!(sandbox.resources_in_state(), ["disk"]);
    let started = sandbox.json("workspace start w");
    assert_eq!(summary(&started), json!(["started", 18, [1, 0, 0]]));

    let timings = sandbox.json(&format!("job timings {}", text(&started["id"])));
    let timed = |stage: &str, action: &str, resource: &str| {
        items(&timings)
            .iter()
            .any(|it| it["stage"] == stage && it["action"] == action && it["resource"] == resource)
    };
    assert!(timed("init", "", "") && timed("graph", "", ""), "{timings:#}");
    assert!(
        timed("plan", "refresh", "terraform_data.disk")
            && timed("apply", "create", "terraform_data.machine[0]")
    );

    assert_eq!(
        summary(&sandbox.json("workspace delete w --auto-approve")),
        json!(["deleted", 0, [0, 0, 2]])
    );
    assert_eq!(
        column(&sandbox.json("workspace builds w"), "action"),
        ["delete", "start", "stop", "create"]
    );
    assert_eq!(sandbox.json("workspace list"), json!([]));
    sandbox.assert_nothing_left();
}

#[test]
fn bad_parameter_starts_no_job_and_a_dry_run_changes_nothing() {
    let sandbox = Sandbox::with_devbox(TERRAFORM);
    sandbox.json("template push box root");
    let dry = sandbox.json("workspace create w --template box --param size=large --dry-run");
    assert_eq!(
        (changes(&dry), &dry["daily_cost"], &dry["awaiting_approval"]),
        ([2, 0, 0], &json!(17), &json!(false))
    );
    sandbox.run(&format!("apply --plan {}", text(&dry["id"]))).fails("template");
    sandbox.json("workspace create w --template box --param disk_gb=30");

    for (flags, cause) in [
        ("size=huge", "the options are small, large"),
        ("colour=red", "it has `size`, `region`, `disk_gb`"),
        ("region=us", "it is immutable"),
        ("disk_gb=20", "can only rise"),
        ("disk_gb=35", "Disks come in steps of 10 GB."),
        ("disk_gb=1000", "the most is 200"),
    ] {
        sandbox.run(&format!("workspace update w --param {flags}")).fails(cause);
    }
    sandbox.run("workspace delete w").fails("needs approval");
    sandbox.run("workspace schedule w --stop-at 18:00").fails("five fields");
    assert_eq!(sandbox.job_count(), 3);

    let dry = sandbox.run("workspace update w --param size=large --dry-run").exits(0);
    assert_has(
        &dry.stdout,
        r#"the build replaces terraform_data.machine[0] (triggers_replace: "small" -> "large")"#,
    );
    assert_eq!(changes(&sandbox.json("workspace delete w --dry-run")), [0, 0, 2]);
    assert_eq!(sandbox.json("workspace show w")["lifecycle"]["parameters"]["size"], "small");

    sandbox.json("workspace delete w --orphan --yes");
    assert_has(&sandbox.run("state pull --workspace w --version 1").exits(0).stdout, "machine");
    assert_eq!(sandbox.json("budget show")["spent"], 0);
}

#[test]
fn at_a_terminal_each_value_is_asked_for_until_it_will_do() {
    let root = "variable name {}\nvariable ports {\n type = list(number)\n default = [22]\n}\n\
        output all { value = \"${var.name} ${jsonencode(var.ports)}\" }";
    let sandbox = Sandbox::with_root(TERRAFORM, root);
    sandbox.json("template push box root");
    sandbox.run("workspace create w --template box").fails("parameter `name` needs a value");

    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut command = sandbox.command(&["workspace", "create", "w", "--template", "box"]);
    let (running, mut keyboard) =
        (Running::start(command.stdin(terminal.slave)), File::from(terminal.master));
    write!(keyboard, "\n${{\"x\"}} é\n80\n\n").unwrap();
    let ran = running.finish().exits(0);
    assert!(
        ran.stderr.contains("it needs a value") && ran.stderr.contains("it must be a list in JSON"),
        "{ran:?}"
    );
    assert_has(&ran.stdout, r#"all = "${\"x\"} é [22]""#);
}

#[test]
fn new_values_replace_a_persistent_resource_only_when_that_is_approved() {
    let root = "variable tfleet_start_count { type = number }\n\
        variable zone { default = \"a\" }\nvariable image { default = \"a\" }\n\
        resource terraform_data disk { triggers_replace = var.zone }\n\
        resource terraform_data machine {\n count = var.tfleet_start_count\n triggers_replace = var.image\n}";
    let sandbox = Sandbox::with_root(TERRAFORM, root);
    sandbox.json("template push box root");
    sandbox.json("workspace create w --template box");
    assert_eq!(changes(&sandbox.json("workspace update w --param image=b")), [1, 0, 1]);
    let state = sandbox.json("state list --workspace w");
    for verb in ["update", "start"] {
        let ran = sandbox.run(&format!("workspace {verb} w --param zone=b"));
        assert_has(
            &ran.fails("persistent resources: terraform_data.disk").stderr,
            "--auto-approve",
        );
    }
    assert_eq!(sandbox.json("state list --workspace w"), state);

    let terminal = nix::pty::openpty(None, None).unwrap();
    let mut command = sandbox.command(&["workspace", "update", "w", "--param", "zone=b"]);
    let (running, mut keyboard) =
        (Running::start(command.stdin(terminal.slave)), File::from(terminal.master));
    writeln!(keyboard, "yes").unwrap();
    assert_has(&running.finish().exits(0).stderr, "destroys or replaces terraform_data.disk");
    assert_eq!(sandbox.json("workspace show w")["lifecycle"]["parameters"]["zone"], "b");
    assert_eq!(changes(&sandbox.json("workspace update w --param zone=c --yes")), [1, 0, 1]);
}

#[test]
fn build_whose_agent_is_killed_is_recovered_and_then_deleted() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    let slow = provisioned("slow", &sandbox.gate(), "depends_on = [terraform_data.first]");
    sandbox.write(
        "root/main.tf",
        format!("variable key {{}}\nresource terraform_data first {{ input = var.key }}\n{slow}"),
    );
    let server = sandbox.serve("");
    sandbox.json("template push box root --var key=fixed");
    let job = sandbox.json("workspace create w --template box --detach");
    sandbox.wait_at_gate();
    sandbox.signal(" agent ", nix::sys::signal::Signal::SIGKILL);
    sandbox.run(&format!("job wait {}", text(&job["id"]))).fails("lost");
    server.wait_for_zero_runners();

    assert_eq!(sandbox.json("workspace show w")["lifecycle"]["status"], "failed");
    sandbox.run("workspace delete w --yes").fails("workspace recover w");
    sandbox.json("workspace recover w --resume");
    assert_eq!(sandbox.json("workspace delete w --yes")["lifecycle"]["status"], "deleted");
}
