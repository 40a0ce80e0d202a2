//! What a job may read of other workspaces.

use serde_json::Value;

use super::team::*;
use crate::support::*;

on_all_engines_in_ci!(job_reads_the_outputs_of_a_workspace_that_grants_it);

const NETWORK: &str = r#"variable "id" { default = "net-1" }
resource "terraform_data" "private" { input = "not-an-output" }
output "id" { value = var.id }
output "password" {
  value     = "hunter${2}"
  sensitive = true
}"#;

fn reader(of: &str) -> String {
    format!(
        "data \"terraform_remote_state\" \"it\" {{\n backend = \"remote\"\n config = {{\n\
         hostname = \"{HOST}\"\n organization = \"default\"\n workspaces = {{ name = \"{of}\" }}\n}}\n}}\n\
         output \"id\" {{ value = data.terraform_remote_state.it.outputs.id }}\n"
    )
}

fn job_reads_the_outputs_of_a_workspace_that_grants_it(engine: Engine) {
    let team = Team::start(engine);
    team.init(Block::Cloud, "net", NETWORK);
    team.tf("net", "apply -auto-approve").exits(0);
    team.init(Block::Cloud, "app", &reader("net"));
    team.tf("app", "plan")
        .exits(1)
        .says("workspace `app` may not read the outputs of workspace `net`");
    team.json("workspace set net --share-outputs-with app");
    team.tf("app", "apply -auto-approve").exits(0);
    assert_eq!(team.tf("app", "output -raw id").exits(0).stdout, "net-1");
}

#[test]
fn roots_of_one_repository_need_no_grant_and_a_plan_goes_stale_with_what_it_read() {
    let team = Team::start(TERRAFORM);
    let leak = "output \"leak\" { value = data.terraform_remote_state.it.outputs.password }";
    team.init(Block::Cloud, "net", NETWORK);
    team.init(Block::Cloud, "app", &(reader("net") + leak));
    team.write(".gitignore", ".terraform");
    team.commit("");
    team.json("apply net --auto-approve");
    let plan = text(&team.json("plan app")["id"]).to_owned();
    let log = team.log(&plan);
    assert!(log.contains("net-1") && !log.contains("hunter2"), "{log}");
    team.json("apply net --auto-approve --var id=net-2");
    team.run(&format!("apply --plan {plan}")).fails("`net`");

    team.write("app/main.tf", reader("typo"));
    team.run("plan app").exits(1).says("typo");
    assert_eq!(column(&team.json("workspace list"), "name"), ["app", "net"]);
}

/// The `tfe` provider is not on conda-forge, so `curl` makes its calls, at the address that the job's
/// CLI configuration gives.
#[test]
fn job_gets_the_routes_of_tfe_outputs_and_nothing_else() {
    let team = Team::start(TERRAFORM);
    team.install("curl", &on_path("curl"));
    team.init(Block::Cloud, "net", NETWORK);
    team.tf("net", "apply -auto-approve").exits(0);
    team.json("workspace set net --share-outputs-with-team true");
    let (found, id) = (team.path("../url"), team.workspace_id("net"));
    let script = format!(
        "sed -n 's/.*\"tfe.v2.2\" = \"\\(.*\\)\"/\\1/p' $TF_CLI_CONFIG_FILE > {}; {}",
        found.display(),
        team.gate()
    );
    team.init(Block::Cloud, "app", &provisioned("it", &script, ""));
    team.detach("apply app --auto-approve");
    team.wait_at_gate();
    let base = team.read("../url").lines().last().unwrap().to_owned();
    let get = |path: &str| {
        team.by_hand("curl", "", &["--silent", "--path-as-is", &format!("{base}{path}")])
    };
    let json = |path: &str| get(path).parse::<Value>().unwrap();

    let outputs = json("organizations/default/workspaces/net?include=outputs")["included"].take();
    let values: Vec<_> = items(&outputs).iter().map(|it| &it["attributes"]["value"]).collect();
    assert_eq!(values, [&"net-1".into(), &Value::Null]);
    let password = json(&format!("state-version-outputs/{}", text(&outputs[1]["id"])));
    assert_eq!(password["data"]["attributes"]["value"], "hunter2");

    let version = json(&format!("workspaces/{id}/current-state-version"));
    let state = get(text(&version["data"]["attributes"]["hosted-state-download-url"]));
    assert!(state.contains("net-1") && !state.contains("not-an-output"), "{state}");
    for path in [
        "organizations/default/workspaces".into(),
        format!("workspaces/{id}/vars"),
        format!("workspaces/{id}/runs"),
    ] {
        assert_has(&get(&path), "a job may read only outputs and modules");
    }
    assert_has(&get("../v1/agent/state"), "there is no such route");
}
