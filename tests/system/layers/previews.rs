//! `plan --downstream`.

use serde_json::{Value, json};

use super::Estate;
use crate::support::*;

on_all_engines!(
    preview_follows_the_layers_and_cannot_be_applied,
    values_keep_their_types_and_unknown_ones_stay_unknown
);

fn previews(estate: &Estate, flags: &str) -> Vec<Value> {
    items(&estate.json(&format!("plan net --workspace net --downstream {flags}"))["downstream"]["previews"]).to_vec()
}

fn preview_follows_the_layers_and_cannot_be_applied(engine: Engine) {
    let (cluster, app) = (
        reading(&["net"]),
        local_state("net") + &cloud_state("default", "cluster") + &passing_on(&["net", "cluster"]),
    );
    let estate = Estate::start(engine, &[("net", NETWORK), ("cluster", &cluster), ("app", &app)]);
    assert_eq!(previews(&estate, "--var other=new").len(), 0);

    let all = previews(&estate, "--var zone=${new}\"");
    assert_eq!(column(&all.clone().into(), "workspace"), ["cluster", "app"]);
    assert_eq!(
        all[1]["resources"],
        json!([{"address": "terraform_data.db", "type": "terraform_data", "action": "replace"}])
    );
    let job = text(&all[1]["job"]);
    estate.run(&format!("job plan {job}")).exits(0).says(r#""old+old" -> "${new}\"+${new}\"""#);
    estate.run(&format!("apply --plan {job}")).fails("saved no plan");
    estate.wait_for_no_triggers();
    assert_eq!((estate.zone("app"), estate.triggered().len()), (json!("old+old"), 0));
}

fn values_keep_their_types_and_unknown_ones_stay_unknown(engine: Engine) {
    let net = r#"variable "names" { default = "a" }
        resource "terraform_data" "vpc" { triggers_replace = var.names }
        output "names" { value = toset(split(",", var.names)) }
        output "vpc" { value = { id = terraform_data.vpc.id, size = 1 } }
        output "key" {
          value     = "hunter2-${var.names}"
          sensitive = true
        }"#;
    let module = r#"variable "dirs" {}
        data "terraform_remote_state" "it" {
          for_each = toset(var.dirs)
          backend  = "local"
          config   = { path = "../${each.key}/terraform.tfstate" }
        }
        resource "terraform_data" "each" { for_each = data.terraform_remote_state.it[var.dirs[0]].outputs.names }
        resource "terraform_data" "id" { triggers_replace = data.terraform_remote_state.it[var.dirs[0]].outputs.vpc.id }
        resource "terraform_data" "size" { triggers_replace = data.terraform_remote_state.it[var.dirs[0]].outputs.vpc.size }
        resource "terraform_data" "key" { input = data.terraform_remote_state.it[var.dirs[0]].outputs.key }"#;
    let call = |name: &str| {
        format!("module \"{name}\" {{\n source = \"../module\"\n dirs = [\"{name}\"]\n}}\n")
    };
    let estate = Estate::start(engine, &[("net", net), ("twin", net)]);
    estate.write("module/main.tf", module);
    estate.write("app/main.tf", call("net") + &call("twin"));
    estate.apply("app", "");

    let [preview] = &previews(&estate, "--var names=a,b")[..] else { panic!("not one preview") };
    let changed = ["id", "key", "each[\"b\"]"].map(|it| format!("module.net.terraform_data.{it}"));
    assert_eq!(column(&preview["resources"], "address"), changed, "{preview}");
    assert_eq!(preview["unknown_outputs"], json!(["vpc"]));
    let log = estate.log(text(&preview["job"]));
    assert!(log.contains("known after apply") && !log.contains("hunter2"), "{log}");
}

#[test]
fn preview_stops_at_its_depth_and_shows_a_reader_that_would_fail() {
    let estate = Estate::start(TERRAFORM, &[("net", NETWORK)]);
    let names = ["net", "a", "b", "c", "d", "e", "f"];
    for pair in names.windows(2) {
        estate.write(&format!("{}/main.tf", pair[1]), reading(&pair[..1]));
        estate.apply(pair[1], "");
    }
    let plan = "plan net --workspace net --downstream --var zone=new";
    estate
        .run(plan)
        .exits(0)
        .says("e: 1 to add, 0 to change, 1 to destroy")
        .says("1 further down not previewed");
    estate.write("net/main.tf", NETWORK.replace("output \"zone\"", "output \"renamed\""));
    estate.run(plan).exits(0).says("a: its plan fails").says("Unsupported attribute");
}
