//! The disk space that states take.

use super::*;

/// Two megabytes of text in a resource, and then three steps that each wait for a file.
fn large_root(sandbox: &Sandbox) -> String {
    let mut root = String::from(
        "resource terraform_data step0 {\n triggers_replace = join(\"\\n\", [for i in range(1000) : \
         join(\",\", [for j in range(100) : \"subnet-${i}.${j}.example\"])])\n}\n",
    );
    for step in 1..=3 {
        let (gate, after) = (sandbox.path(&format!("../go{step}")), step - 1);
        let wait = format!("while [ ! -e {} ]; do sleep 0.05; done", gate.display());
        let after = format!("depends_on = [terraform_data.step{after}]");
        root += &provisioned(&format!("step{step}"), &wait, &after);
    }
    root
}

#[test]
fn long_apply_keeps_one_compressed_state() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    sandbox.write("root/main.tf", large_root(&sandbox));
    let _server = sandbox.serve("");
    let job = sandbox.json("apply root --workspace w --auto-approve --detach");
    let versions = || sandbox.json("state list --workspace w");
    for step in 1..=2 {
        wait_until("there is a newer checkpoint", || versions()[0]["resources"] == step);
        sandbox.write(&format!("../go{step}"), "");
    }
    sandbox.json("backup mid-apply.tfleet");
    sandbox.write("../go3", "");
    sandbox.json(&format!("job wait {}", text(&job["id"])));
    wait_until("only the final state is left", || {
        let kinds = versions();
        assert!(items(&kinds).len() < 3, "{kinds}");
        column(&kinds, "kind") == ["final"] && sandbox.stored("blobs/checkpoints").is_empty()
    });
    assert_eq!(sandbox.resources_in_state().len(), 4);

    let state = versions()[0]["size"].as_u64().unwrap();
    let size = |file: &PathBuf| file.metadata().unwrap().len();
    let all: u64 = sandbox.stored("blobs").iter().map(size).sum();
    assert!(state > 2_000_000 && all < state / 2, "{all} bytes for a state of {state}");

    let other = Sandbox::without_engine();
    other.json(&format!("restore {}", sandbox.path("mid-apply.tfleet").display()));
    assert!(other.resources_in_state().len() >= 2);
}
