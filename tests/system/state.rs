//! Managed state: pushes, versions, and which workspace a root gets.

use serde_json::json;

use crate::support::*;

on_both_engines!(
    state_lying_in_the_root_is_refused_until_it_is_pushed,
    local_backend_gets_managed_state_and_its_own_path_is_left_alone,
    each_cli_workspace_has_a_state_of_its_own,
);
on_all_engines!(last_resource_of_a_provider_can_be_removed);

fn last_resource_of_a_provider_can_be_removed(engine: Engine) {
    let local = "terraform {\n backend \"local\" {}\n}\n";
    for (backend, cli_workspace) in [("", "default"), (local, "default"), (local, "staging")] {
        let mut sandbox =
            Sandbox::with_root(engine, &format!("{backend}resource null_resource it {{}}"));
        sandbox.set("TF_WORKSPACE", cli_workspace);
        sandbox.apply("");
        sandbox.write("root/main.tf", format!("{backend}locals {{}}"));
        let plan = sandbox.plan("");
        assert_eq!(changes(&sandbox.json(&format!("apply --plan {plan}"))), [0, 0, 1]);
    }
}

fn state_lying_in_the_root_is_refused_until_it_is_pushed(engine: Engine) {
    let sandbox = Sandbox::with_root(engine, ECHO);
    sandbox.by_hand(engine.binary, "root", &["apply", "-auto-approve"]);
    let by_hand = sandbox.read("root/terraform.tfstate");
    let refused = sandbox.run("apply root --workspace w --auto-approve").fails("tfleet state push");
    assert_eq!(sandbox.json("job list"), json!([]));

    let suggested =
        refused.stderr.split('`').find_map(|part| part.strip_prefix("tfleet ")).unwrap();
    sandbox.run(suggested).exits(0);
    assert_eq!(sandbox.run("state pull --workspace w").exits(0).stdout, by_hand);
    assert_eq!(changes(&sandbox.apply("--var value=second")), [0, 1, 0]);
    assert_eq!(sandbox.read("root/terraform.tfstate"), by_hand);

    sandbox.by_hand(engine.binary, "root", &["apply", "-auto-approve", "-var=value=diverged"]);
    sandbox.run("plan root --workspace w").fails("there is a state in");
}

fn local_backend_gets_managed_state_and_its_own_path_is_left_alone(engine: Engine) {
    let sandbox = Sandbox::new(engine);
    let own = sandbox.path("elsewhere.tfstate");
    sandbox.write(
        "root/main.tf",
        format!("terraform {{\nbackend \"local\" {{ path = {own:?} }}\n}}{ECHO}"),
    );
    let by_hand: [&[&str]; 4] = [
        &["init"],
        &["workspace", "new", "other"],
        &["apply", "-auto-approve"],
        &["workspace", "select", "default"],
    ];
    by_hand.iter().for_each(|args| drop(sandbox.by_hand(engine.binary, "root", args)));
    sandbox.apply("");
    assert_eq!(
        changes(&sandbox.json(&format!("apply --plan {}", sandbox.plan("--var value=2")))),
        [0, 1, 0]
    );
    assert!(!own.exists());

    sandbox.write("elsewhere.tfstate", sandbox.run("state pull --workspace w --version 1").stdout);
    sandbox.run("plan root --workspace w").fails("elsewhere.tfstate");
}

fn each_cli_workspace_has_a_state_of_its_own(engine: Engine) {
    let mut sandbox = Sandbox::with_root(
        engine,
        "resource \"terraform_data\" \"a\" {}\noutput \"in\" { value = terraform.workspace }",
    );
    let apply = |sandbox: &Sandbox| {
        let job = sandbox.json("apply root --auto-approve");
        (text(&job["outputs"]["in"]["value"]).to_owned(), changes(&job)[0])
    };
    assert_eq!(apply(&sandbox), ("default".into(), 1));
    sandbox.by_hand(engine.binary, "root", &["workspace", "new", "selected"]);
    assert_eq!(apply(&sandbox), ("selected".into(), 1));
    sandbox.set("TF_WORKSPACE", "staging");
    assert_eq!([apply(&sandbox), apply(&sandbox)], [("staging".into(), 1), ("staging".into(), 0)]);

    sandbox.apply("");
    sandbox
        .run("plan root --workspace w --cli-workspace other")
        .fails("holds the CLI workspace `staging`");
}

#[test]
fn every_version_is_kept_and_a_bad_push_changes_nothing() {
    let sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    sandbox.apply("");
    let first = sandbox.run("state pull --workspace w").exits(0).stdout;
    sandbox.apply("--var value=second");

    // Encode the file as PowerShell's `>` does.
    sandbox.write(
        "first.json",
        format!("\u{feff}{first}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    sandbox.write("cut.json", &first[..first.len() / 2]);
    sandbox.run("state push first.json --workspace w").fails("lower than the current");
    sandbox.run("state push cut.json --workspace w --force").fails("not a state file");
    sandbox.run("state push missing.json --workspace w").fails("missing.json");
    assert_eq!(column(&sandbox.json("state list --workspace w"), "kind"), ["final", "final"]);

    assert_eq!(sandbox.json("state push first.json --workspace w --force")["version"], 3);
    assert_eq!(sandbox.run("state pull --workspace w").stdout, first);
    assert_has(&sandbox.run("state pull --workspace w --version 2").exits(0).stdout, "second");
}

#[test]
fn roots_of_the_same_name_never_share_a_state_and_a_changed_default_is_noticed() {
    let sandbox = Sandbox::new(TERRAFORM);
    for root in ["a/prod", "b/prod"] {
        sandbox.write(&format!("{root}/main.tf"), ECHO);
        assert_eq!(changes(&sandbox.json(&format!("apply {root} --auto-approve"))), [1, 0, 0]);
    }
    assert_eq!(items(&sandbox.json("-chdir=a/prod state list")).len(), 1);
    sandbox.commit("");
    sandbox.run("apply a/prod --auto-approve").fails("go on with --workspace prod-");
}

#[test]
fn roots_that_only_seem_to_be_one_do_not_share_a_default_state() {
    let sandbox = Sandbox::new(TERRAFORM);
    sandbox.write("stack/main.tf", format!("terraform {{\nbackend \"local\" {{}}\n}}{ECHO}"));
    sandbox.commit("stack");
    sandbox.write("live/README", "");
    sandbox.commit("live");
    for name in ["dev", "prod"] {
        sandbox.by_hand(
            "git",
            "live",
            &["-c", "protocol.file.allow=always", "submodule", "add", "../stack", name],
        );
        assert_eq!(changes(&sandbox.json(&format!("apply live/{name} --auto-approve"))), [1, 0, 0]);
    }
    sandbox.run("plan stack --backend-config path=dev.tfstate").fails("its own --workspace");
    sandbox.json("plan stack --backend-config path=dev.tfstate --workspace dev");
}

#[test]
fn pulled_copy_may_lie_in_the_root_and_a_push_needs_a_root_or_a_name() {
    let sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    sandbox.apply("");
    sandbox.write("root/terraform.tfstate", sandbox.run("state pull --workspace w").stdout);
    sandbox.plan("--detailed-exitcode");
    sandbox.run("state push root/terraform.tfstate").fails("name the --workspace");
}
