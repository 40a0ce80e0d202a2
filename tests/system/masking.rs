//! What is masked, and where.

use serde_json::json;

use crate::support::*;

const DATABASE: &str = r#"
variable "db" {
  type      = object({ user = string, port = number, env = string, pin = string, password = string })
  sensitive = true
  default   = { user = "postgres", port = 5432, env = "prod", pin = "in-default", password = "hunter2" }
}
resource "terraform_data" "db" { input = var.db }
resource "terraform_data" "user" { input = var.db.user }
resource "terraform_data" "unrelated" { input = { name = "production-postgres", port = 5432 } }
output "name" { value = terraform_data.unrelated.output.name }
"#;

#[test]
fn plain_members_of_a_sensitive_object_do_not_garble_the_diff() {
    // `output` is a copy that is no longer marked sensitive, so the engine prints it.
    let leak = "echo saw ${terraform_data.db.output.password} ${terraform_data.db.output.pin}";
    let sandbox = Sandbox::with_root(TOFU, DATABASE);
    let plan = sandbox.plan("");
    let diff = sandbox.run(&format!("job plan {plan}")).exits(0).stdout;
    assert_has(&diff, r#"name = "production-postgres""#);
    assert_has(&diff, "port = 5432");
    let applied = sandbox.json(&format!("apply --plan {plan}"));
    assert_eq!(applied["outputs"]["name"]["value"], "production-postgres");

    // Now the state marks the values as sensitive too.
    sandbox.write("root/main.tf", format!("{DATABASE}{}", provisioned("leak", leak, "")));
    let log =
        sandbox.run("apply root --workspace w --auto-approve --replace terraform_data.unrelated");
    let log = log.exits(0).all();
    assert_has(&log, r#"= "production-postgres""#);
    assert_has(&log, "saw *** ***");
    assert!(!log.contains("hunter2") && !log.contains("in-default"), "{log}");
}

const COPIES: &str = r#"
variable "name" { sensitive = true }
resource "terraform_data" "greeting" { input = "Hello, ${var.name}!" }
resource "terraform_data" "keyed" { for_each = toset([nonsensitive(var.name)]) }
resource "random_password" "made" { length = 20 }
resource "terraform_data" "made" { input = random_password.made.result }
output "greeting" { value = terraform_data.greeting.output }
output "encoded" { value = { (base64encode(nonsensitive(var.name))) = 1 } }
output "made" { value = terraform_data.made.output }
output "plain" { value = "plain" }
"#;

#[test]
fn job_hides_what_its_log_masks_and_an_applier_gets_the_true_outputs() {
    let sandbox = Sandbox::with_root(TOFU, COPIES);
    let applied = sandbox.apply("--var name=Rumpelstiltskin");
    let hidden = json!({"value": null, "sensitive": true});
    let plain = json!({"value": "plain", "sensitive": false});
    assert_eq!(
        applied["outputs"],
        json!({"greeting": hidden, "encoded": hidden, "made": hidden, "plain": plain})
    );
    let plan = sandbox.plan("--var name=Rumpelstiltskin --replace terraform_data.keyed");
    for id in [text(&applied["id"]), &plan] {
        for view in ["show --json", "logs", "plan"] {
            let shown = sandbox.run(&format!("job {view} {id}")).exits(0).all();
            assert!(!shown.contains("Rumpelstiltskin"), "{shown}");
        }
    }
    assert!(column(&applied["resources"], "address").contains(&r#"terraform_data.keyed["***"]"#));

    assert_eq!(
        sandbox.json("workspace outputs w")["greeting"],
        json!({"value": "Hello, Rumpelstiltskin!", "sensitive": true})
    );
}
