//! `terraform_remote_state` with the `local` backend, on a root with managed state.

use serde_json::Value;

use crate::support::*;

on_both_engines!(reader_gets_the_current_outputs_and_its_plan_goes_stale_with_them);

const NET: &str = r#"
variable "zone" { default = "old" }
variable "size" { default = 1 }
resource "terraform_data" "private" { input = "kept to itself ${var.size}" }
output "zone" { value = var.zone }
output "password" {
  value     = "hunter2-hunter2"
  sensitive = true
}
"#;

fn reader(path: &str) -> String {
    format!(
        "data terraform_remote_state net {{\n backend = \"local\"\n config = {{ path = {path} }}\n}}\n\
         output zone {{ value = data.terraform_remote_state.net.outputs.zone }}\n"
    )
}

fn zone(job: &Value) -> &str {
    text(&job["outputs"]["zone"]["value"])
}

fn reader_gets_the_current_outputs_and_its_plan_goes_stale_with_them(engine: Engine) {
    let sandbox = Sandbox::new(engine);
    sandbox.write("net/main.tf", NET);
    let snoop = provisioned("snoop", "cat ../net/terraform.tfstate", "");
    sandbox.write("app/main.tf", reader("\"../net/terraform.tfstate\"") + &snoop);
    sandbox.by_hand(engine.binary, "net", &["apply", "-auto-approve"]);
    sandbox.commit("");
    // tfleet does not manage that state yet, so the local file is read.
    assert_eq!(zone(&sandbox.json("plan app")), "old");

    sandbox.json("-chdir=net state push terraform.tfstate");
    sandbox.json("apply net --auto-approve --var zone=new");
    let plan = sandbox.json("plan app");
    assert_eq!(zone(&plan), "new");

    sandbox.json("apply net --auto-approve --var zone=new --var size=2");
    let applied = sandbox.run(&format!("apply --plan {}", text(&plan["id"]))).exits(0).all();
    assert_has(&applied, "\"new\"");
    assert!(!applied.contains("kept to itself") && !applied.contains("hunter2"), "{applied}");
    assert_has(&sandbox.read("net/terraform.tfstate"), "\"old\"");

    let plan = sandbox.json("plan app --replace terraform_data.snoop");
    sandbox.json("apply net --auto-approve --var zone=newer");
    let id = text(&plan["id"]);
    assert_eq!(sandbox.json(&format!("job show {id}"))["awaiting_approval"], false);
    sandbox.run(&format!("apply --plan {id}")).fails("is stale: the outputs of workspace");
}

#[test]
fn computed_path_in_a_module_is_read_in_a_sandbox_and_only_within_the_repository_and_team() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    let backend = "terraform {\n backend \"local\" { path = \"../../states/prod.tfstate\" }\n}\n";
    sandbox.write("infra/prod/net/main.tf", format!("{backend}{NET}"));
    sandbox.write("infra/dev/net/main.tf", format!("{}{NET}", backend.replace("prod", "dev")));
    let path = "\"${path.module}/../states/${var.env}.tfstate\"";
    sandbox.write("infra/lookup/main.tf", reader(path) + "variable env {}");
    let app = "module net {\n source = \"../lookup\"\n env = \"prod\"\n}\n\
               output zone { value = module.net.zone }";
    sandbox.write("infra/app/main.tf", app);
    sandbox.commit("infra");
    sandbox.by_hand("git", "", &["clone", "infra", "fork"]);
    sandbox.by_hand("git", "fork", &["remote", "remove", "origin"]);
    let config = sandbox.pool(Isolation::Sandbox, "");
    let _server = sandbox.serve(&config);

    sandbox.json("apply infra/prod/net --workspace network --auto-approve --var zone=prod");
    sandbox.json("apply infra/dev/net --auto-approve --var zone=dev");
    let plan = sandbox.json("plan infra/app");
    assert_eq!(zone(&plan), "prod");
    sandbox.json("apply infra/dev/net --auto-approve --var zone=unread");
    assert_eq!(zone(&sandbox.json(&format!("apply --plan {}", text(&plan["id"])))), "prod");

    sandbox.run("plan fork/app").fails("Unable to find remote state");
    sandbox.json("team create web");
    sandbox.set(
        "TFLEET_TOKEN",
        text(&sandbox.json("token create ann --team web --role admin")["token"]),
    );
    sandbox.run("plan infra/app").fails("Unable to find remote state");
}

#[test]
fn root_with_two_workspaces_is_not_guessed_at_also_outside_a_repository() {
    let sandbox = Sandbox::new(TERRAFORM);
    sandbox.write("net/main.tf", NET);
    sandbox.write("app/main.tf", reader("\"../net/terraform.tfstate\""));
    sandbox.json("apply net --workspace one --auto-approve --var zone=one");
    assert_eq!(zone(&sandbox.json("plan app")), "one");
    sandbox.json("apply net --workspace two --auto-approve");
    sandbox.run("plan app").fails("both workspace `one` and `two`");
}
