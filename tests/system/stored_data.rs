//! Backups, export, and the data of earlier and later formats.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::json;

use crate::support::*;

#[test]
fn backup_of_a_running_server_restores_whole_and_frozen() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    sandbox.run("backup none.tfleet").fails("there is no data");
    let server = sandbox.serve("");
    let first = sandbox.apply("");
    sandbox.write("root/slow.tf", provisioned("slow", &sandbox.gate(), ""));
    let running = sandbox.json("apply root --workspace w --auto-approve --detach");
    sandbox.wait_at_gate();
    sandbox.json("backup all.tfleet");
    sandbox.run("backup all.tfleet").fails("is there already");
    sandbox.run("restore all.tfleet").fails("holds data already");

    let mut other = Sandbox::with_root(TERRAFORM, ECHO);
    let backup = fs::read(sandbox.path("all.tfleet")).unwrap();
    let mut flipped = backup.clone();
    *flipped.last_mut().unwrap() ^= 1;
    for damaged in [&backup[..backup.len() / 2], &flipped, b"text"] {
        other.write("damaged", damaged);
        other.run("restore damaged").fails("could not restore damaged");
    }
    other.write("all.tfleet", backup);
    other.json("restore all.tfleet");
    let restored = other.serve("[jobs]\nlease = '1s'");
    assert_eq!(restored.token, server.token);
    assert_eq!(other.json(&format!("job show {}", text(&first["id"]))), first);
    assert_has(&other.run(&format!("job logs {}", text(&first["id"]))).stdout, "Creation complete");
    assert_eq!(other.resources_in_state(), ["echo"]);
    other.run("apply root --workspace new --auto-approve").fails("restored from a backup");
    assert_eq!(other.json("workspace show w")["held_by"], running["id"]);
}

#[test]
fn export_writes_each_teams_states_as_the_engine_reads_them() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    let server = sandbox.serve("");
    sandbox.apply("");
    sandbox.write("state.json", sandbox.run("state pull --workspace w").stdout);
    sandbox.json("team create web");
    sandbox.set(
        "TFLEET_TOKEN",
        text(&sandbox.json("token create ann --team web --role admin")["token"]),
    );
    for number in 0..11 {
        sandbox.json(&format!("state push state.json --workspace w{number}"));
    }
    assert_eq!(items(&sandbox.json("export own")).len(), 11);

    sandbox.set("TFLEET_TOKEN", &server.token);
    assert_eq!(items(&sandbox.json("export all")).len(), 12);
    sandbox.run("export all").fails("is not empty");
    assert_eq!(sandbox.read("all/web/w9.tfstate"), sandbox.read("state.json"));
    assert_eq!(
        fs::metadata(sandbox.path("all/web/w9.tfstate")).unwrap().permissions().mode() & 0o777,
        0o600
    );
    fs::rename(sandbox.path("all/default/w.tfstate"), sandbox.path("root/terraform.tfstate"))
        .unwrap();
    sandbox.by_hand("terraform", "root", &["plan", "-detailed-exitcode"]);
}

#[test]
fn secrets_and_keys_of_format_1_open() {
    let mut sandbox = Sandbox::with_root(
        TERRAFORM,
        "variable value {}\noutput length { value = length(var.value) }",
    );
    sandbox.write("old.tfleet", include_bytes!("../fixtures/format-1-secrets.tfleet"));
    sandbox.json("restore old.tfleet");
    let _server =
        sandbox.serve("pools = [{}, { name = 'dc', provider = 'external', teams = ['default'] }]");
    assert_eq!(
        sandbox.json("plan root --workspace w")["outputs"]["length"]["value"],
        "stored-secret".len()
    );
    assert_eq!(sandbox.json("var list --workspace w")[1]["variables"][0]["value"], "1");
    assert_eq!(sandbox.json("runner key list")[0]["tags"], json!({"net": "dc"}));
    assert_eq!(column(&sandbox.json("pool list"), "mode"), ["open", "paused"]);
}

#[test]
fn templates_of_format_1_open_and_build() {
    let sandbox = Sandbox::new(TERRAFORM);
    sandbox.write("old.tfleet", include_bytes!("../fixtures/format-1-features.tfleet"));
    sandbox.json("restore old.tfleet");
    sandbox.json("unfreeze --all-teams");
    assert_eq!(column(&sandbox.json("workspace builds w"), "action"), ["create"]);
    assert_eq!(items(&sandbox.json("workspace list --owner prebuilds")).len(), 1);

    let stopped = sandbox.json("workspace stop w");
    assert_eq!(changes(&stopped), [0; 3]);
    assert_eq!(stopped["outputs"]["length"]["value"], "stored-secret".len());
    sandbox.json("workspace create second --template box --param value=2");
    sandbox
        .run("workspace create third --template box --param value=3")
        .fails("spends 4 of a daily budget of 4");
}

/// `fixtures/README.md` describes the fixture. Never regenerate it.
#[test]
fn data_of_format_1_opens_whole() {
    let sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    let fixture =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures/format-1.tfleet");
    fs::copy(fixture, sandbox.path("old.tfleet")).unwrap();
    sandbox.write(
        "../home/tfleet.toml",
        sandbox.read("../home/tfleet.toml") + "[jobs]\nretention = '36500d'",
    );
    sandbox.json("restore old.tfleet");

    let jobs = sandbox.json("job list");
    assert_eq!(
        column(&jobs, "status"),
        ["queued", "lost", "failed", "succeeded", "succeeded", "succeeded", "succeeded"]
    );
    for id in &column(&jobs, "id")[1..] {
        sandbox.json(&format!("job show {id}"));
        sandbox.run(&format!("job logs {id}")).exits(0);
    }
    assert_has(
        &sandbox.run(&format!("job plan {}", text(&jobs[3]["id"]))).stdout,
        "terraform_data.echo",
    );
    sandbox.json(&format!("job cancel {}", text(&jobs[3]["id"])));
    assert_eq!(column(&sandbox.json("workspace list"), "name"), ["bound", "broken", "lost", "w"]);
    assert_eq!(
        column(&sandbox.json("state list --workspace w"), "kind"),
        ["restored", "final", "final", "final"]
    );
    for version in 1..=4 {
        assert_eq!(
            sandbox.json(&format!("state pull --workspace w --version {version}"))["version"],
            4
        );
    }
    assert_eq!(
        column(&sandbox.json("workspace recover lost")["missing"], "address"),
        ["terraform_data.next"]
    );
    assert_eq!(column(&sandbox.json("team list"), "name"), ["default", "web"]);
    assert_eq!(column(&sandbox.json("token list"), "user"), ["admin"]);
    assert_eq!(
        sandbox.json("workspace show bound")["binding"],
        json!({"repository": "infra", "dir": ""})
    );
    assert_eq!(column(&sandbox.json("unfreeze --all-teams"), "glob"), ["prod-*"]);
    assert_eq!(changes(&sandbox.apply("")), [0; 3]);
}

#[test]
fn data_of_format_2_opens_whole() {
    let mut sandbox =
        Sandbox::with_root(TERRAFORM, "variable key {}\noutput length { value = length(var.key) }");
    sandbox.write("old.tfleet", include_bytes!("../fixtures/format-2.tfleet"));
    sandbox.json("restore old.tfleet");
    let rule = "[[approvals]]\nname = 'one'\nworkspaces = ['guarded']";
    let _server = sandbox.serve(&format!("[jobs]\nretention = '36500d'\n{rule}"));

    assert_eq!(column(&sandbox.json("workspace list"), "name"), ["app", "cloud", "guarded", "net"]);
    assert_eq!(column(&sandbox.json("state list --workspace net"), "kind"), ["final"; 2]);
    assert_eq!(sandbox.json("state pull --workspace net")["outputs"]["id"]["value"], "two");
    assert_eq!(
        column(&sandbox.json("search terraform_data"), "workspace"),
        ["app", "cloud", "net"]
    );
    let dependencies = sandbox.json("workspace dependencies");
    assert_eq!(column(&dependencies["edges"], "reader"), ["app", "cloud"]);
    assert_eq!(column(&dependencies["triggers"], "workspace"), ["app"]);
    assert_eq!(column(&sandbox.json("module list"), "version"), ["1.0.0"]);
    assert_eq!(column(&sandbox.json("policy list"), "name"), ["base"]);
    assert_eq!(sandbox.json("group list")[0]["members"], json!(["ann", "ben"]));
    assert_eq!(column(&sandbox.json("key list"), "kind"), ["signing", "identity", "variables"]);

    let jobs = sandbox.json("job list");
    assert_eq!(items(&jobs).len(), 8);
    for id in column(&jobs, "id") {
        sandbox.run(&format!("job logs {id}")).exits(0);
    }
    let guarded = sandbox.json("job list --workspace guarded");
    let review = &sandbox.json(&format!("job show {}", text(&guarded[0]["id"])))["review"];
    assert_eq!(review["rules"][0]["approved_by"], json!(["ben"]));
    assert_eq!(review["policy_override"]["reason"], "tested");
    let planned = sandbox.json("plan root --workspace app");
    assert_eq!(planned["outputs"]["length"]["value"], "stored-secret".len());
}

#[test]
fn data_of_a_newer_format_is_refused_untouched() {
    let sandbox = Sandbox::without_engine();
    sandbox.json("job list");
    let path = sandbox.path("../home/tfleet.db");
    rusqlite::Connection::open(&path).unwrap().execute_batch("PRAGMA user_version = 3").unwrap();
    let database = fs::read(&path).unwrap();
    for command in ["job list", "serve --listen 127.0.0.1:0"] {
        sandbox.run(command).fails("a newer tfleet made it");
    }
    assert!(fs::read(&path).unwrap() == database);

    sandbox.json("backup newer.tfleet");
    let other = Sandbox::without_engine();
    other
        .run(&format!("restore {}", sandbox.path("newer.tfleet").display()))
        .fails("a newer tfleet made it");
    assert!(!other.path("../home/tfleet.db").exists());
}

#[test]
fn audit_log_members_drift_and_declarations_of_format_1_open() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    sandbox.write("old.tfleet", include_bytes!("../fixtures/format-1-operations.tfleet"));
    sandbox.json("restore old.tfleet");
    let config = sandbox.pool(Isolation::Process, "")
        + "[jobs]\nretention = '36500d'\n[audit]\nretention = '36500d'";
    let server = sandbox.serve(&config);
    assert_eq!(column(&sandbox.json("audit --deed signed_in"), "actor"), ["admin"]);
    assert_eq!(server.get("teams/default/members")["members"], json!({"ann": "planner"}));
    let declaration = server.get("workspaces/w/declaration");
    assert_eq!([&declaration["manager"], &declaration["status"]], ["ci", "applied"]);
    let drift = sandbox.json("workspace drift w");
    assert_eq!((text(&drift["status"]), &drift["settings"]["correct"]), ("in_sync", &json!(true)));
    assert_eq!(sandbox.json("workspace drift w --check")["status"], "in_sync");
}
