//! What a new sandbox gets from earlier jobs, and how it applies.

use walkdir::WalkDir;

use super::OFF;
use crate::support::*;

on_both_engines!(
    provider_is_unpacked_once_and_no_job_can_change_it,
    apply_is_the_same_through_the_proxy_which_no_provisioner_inherits,
);

fn serve(sandbox: &mut Sandbox, more: &str) -> Server {
    let real = format!("network = 'host'\nread_only = [{:?}]", tool("engines/plugins"));
    sandbox.serve(&(sandbox.pool(Isolation::Sandbox, &real) + more))
}

fn provider_is_unpacked_once_and_no_job_can_change_it(engine: Engine) {
    let tamper =
        "cd -P .terraform/providers/*/acme/null/*/*; pwd; touch new || echo refused-$((1+1))";
    let root =
        Registry::ROOT.replace("registry.example.test/", "") + &provisioned("tamper", tamper, "");
    let mut sandbox = Sandbox::with_root(engine, &root);
    let _registry = Registry::start(&sandbox);
    sandbox.by_hand(engine.binary, "root", &["providers", "lock"]);
    let _server = serve(&mut sandbox, "");
    for workspace in ["a", "b"] {
        let log = sandbox
            .run(&format!("apply root --workspace {workspace} --auto-approve"))
            .exits(0)
            .all();
        assert_has(&log, "(local-exec): /run/tfleet-providers/");
        assert_has(&log, "refused-2");
    }
    assert_eq!(sandbox.path("../home/engines/unpacked").read_dir().unwrap().count(), 1);
}

#[test]
fn schemas_reach_a_new_sandbox_unless_the_roots_code_could_have_made_them() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, "resource null_resource it {}");
    let cached = |sandbox: &Sandbox| {
        let blobs = WalkDir::new(sandbox.path("../home/blobs")).into_iter().flatten();
        blobs
            .filter(|it| it.file_type().is_file() && it.path().iter().any(|part| part == "cache"))
            .count()
    };
    let hook = |when| {
        format!(
            "[[hooks]]\nname = 'h'\nwhen = '{when}'\nrun = 'echo \"entries: $(ls $HOME/../engines/memo | wc -l)\"'\n"
        )
    };
    let mut server = serve(&mut sandbox, &hook("before_init"));
    sandbox.plan("");
    assert_eq!(cached(&sandbox), 0);

    let pool = sandbox.pool(Isolation::Sandbox, "");
    sandbox.reload(&mut server, &(pool + &hook("after_init")), "reloaded");
    // The engine's version, and the provider's protocol, schemas and identities.
    assert_has(&sandbox.run("plan root --workspace w").exits(0).all(), "entries: 4");
    assert_eq!(cached(&sandbox), 1);
    // This job may not add schemas, so it can only have fetched them.
    let pool = sandbox.pool(Isolation::Sandbox, "");
    sandbox.reload(
        &mut server,
        &(pool + &hook("after_init") + "[[hooks]]\nname = 'g'\nwhen = 'before_init'\nrun = ':'"),
        "reloaded",
    );
    assert_has(&sandbox.run("plan root --workspace other").exits(0).all(), "entries: 4");
}

fn apply_is_the_same_through_the_proxy_which_no_provisioner_inherits(engine: Engine) {
    // The file is read during the apply, by the provider whose environment it is.
    let root = r#"resource "local_file" "it" {
      filename = "it.txt"
      content  = "one"
    }
    data "local_file" "environment" {
      filename   = "/proc/self/environ"
      depends_on = [local_file.it]
    }
    output "by_proxy" { value = strcontains(data.local_file.environment.content, "TFLEET_HELPER") }"#;
    let [fast, plain] = ["", OFF].map(|config| {
        let mut sandbox = Sandbox::with_root(engine, root);
        let _server = serve(&mut sandbox, config);
        assert_eq!(sandbox.apply("")["outputs"]["by_proxy"]["value"], config != OFF);
        sandbox.write(
            "root/main.tf",
            "resource local_file it {\n filename = \"it.txt\"\n content = \"two\"\n}",
        );
        sandbox.apply("");
        sandbox.write(
            "root/more.tf",
            "resource local_file more {\n filename = \"more.txt\"\n content = local_file.it.id\n}",
        );
        let outcome = sandbox.outcome_of_apply();
        sandbox
            .write("root/nested.tf", provisioned("nested", "test -z $TF_REATTACH_PROVIDERS", ""));
        sandbox.apply("");
        outcome
    });
    assert_eq!(fast, plain);
}
