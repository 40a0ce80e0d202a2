//! `search`.

use serde_json::json;

use super::Estate;
use crate::pulls::applies::state_server;
use crate::support::*;

const FILES: &str = r#"variable "name" { default = "public-name" }
terraform {
  required_providers {
    random = { source = "hashicorp/random" }
  }
}
module "it" { source = "../modules/it" }
resource "random_id" "named" {
  for_each    = toset(["eu"])
  byte_length = 8
}
output "id" { value = random_id.named["eu"].id }
"#;

#[test]
fn resources_and_uses_are_found_in_the_callers_team_wherever_the_state_is() {
    let estate = Estate::start(TERRAFORM, &[]);
    estate.write("modules/it/main.tf", "resource \"terraform_data\" \"inner\" {}");
    let backend =
        format!("terraform {{\n backend \"http\" {{ address = \"{}/own\" }}\n}}\n", state_server());
    for (dir, main) in [("managed", FILES.to_owned()), ("own", backend + FILES)] {
        estate.write(&format!("{dir}/main.tf"), main);
        let id = text(&estate.apply(dir, "")["outputs"]["id"]["value"]).to_owned();
        let found = Running::start(&mut estate.command(&["search", "--json", "--", &id]))
            .finish()
            .exits(0)
            .json();
        let expected = json!({"workspace": dir, "address": "random_id.named[\"eu\"]", "type": "random_id", "id": id, "arn": null, "name": null});
        assert_eq!(found, json!([expected]));
    }
    let workspaces =
        |line: &str| column(&estate.json(&format!("search {line}")), "workspace").join(" ");
    for line in [
        "RANDOM_ID",
        "module.it",
        "--module modules/it",
        "--provider random --version 3.9",
        "--engine 1.15",
        "--engine terraform",
    ] {
        assert_eq!(workspaces(line), "managed own", "{line}");
    }
    for line in ["--provider random --version 3.1", "--engine 1.1", "--engine tofu", "nothing"] {
        assert_eq!(workspaces(line), "", "{line}");
    }

    // A plan finds what someone has done to the backend by hand.
    estate.by_hand("terraform", "own", &["init"]);
    estate.by_hand("terraform", "own", &["state", "rm", "module.it"]);
    estate.json("plan own --workspace own");
    estate.json("workspace rename managed renamed");
    assert_eq!(workspaces("module.it"), "renamed");
    estate.json("destroy managed --workspace renamed --auto-approve");
    assert_eq!(
        (workspaces("random_id"), workspaces("--provider random")),
        ("own".into(), "own".into())
    );

    estate.json("team create web");
    let token = estate.json("token create ann --role admin --team web");
    let mut search = estate.command(&["search", "random_id", "--json"]);
    assert_eq!(
        Running::start(search.env("TFLEET_TOKEN", text(&token["token"]))).finish().exits(0).json(),
        json!([])
    );
}

#[test]
fn pushed_state_is_searched_without_a_server_and_no_secret_is_found() {
    let sandbox = Sandbox::with_root(TERRAFORM, "resource \"terraform_data\" \"it\" {}");
    let mark = json!([[{"type": "get_attr", "value": "name"}]]);
    let instances = json!([
        {"index_key": 0, "attributes": {"id": "db-1", "arn": "arn:aws:rds:eu:1:db/orders", "name": "orders"}},
        {"index_key": 1, "attributes": {"id": "db-hunter2", "name": "hunter2", "password": "sesame"}, "sensitive_attributes": mark},
    ]);
    let resources = json!([{"mode": "managed", "type": "aws_db_instance", "name": "main", "instances": instances}]);
    sandbox.write(
        "state.json",
        json!({"version": 4, "lineage": "a", "serial": 1, "resources": resources}).to_string(),
    );
    sandbox.json("state push state.json --workspace pushed");
    assert_eq!(column(&sandbox.json("search arn:aws:rds"), "address"), ["aws_db_instance.main[0]"]);

    sandbox.write("root/secret.tf", "variable \"key\" { sensitive = true }");
    sandbox.json("import terraform_data.it id-of-sesame --dir root --workspace w --var key=sesame");
    assert_eq!(sandbox.json("search terraform_data")[0]["workspace"], "w");
    for secret in ["hunter2", "sesame"] {
        assert_eq!(sandbox.json(&format!("search {secret}")), json!([]));
    }
}
