//! The cache of providers and modules, against a registry that counts its downloads.

use std::fs;

use walkdir::WalkDir;

use crate::support::*;

on_all_engines!(provider_is_downloaded_once_for_a_lock_file_from_a_mac);
on_both_engines!(
    provider_that_the_lock_file_does_not_pin_is_refused_and_a_damaged_one_is_replaced,
    modules_are_kept_for_their_workspace_only_where_no_call_could_move,
);
// What this checks is tfleet's own doing, and the same on either engine.
on_engines!(kept_modules_do_not_hide_that_a_link_to_a_local_one_has_changed: tofu = TOFU);

const LOCK_FILE: &str = "root/.terraform.lock.hcl";
/// Writes a lock file whose only `h1:` hash is for macOS.
const LOCK_ON_A_MAC: [&str; 3] = ["providers", "lock", "-platform=darwin_arm64"];

fn locked(engine: Engine) -> (Sandbox, Registry) {
    let output = r#"output "lock" { value = sort(regexall("[hz][1h]:[^\"]+", file(".terraform.lock.hcl"))) }"#;
    let sandbox = Sandbox::with_root(engine, &format!("{}{output}", Registry::ROOT));
    let registry = Registry::start(&sandbox);
    sandbox.by_hand(engine.binary, "root", &LOCK_ON_A_MAC);
    registry.downloads();
    (sandbox, registry)
}

fn provider_is_downloaded_once_for_a_lock_file_from_a_mac(engine: Engine) {
    let (mut sandbox, registry) = locked(engine);
    sandbox.write(LOCK_FILE, sandbox.read(LOCK_FILE).replace('\n', "\r\n"));
    let first = sandbox.json("plan root --workspace w");
    assert_eq!(registry.downloads(), 1);
    let plans = ["a", "b", "c"].map(|name| sandbox.start(&format!("plan root --workspace {name}")));
    plans.into_iter().for_each(|plan| drop(plan.finish().exits(0)));
    sandbox.json(&format!("apply --plan {}", text(&first["id"])));
    assert_eq!(registry.downloads(), 0);

    sandbox.configure("[jobs]\nspeed_ups = false");
    assert_eq!(sandbox.json("plan root --workspace off")["outputs"], first["outputs"]);
    assert_eq!(registry.downloads(), 1);

    // A sandbox begins with an empty disk. The registry is on the host's loopback.
    let real = format!("network = 'host'\nread_only = [{:?}]", tool("engines/plugins"));
    let _server = sandbox.serve(&sandbox.pool(Isolation::Sandbox, &real));
    assert_eq!(sandbox.json("plan root --workspace new")["outputs"], first["outputs"]);
    assert_eq!(registry.downloads(), 0);
}

fn provider_that_the_lock_file_does_not_pin_is_refused_and_a_damaged_one_is_replaced(
    engine: Engine,
) {
    let (sandbox, registry) = locked(engine);
    sandbox.plan("");
    let shelved = WalkDir::new(sandbox.path("../home/engines/providers")).into_iter().flatten();
    let program =
        shelved.map(|it| it.into_path()).find(|it| it.ends_with("terraform-provider-null_v1.0.0"));
    let program = program.unwrap();
    assert!(program.metadata().unwrap().permissions().readonly());
    fs::remove_file(&program).unwrap();
    fs::write(&program, "damaged").unwrap();
    let downloads = [(); 3].map(|()| (registry.downloads(), sandbox.plan("")).0);
    assert_eq!((downloads, registry.downloads()), ([1, 1, 0], 0));

    // Empty the hash file, as a power loss might.
    fs::write(program.parent().unwrap().with_file_name("hash"), "").unwrap();
    sandbox.plan("");

    let lock = sandbox.read(LOCK_FILE);
    let other = |line: &str| match line.split_once("zh:") {
        Some((start, hash)) => format!("{start}zh:{}\",\n", tfleet_types::Digest::of(hash)),
        None => format!("{line}\n"),
    };
    sandbox.write(LOCK_FILE, lock.lines().map(other).collect::<String>());
    sandbox.run("plan root --workspace w").fails("checksums");
}

#[test]
fn kept_provider_does_not_pass_for_another_version_whose_lock_has_its_hashes() {
    let (sandbox, _registry) = locked(TERRAFORM);
    sandbox.plan("");
    for file in [LOCK_FILE, "root/main.tf"] {
        sandbox.write(file, sandbox.read(file).replace("\"1.0.0\"", "\"1.0.1\""));
    }
    sandbox.run("plan root --workspace w").fails("Failed to");
}

#[test]
fn lock_file_that_is_to_stay_as_it_is_gets_no_hash() {
    let (mut sandbox, _registry) = locked(TERRAFORM);
    sandbox.plan("");
    sandbox.set("TF_CLI_ARGS_init", "-lockfile=readonly");
    let outcome = || {
        let job = sandbox.run("plan root --workspace w --json").json();
        [job["status"].clone(), job["outputs"].clone()]
    };
    let with_speed_ups = outcome();
    sandbox.configure("[jobs]\nspeed_ups = false");
    assert_eq!(with_speed_ups, outcome());
}

#[test]
fn users_own_installation_rules_win_over_the_cache() {
    let (sandbox, registry) = locked(TERRAFORM);
    sandbox.plan("");
    let rules = "provider_installation {\n direct { exclude = [\"registry.example.test/*/*\"] }\n}";
    sandbox.write("../cli.tfrc", format!("{}{rules}", registry.cli_config));
    sandbox.run("plan root --workspace w").fails("Failed to query available provider packages");
    assert!(!sandbox.run("plan root --workspace w").all().contains("Downloading"));
}

fn modules_are_kept_for_their_workspace_only_where_no_call_could_move(engine: Engine) {
    let call = |name: &str, version: &str| {
        format!(
            "module \"m\" {{\n source = \"registry.example.test/acme/{name}/null\"\n version = \"{version}\"\n}}\n\
             output \"it\" {{ value = module.m.it }}"
        )
    };
    let sandbox = Sandbox::with_root(
        engine,
        "module \"own\" { source = \"./own\" }\noutput \"it\" { value = module.own.it }",
    );
    let registry = Registry::start(&sandbox);
    registry.publish_module("leaf", "output \"it\" { value = \"leaf\" }");
    registry.publish_module("firm", &call("leaf", "1.0.0"));
    registry.publish_module("loose", &call("leaf", "~> 1.0"));
    let downloads = |workspace: &str| {
        assert_eq!(
            sandbox.json(&format!("plan root --workspace {workspace}"))["outputs"]["it"]["value"],
            "leaf"
        );
        registry.downloads()
    };
    for (name, version, expected) in
        [("firm", "1.0.0", [2, 0, 2]), ("loose", "1.0.0", [2, 2, 2]), ("leaf", ">= 1", [1, 1, 1])]
    {
        sandbox.write("root/own/main.tf", call(name, version));
        assert_eq!(["a", "a", "b"].map(downloads), expected, "{name}");
    }
}

fn kept_modules_do_not_hide_that_a_link_to_a_local_one_has_changed(engine: Engine) {
    let root = "module own { source = \"./current\" }\noutput it { value = module.own.it }\n\
                module m {\n source = \"registry.example.test/acme/leaf/null\"\n version = \"1.0.0\"\n}";
    let sandbox = Sandbox::with_root(engine, root);
    let registry = Registry::start(&sandbox);
    registry.publish_module("leaf", "output it { value = 1 }");
    for version in ["v1", "v2"] {
        sandbox.write(
            &format!("root/{version}/main.tf"),
            format!("output it {{ value = {version:?} }}"),
        );
    }
    for version in ["v1", "v2"] {
        let _ = fs::remove_file(sandbox.path("root/current"));
        std::os::unix::fs::symlink(version, sandbox.path("root/current")).unwrap();
        assert_eq!(sandbox.json("plan root --workspace w")["outputs"]["it"]["value"], version);
    }
}
