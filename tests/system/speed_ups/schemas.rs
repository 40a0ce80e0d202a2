//! An engine that gets the schemas of only some types gives the same results.

use serde_json::{Value, json};

use super::OFF;
use crate::support::*;

on_both_engines!(
    types_that_only_a_move_an_import_a_module_or_the_state_names,
    misspelt_or_escaped_type_gives_what_the_engine_gives,
    google_and_azure_providers,
    state_keeps_its_provider_when_the_name_passes_to_another,
);

/// Runs `life` with and without the speed-ups, and returns its result.
fn same_either_way(engine: Engine, life: impl Fn(&mut Sandbox) -> Value) -> Value {
    let [fast, plain] = ["", OFF].map(|config| {
        let mut sandbox = Sandbox::new(engine);
        sandbox.configure(config);
        life(&mut sandbox)
    });
    assert_eq!(fast, plain);
    fast
}

fn types_that_only_a_move_an_import_a_module_or_the_state_names(engine: Engine) {
    let resource = |kind: &str, id: &str| {
        json!({
            "mode": "managed", "type": kind, "name": "old",
            "provider": format!("provider[\"registry.terraform.io/hashicorp/{}\"]", kind.split('_').next().unwrap()),
            "instances": [{"schema_version": 0, "attributes": {"id": id}}],
        })
    };
    let resources = [
        resource("null_resource", "1"),
        resource("random_pet", "a-b"),
        resource("random_uuid", "c"),
    ];
    let state = json!({"version": 4, "serial": 1, "lineage": "l", "terraform_version": "1.5.0", "outputs": {}, "resources": resources});
    let root = r#"terraform {
      required_providers { local = { source = "hashicorp/local" } }
    }
    moved {
      from = null_resource.old
      to   = terraform_data.new
    }
    resource "terraform_data" "new" {}
    removed {
      from = random_pet.old
      lifecycle { destroy = false }
    }
    import {
      to = module.m.random_integer.it
      id = "5,1,9"
    }
    module "m" { source = "./m" }
    ephemeral "random_password" "it" { length = 8 }
    output "has_module" { value = provider::local::direxists("m") }"#;
    let outcome = same_either_way(engine, |sandbox| {
        sandbox.write("root/main.tf", root);
        sandbox.write(
            "root/m/main.tf.json",
            json!({"resource": {"random_integer": {"it": {"min": 1, "max": 9}}}}).to_string(),
        );
        sandbox.write("old.tfstate", state.to_string());
        sandbox.json("state push old.tfstate --workspace w");
        sandbox.outcome_of_apply()
    });
    assert_eq!(
        column(&outcome["resources"], "address"),
        ["module.m.random_integer.it", "terraform_data.new"]
    );
    assert_eq!(outcome["outputs"]["has_module"]["value"], true);
    assert_has(text(&outcome["diff"]), "random_uuid.old will be destroyed");
}

fn state_keeps_its_provider_when_the_name_passes_to_another(engine: Engine) {
    let sandbox = Sandbox::with_root(engine, "provider null {}\nresource null_resource it {}");
    sandbox.apply("");
    assert_eq!(changes(&sandbox.apply("")), [0; 3]);
    let other = r#"required_providers { null = { source = "hashicorp/random" } }"#;
    sandbox.write("root/main.tf", format!("terraform {{\n{other}\n}}\nprovider null {{}}"));
    assert_eq!(changes(&sandbox.apply("")), [0, 0, 1]);
}

fn misspelt_or_escaped_type_gives_what_the_engine_gives(engine: Engine) {
    let outcome = same_either_way(engine, |sandbox| {
        sandbox.write("root/main.tf", r#"resource "random_pett" "it" {}"#);
        let misspelt = sandbox.run("plan root --workspace w --json").exits(1);
        assert!(!misspelt.stderr.contains("trying again"));
        sandbox.write("root/main.tf", "");
        sandbox.write("root/main.tf.json", r#"{"resource": [{"random\u005fpet": {"it": {}}}]}"#);
        json!([
            misspelt.json()["error"],
            sandbox.plan_json(&sandbox.json("plan root --workspace w"))
        ])
    });
    assert_has(&outcome[0].to_string(), r#"Did you mean \"random_pet\"?"#);
    assert_eq!(outcome[1]["resource_changes"][0]["type"], "random_pet");
}

fn google_and_azure_providers(engine: Engine) {
    let root = r#"terraform {
      required_providers { azurerm = { source = "hashicorp/azurerm" } }
    }
    provider "google" {
      project      = "p"
      access_token = "none"
    }
    resource "google_pubsub_topic" "it" { name = "topic" }
    output "group" {
      value = provider::azurerm::normalise_resource_id("/subscriptions/s/RESOURCEGROUPS/g")
    }"#;
    let outcome = same_either_way(engine, |sandbox| {
        sandbox.take_providers_from(&tool("cloud-providers/launchers"));
        sandbox.set("HTTPS_PROXY", "http://127.0.0.1:1");
        sandbox.write("root/main.tf", root);
        let job = sandbox.json("plan root --workspace w");
        let shown = ["plan", "graph"]
            .map(|it| sandbox.run(&format!("job {it} {}", text(&job["id"]))).exits(0).stdout);
        // The Azure provider plans nothing without an account, but it validates.
        sandbox.write("root/group.tf", r#"resource "azurerm_resource_group" "it" { name = "g" }"#);
        json!([
            sandbox.plan_json(&job),
            shown,
            sandbox.run("plan root --workspace w --json").exits(1).json()["error"]
        ])
    });
    assert_has(text(&outcome[1][0]), "google_pubsub_topic.it will be created");
    assert_has(text(&outcome[1][0]), "/subscriptions/s/resourceGroups/g");
    assert_has(&outcome[2].to_string(), r#"\"location\" is required"#);
}
