//! Rotating the fleet's keys, and encrypting a backup.

use nix::sys::signal::Signal;

use super::Company;
use crate::support::*;

impl Company {
    /// Rotates a key, and waits until the new version is in use.
    pub(super) fn rotate(&self, kind: &str) {
        let newest =
            items(&self.json(&format!("key rotate {kind} --after 10s"))[0]["versions"]).len() - 1;
        wait_until("the new key is in use", || {
            items(&self.server.get("key-rings"))
                .iter()
                .any(|it| it["kind"] == kind && it["active"] == newest)
        });
    }
}

#[test]
fn job_that_runs_through_a_rotation_succeeds_and_nothing_stored_is_lost() {
    let sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    sandbox.write("slow/main.tf", provisioned("slow", &sandbox.gate(), ""));
    let check = "variable key { sensitive = true }\noutput length { value = nonsensitive(length(var.key)) }";
    sandbox.write("keyed/main.tf", check);
    let company = Company::start_in(sandbox, "");
    company.keep_secret("key --workspace stored", "stored-secret");
    company.json("template push box keyed --var key=of-the-template");
    company.json("workspace drift w --every 1d");
    company.apply("--var value=given");
    let slow = company.start("apply slow --workspace slow --auto-approve");
    company.wait_at_gate();

    company.run_as("dana", "key list").exits(0);
    company.run_as("alice", "key rotate signing").fails("rotate a key");
    company.json("key rotate variables");
    company.run("key retire variables").fails("takes over only at");
    company.rotate("signing");
    company.open_gate();
    slow.finish().exits(0);

    for (kind, first) in [("signing", "server-key"), ("variables", "variables-key")] {
        assert_eq!(items(&company.json(&format!("key retire {kind}"))[0]["versions"]).len(), 1);
        assert!(!company.path(&format!("../home/secrets/{first}")).exists());
    }
    let Company { server, mut sandbox, .. } = company;
    server.end(Signal::SIGTERM);
    let _server = sandbox.serve("");
    assert_eq!(
        sandbox.json("apply keyed --workspace stored --auto-approve")["outputs"]["length"]["value"],
        13
    );
    assert_eq!(
        sandbox.json("workspace create mine --template box")["outputs"]["length"]["value"],
        15
    );
    assert_eq!(sandbox.json("workspace drift w --check")["status"], "in_sync");
    sandbox.run("doctor").exits(0);
}

#[test]
fn encrypted_backup_opens_only_with_its_key_and_also_with_age_itself() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    ["age", "age-keygen"]
        .iter()
        .for_each(|name| sandbox.install(name, &tool(&format!("policy/bin/{name}"))));
    let [ours, _] = ["ours", "other"].map(|file| {
        sandbox.by_hand("age-keygen", "", &["-o", file]);
        sandbox.by_hand("age-keygen", "", &["-y", file])
    });
    sandbox.apply("");
    let private = sandbox.read("ours").lines().last().unwrap().to_owned();
    assert!(
        !sandbox
            .run(&format!("backup b --recipient {private}"))
            .fails("not an age public key")
            .all()
            .contains(&private)
    );
    sandbox.json(&format!("backup backup.age --recipient {ours}"));
    sandbox.by_hand(
        "age",
        "",
        &["--decrypt", "--identity", "ours", "--output", "plain", "backup.age"],
    );
    sandbox.write("ours", format!("\u{feff}{}", sandbox.read("ours").replace('\n', "\r\n")));
    let whole = std::fs::read(sandbox.path("backup.age")).unwrap();
    sandbox.write("cut.age", &whole[..whole.len() - 1]);

    sandbox.set("TFLEET_HOME", sandbox.path("../second"));
    sandbox.run("restore backup.age").fails("--identity");
    sandbox.run("restore backup.age --identity other").fails("No matching keys");
    sandbox.run("restore cut.age --identity ours").fails("cut.age");
    for (home, file) in [("../second", "backup.age --identity ours"), ("../third", "plain")] {
        sandbox.set("TFLEET_HOME", sandbox.path(home));
        sandbox.json(&format!("restore {file}"));
        assert_eq!(sandbox.resources_in_state(), ["echo"]);
    }
}
