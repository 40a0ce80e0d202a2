//! Moving a fleet from one store to another.

use serde_json::json;

use crate::site::Site;
use crate::support::*;

#[test]
fn fleet_moves_from_sqlite_to_postgres_and_back() {
    let keyed = "variable key { sensitive = true }\noutput length { value = nonsensitive(length(var.key)) }";
    let mut laptop = Sandbox::with_root(TERRAFORM, keyed);
    laptop.install("age-keygen", &tool("policy/bin/age-keygen"));
    laptop.by_hand("age-keygen", "", &["-o", "key"]);
    Running::start(laptop.command(&["secret", "set", "key"]).stdin(laptop.typing("stored-secret")))
        .finish()
        .exits(0);
    let job = laptop.apply("");
    let bob = laptop.json("token create bob --role applier")["token"].take();
    laptop.json("backup first.tfleet");
    let restore = format!("restore {} --server", laptop.path("first.tfleet").display());

    let site = Site::with_servers(2, json!({}));
    site.write("root/main.tf", keyed.to_owned() + ECHO);
    site.json(&restore);
    site.run(&restore).fails("has workspaces or variables already");
    site.run("apply root --workspace w --auto-approve").fails("restored from a backup");
    site.json("unfreeze --all-teams");
    assert_has(&site.log(text(&job["id"])), "Apply complete");
    site.json("key rotate variables");
    let listed = Running::start(site.command(&["job", "list"]).env("TFLEET_TOKEN", text(&bob)))
        .finish()
        .exits(0);
    assert_has(&listed.stdout, text(&job["id"]));
    // The other server may have the earlier keys for a few seconds more.
    wait_until("the rotation is over", || site.json("key list")[2]["active"] == 1);
    assert_eq!(site.apply("")["outputs"]["length"]["value"], 13);

    let (second, recipient) = (
        laptop.path("second.age").display().to_string(),
        laptop.by_hand("age-keygen", "", &["-y", "key"]),
    );
    site.run(&format!("backup {second} --server")).exits(64);
    site.json(&format!("backup {second} --server --recipient {recipient}"));
    laptop.set("TFLEET_HOME", laptop.path("../new"));
    laptop.json("restore second.age --identity key");
    laptop.json("unfreeze --all-teams");
    assert_eq!(laptop.resources_in_state(), ["echo"]);
    assert_eq!(laptop.apply("")["outputs"]["length"]["value"], 13);
    assert_eq!(items(&laptop.json("state list --workspace w")).len(), 3);
    laptop.run("doctor").exits(0);
}
