//! Moving the local states of a repository.

use crate::support::*;

#[test]
fn every_local_state_becomes_its_roots_managed_state() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    let _server = sandbox.serve("");
    for dir in ["envs/a", "envs/b", "envs/never-applied"] {
        sandbox.write(&format!("{dir}/main.tf"), ECHO);
    }
    sandbox.write(".gitignore", ".terraform");
    sandbox.commit("");
    sandbox.by_hand("terraform", "envs/a", &["apply", "-auto-approve"]);
    sandbox.by_hand("terraform", "envs/b", &["workspace", "new", "blue"]);
    sandbox.by_hand("terraform", "envs/b", &["apply", "-auto-approve", "-var=value=other"]);
    sandbox.write("notes/old.tfstate", sandbox.read("envs/a/terraform.tfstate"));

    let dry = sandbox.run("migrate local --dry-run").exits(0).says("would be moved");
    assert_has(&dry.stderr, "old.tfstate was not moved");
    assert_eq!(items(&sandbox.json("workspace list")).len(), 0);
    let moved = sandbox.run("migrate local --verify --json").exits(2).json();
    assert_eq!(column(&moved["states"], "result"), ["moved"; 2]);
    assert_eq!(
        column(&moved["plans"], "result"),
        ["empty", "changes: 0 to add, 1 to change, 0 to destroy"]
    );

    sandbox.json("apply envs/a --auto-approve --var value=second");
    assert_eq!(column(&sandbox.json("migrate local")["states"], "result"), ["moved before"; 2]);
    sandbox.by_hand("terraform", "envs/a", &["apply", "-auto-approve", "-var=value=third"]);
    sandbox.run("migrate local").fails("has another state");
}
