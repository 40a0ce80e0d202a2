//! OpenTofu's encrypted state, in the user's own backend.

use std::sync::{Arc, Mutex};

use axum::http::{Method, StatusCode};

use crate::support::*;

const ROOT: &str = r#"
variable "passphrase" { sensitive = true }
terraform {
  backend "http" {}
  encryption {
    key_provider "pbkdf2" "key" {
      passphrase = var.passphrase
      iterations = 200000
    }
    method "aes_gcm" "aes" { keys = key_provider.pbkdf2.key }
    state {
      method   = method.aes_gcm.aes
      enforced = true
    }
  }
}
module "empty" { source = "./empty" }
resource "random_password" "p" { length = 20 }
resource "terraform_data" "copy" { input = random_password.p.result }
output "copy" { value = terraform_data.copy.output }
"#;

#[test]
fn copies_of_an_encrypted_state_stay_encrypted_and_open_with_its_key() {
    // The backend refuses writes while `stored` is `None`.
    let stored = Arc::new(Mutex::new(None::<String>));
    let shared = Arc::clone(&stored);
    let handle =
        async move |method: Method, body: String| match (method, &mut *shared.lock().unwrap()) {
            (Method::POST, None) => (StatusCode::FORBIDDEN, String::new()),
            (Method::POST, Some(state)) => (StatusCode::OK, std::mem::replace(state, body)),
            (_, state) => (StatusCode::OK, state.clone().unwrap_or_default()),
        };
    let url = serve_locally(axum::Router::new().fallback(handle));
    let mut sandbox = Sandbox::with_root(TOFU, ROOT);
    sandbox.write("root/empty/main.tf", "");
    sandbox.set("TF_HTTP_ADDRESS", url);
    sandbox.set("TF_VAR_passphrase", "correct horse battery staple");

    // The state that the engine could not save is encrypted, and `state push` does not accept that.
    sandbox.run("apply root --workspace w --auto-approve").fails("tfleet state list");
    *stored.lock().unwrap() = Some(String::new());
    sandbox.json("workspace recover w --take-state 1 --resume");
    let applied = sandbox.apply("");
    assert_eq!((changes(&applied), applied["outputs"]["copy"]["value"].as_str()), ([0; 3], None));
    let password = sandbox.json("workspace outputs w")["copy"]["value"].clone();
    assert_eq!(text(&password).len(), 20);

    let before: serde_json::Value = stored.lock().unwrap().as_ref().unwrap().parse().unwrap();
    sandbox.json("state rm random_password.p --dir root --workspace w");
    let versions = sandbox.json("state list --workspace w");
    assert!(items(&versions).iter().all(|it| it["resources"].is_null()), "{versions}");
    let backup = &versions[0];
    assert_eq!((text(&backup["kind"]), &backup["serial"]), ("backup", &before["serial"]));

    // Follow the steps in the manual.
    let pulled = sandbox.run(&format!("state pull --workspace w --version {}", backup["version"]));
    sandbox.write("root/backup.tfstate", pulled.exits(0).stdout);
    let local = "terraform {\n backend \"local\" { path = \"backup.tfstate\" }\n}\n";
    sandbox.write("root/backup_override.tf", local);
    sandbox.by_hand("tofu", "root", &["init", "-reconfigure"]);
    let clear: serde_json::Value =
        sandbox.by_hand("tofu", "root", &["state", "pull"]).parse().unwrap();
    assert_eq!(clear["resources"][0]["instances"][0]["attributes"]["result"], password);
}
