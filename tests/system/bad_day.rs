//! Rolling back, editing a state, freezing, and the locks that dead runners leave on S3.

use std::collections::BTreeSet;
use std::net::TcpStream;

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tfleet_test_loopback::ReservedPort;

use crate::support::*;

on_all_engines!(managed_state_is_moved_removed_and_rolled_back);
on_both_engines!(
    apply_that_dies_on_s3_is_unlocked_imported_and_resumed,
    lock_of_a_runner_that_died_planning_is_called_orphaned,
);

const APPLY: &str = "apply root --workspace w --auto-approve";
const ROOT: &str = "--dir root --workspace w";

fn managed_state_is_moved_removed_and_rolled_back(engine: Engine) {
    let sandbox =
        Sandbox::with_root(engine, &format!("{ECHO}resource \"terraform_data\" \"other\" {{}}"));
    sandbox.apply("");
    let stale = sandbox.plan("--var value=2");
    let moved = sandbox.json(&format!("state mv terraform_data.other terraform_data.moved {ROOT}"));
    assert_eq!((text(&moved["operation"]), &moved["sequence"]), ("edit_state", &json!(2)));
    assert_eq!(sandbox.resources_in_state(), ["echo", "moved"]);
    sandbox.run(&format!("apply --plan {stale}")).fails("is stale");

    let fresh = sandbox.plan("--var value=2");
    sandbox
        .run(&format!("state rm terraform_data.echo terraform_data.move {ROOT}"))
        .fails("nothing at terraform_data.move");
    sandbox
        .run(&format!("state mv terraform_data.echo[a] terraform_data.b {ROOT}"))
        .fails("quote an address");
    sandbox.run("state rm a.b --dir root --workspace typo").fails("has no state");
    assert_eq!(sandbox.json(&format!("job show {fresh}"))["awaiting_approval"], true);
    sandbox.run(&format!("state rm {ROOT} -- -state=x")).fails("is not an address");
    sandbox.run(&format!("force-unlock 1234 {ROOT}")).fails("no backend to push to or unlock");
    sandbox.json(&format!("state rm terraform_data.moved terraform_data.echo {ROOT}"));
    assert_eq!(sandbox.resources_in_state(), [""; 0]);

    sandbox.write("undone.json", sandbox.state_of("w").to_string());
    let restored = sandbox.json("state rollback 1 --workspace w");
    sandbox.run("state push undone.json --workspace w").fails("lower than the current");
    assert_eq!((&restored["version"], text(&restored["kind"])), (&json!(4), "restored"));
    assert_eq!(changes(&sandbox.apply("--var value=3")), [0, 1, 0]);
    sandbox.run("state rollback 9 --workspace w").fails("no state version 9");
}

#[test]
fn freeze_stops_applies_from_the_command_and_lets_plans_and_edits_by() {
    let sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    sandbox.apply("");
    sandbox.run("freeze").exits(64);
    assert_has(&sandbox.run("freeze W* --reason typo").exits(0).stderr, "matches no workspace");
    sandbox.json("unfreeze W*");
    sandbox.json("freeze w* --reason incident-42");
    let plan = sandbox.plan("--var value=2");
    for refused in
        [APPLY, "destroy root --workspace w --auto-approve", &format!("apply --plan {plan}")]
    {
        sandbox.run(refused).fails("incident-42");
    }
    sandbox.json("apply root --workspace other --auto-approve");
    sandbox.run("unfreeze").fails("no such freeze");
    assert_eq!(sandbox.json("freeze --list")[0]["by"], "admin");
    assert_eq!(sandbox.json("unfreeze w*"), json!([]));
    assert_eq!(changes(&sandbox.json(&format!("apply --plan {plan}"))), [0, 1, 0]);
}

/// An S3 emulator that holds a root's backend. It survives killing all the sandbox's processes.
struct Bucket {
    _emulator: Running,
    _home: Sandbox,
    url: String,
}

impl Bucket {
    fn start(sandbox: &Sandbox) -> Self {
        let (home, port) = (Sandbox::without_engine(), ReservedPort::any());
        let address = port.address();
        let (mut command, url) =
            (home.program(tool("emulators/bin/ministack"), &[]), format!("http://{address}"));
        command.envs([
            ("BIND_HOST", "127.0.0.1"),
            ("SFTP_ENABLED", "0"),
            ("IOT_MTLS_ENABLED", "0"),
        ]);
        command.env("GATEWAY_PORT", address.port().to_string()).env("TMPDIR", home.path(""));
        let bucket = Self { _emulator: Running::start(&mut command), _home: home, url };
        wait_until("S3 is up", || TcpStream::connect(address).is_ok());
        bucket.call("PUT", "");
        let backend = json!({"terraform": {"backend": {"s3": {
            "bucket": "states", "key": "app", "region": "us-east-1", "use_lockfile": true, "use_path_style": true,
            "skip_credentials_validation": true, "skip_requesting_account_id": true, "endpoints": {"s3": bucket.url},
        }}}});
        sandbox.write("root/backend.tf.json", backend.to_string());
        bucket
    }

    fn call(&self, method: &str, key: &str) -> Value {
        let mut curl = std::process::Command::new(on_path("curl"));
        curl.args([
            "--silent",
            "--noproxy",
            "*",
            "-X",
            method,
            &format!("{}/states{key}", self.url),
        ]);
        Running::start(&mut curl).finish().exits(0).stdout.parse().unwrap_or_default()
    }

    fn lock(&self) -> Option<String> {
        self.call("GET", "/app.tflock")["ID"].as_str().map(str::to_owned)
    }
}

const KEYS: &str = "--backend-config access_key=test --backend-config secret_key=test";

fn apply_that_dies_on_s3_is_unlocked_imported_and_resumed(engine: Engine) {
    let sandbox = Sandbox::new(engine);
    let bucket = Bucket::start(&sandbox);
    let second = provisioned("second", &sandbox.gate(), "depends_on = [terraform_data.first]");
    sandbox.write("root/main.tf", provisioned("first", &sandbox.making("first"), "") + &second);
    let command = sandbox.start(&format!("{APPLY} {KEYS}"));
    sandbox.wait_at_gate();
    sandbox.kill_at_once(|_| true);
    command.finish();
    sandbox.open_gate();

    // The very next command already sees the dead runner's job as settled.
    let report = sandbox.run("workspace recover w").exits(0).stdout;
    for part in
        ["was lost", "terraform_data.first   made", "terraform_data.second  begun", "--unlock"]
    {
        assert_has(&report, part);
    }
    assert!(bucket.lock().is_some());
    sandbox.json("workspace recover w --unlock");
    assert_eq!(bucket.lock(), None);
    let tainted = sandbox.recover("w", "root", &bucket.call("GET", "/app"));
    sandbox.apply(KEYS);
    assert_eq!(sandbox.made_twice(&tainted), BTreeSet::new());

    sandbox.json(&format!("state rm terraform_data.first {ROOT} {KEYS}"));
    assert_eq!(instances(&bucket.call("GET", "/app")).len(), 1);
    let saved = &sandbox.json("state list --workspace w")[0];
    assert_eq!((text(&saved["kind"]), &saved["resources"]), ("backup", &json!(2)));
}

fn lock_of_a_runner_that_died_planning_is_called_orphaned(engine: Engine) {
    let sandbox = Sandbox::new(engine);
    let (bucket, pipe) = (Bucket::start(&sandbox), sandbox.path("../pipe"));
    nix::unistd::mkfifo(&pipe, nix::sys::stat::Mode::S_IRWXU).unwrap();
    sandbox
        .write("root/main.tf", format!("data \"local_file\" \"slow\" {{ filename = {pipe:?} }}"));
    let mut command = sandbox.start(&format!("{APPLY} {KEYS}"));
    command.wait_to_see("data.local_file.slow: Re");
    let id = bucket.lock().unwrap();
    sandbox.kill_at_once(|line| !line.contains("tfleet apply"));
    command.finish().fails(&format!("tfleet force-unlock {id}"));

    sandbox.run(&format!("force-unlock wrong-id {ROOT} {KEYS}")).exits(1);
    assert_eq!(bucket.lock(), Some(id.clone()));
    sandbox.json(&format!("force-unlock {id} {ROOT} {KEYS}"));
    sandbox.write("root/main.tf", ECHO);
    assert_eq!(changes(&sandbox.apply(KEYS)), [1, 0, 0]);
    assert_eq!(sandbox.json("workspace show w")["dead_locker"], Value::Null);
}

#[test]
fn state_from_a_runner_that_was_given_up_can_be_taken() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    sandbox.write("root/main.tf", provisioned("slow", &sandbox.gate(), ""));
    let _server = sandbox.serve("");
    let job = sandbox.json(&format!("{APPLY} --detach"));
    sandbox.wait_at_gate();
    sandbox.signal("tfleet agent", Signal::SIGKILL);
    sandbox.run(&format!("job wait {}", text(&job["id"]))).exits(1);
    sandbox
        .write("empty.json", r#"{"version": 4, "lineage": "other", "serial": 1, "resources": []}"#);
    sandbox.json("state push empty.json --workspace w --force");
    assert_eq!(
        column(&sandbox.json("workspace recover w")["missing"], "address"),
        ["terraform_data.slow"]
    );

    sandbox.write("taken.tf", "mine");
    sandbox.run("workspace recover w --imports taken.tf --resume").fails("taken.tf");
    assert_eq!(sandbox.read("taken.tf"), "mine");
    let recovered = sandbox.json("workspace recover w --take-state 1 --resume");
    assert_eq!(
        (&recovered["missing"], sandbox.resources_in_state()),
        (&json!([]), vec!["slow".into()])
    );
    sandbox.run("workspace recover w --unlock").fails("no apply that was cut off");
}
