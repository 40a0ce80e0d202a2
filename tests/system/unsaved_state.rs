//! Applies whose engine could not save its state, or had not saved it yet.

use nix::sys::signal::Signal;

use crate::support::*;

const APPLY: &str = "apply root --workspace w --auto-approve";
const PASSWORD: &str = "resource \"random_password\" \"p\" { length = 20 }\n";

/// Asserts that the apply failed on a full disk, and that no part of the state was printed.
#[track_caller]
fn assert_disk_is_full(sandbox: &Sandbox, apply: Ran) {
    let mut shown = apply.fails("disk is full").all();
    let job = &sandbox.json("job list")[0];
    shown += &sandbox.run(&format!("job logs {}", text(&job["id"]))).all();
    for part in ["state dump", "lineage", "$2a$", "PADPAD"] {
        assert!(!format!("{shown}{job}").contains(part), "{part} is in:\n{shown:.3000}");
    }
}

/// A resource with a long value that only the state has.
fn large(after: &str) -> String {
    let input = format!(r#"replace(format("%200000s", {after}.id), " ", "PAD")"#);
    format!("resource \"terraform_data\" \"large\" {{ input = {input} }}\n")
}

#[test]
fn disk_that_fills_mid_apply_is_named_and_no_state_is_logged() {
    // Reserve some space for the engine's output, so that the start of its state dump is written.
    let fill =
        "fallocate -n -l 64K /proc/$PPID/fd/1; for n in $(seq 9); do cat /dev/zero >$n; done; true";
    let fill = provisioned("fill", fill, "depends_on = [random_password.p]");
    let main = [PASSWORD, &fill, &large("terraform_data.fill")].concat();
    let sandbox = Sandbox::with_root(TERRAFORM, &main);
    sandbox.install("fallocate", &on_path("fallocate"));
    sandbox.write("../home/work/.keep", "");
    let mut apply = sandbox.program(tool("runners/bin/bwrap"), &["--dev-bind", "/", "/"]);
    apply.args(["--size", "100000000", "--tmpfs"]).arg(sandbox.path("../home/work"));
    apply.arg(env!("CARGO_BIN_EXE_tfleet")).args(APPLY.split(' '));
    assert_disk_is_full(&sandbox, Running::start(&mut apply).finish());
}

#[test]
fn state_dump_that_comes_in_pieces_is_not_logged_and_applies_stop() {
    let main = format!("resource \"terraform_data\" \"a\" {{}}\n{}", large("terraform_data.a"));
    let sandbox = Sandbox::with_root(TOFU, &main);
    // Only the engine's own directory is small.
    let (bwrap, tofu) = (tool("runners/bin/bwrap"), TOFU.path());
    let small = r#"--dev-bind / / --size 65536 --tmpfs "$PWD" --chdir "$PWD""#;
    sandbox.intercept("tofu", "apply", &format!(r#"exec {bwrap:?} {small} {tofu:?} "$@""#));
    assert_disk_is_full(&sandbox, sandbox.run(APPLY));
    sandbox.run(APPLY).fails("workspace recover w");
}

fn tofu_at_a_slow_resource(others: &str, after: &str) -> (Sandbox, Running) {
    let sandbox = Sandbox::new(TOFU);
    let slow = provisioned("slow", &sandbox.gate(), &format!("depends_on = [{after}]"));
    sandbox.write("root/main.tf", format!("{others}{slow}"));
    let mut apply = sandbox.start(APPLY);
    sandbox.wait_at_gate();
    apply.wait_to_see("terraform_data.slow: Creating");
    (sandbox, apply)
}

#[test]
fn forced_cancel_lets_opentofu_save_what_it_has_made() {
    let (sandbox, apply) = tofu_at_a_slow_resource(PASSWORD, "random_password.p");
    sandbox.json(&format!("job cancel --force {}", text(&sandbox.json("job list")[0]["id"])));
    apply.finish();
    assert!(sandbox.resources_in_state().contains(&"p".into()));
}

#[test]
fn ready_imports_are_only_those_that_bring_a_resource_back() {
    let others = r#"
        resource "random_pet" "a" {}
        resource "random_uuid" "a" {}
        resource "terraform_data" "a" {}
    "#;
    let after = "random_password.p, random_pet.a, random_uuid.a, terraform_data.a";
    let (sandbox, apply) = tofu_at_a_slow_resource(&format!("{PASSWORD}{others}"), after);
    sandbox.signal("tofu apply", Signal::SIGKILL);
    apply.finish().fails("SIGKILL");

    let report = sandbox.json("workspace recover w --imports root/imports.tf --resume");
    assert_eq!(items(&report["missing"]).len(), 5);
    assert!(!sandbox.read("root/imports.tf").contains("none"));
    let plan = sandbox.run("plan root --workspace w").exits(0).stdout;
    assert_has(&plan, "2 to import, 3 to add, 0 to change, 0 to destroy");
}
