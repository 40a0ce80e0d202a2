//! What the comparison of two states hides.

use super::plain::Plain;
use crate::support::*;

/// The state marks none of these copies as sensitive.
const ROOT: &str = r#"
variable "word" { sensitive = true }
variable "fails" { default = false }
locals { word = nonsensitive(var.word) }
resource "terraform_data" "a" {
  input = { url = "https://${local.word}@host", (local.word) = 1, size = length(local.word) }
}
resource "terraform_data" "keyed" { for_each = toset([local.word]) }
resource "terraform_data" "last" {
  count = var.fails ? 1 : 0
  provisioner "local-exec" { command = "false" }
}
output "url" { value = terraform_data.a.output.url }
"#;

#[test]
fn what_changed_hides_what_the_log_masks_also_after_a_rollback_or_a_failure() {
    let mut sandbox = Sandbox::with_root(TOFU, ROOT);
    let server = sandbox.serve_plainly();
    sandbox.apply("--var word=hunter2");
    sandbox.apply("--var word=swordfish");
    let apply = "apply root --workspace w --auto-approve --var word=opensesame --var fails=true";
    sandbox.run(apply).exits(1);
    assert_eq!(sandbox.json("workspace outputs w")["url"]["sensitive"], true);
    let versions = sandbox.json("state list --workspace w");
    sandbox.json(&format!(
        "state rollback {} --workspace w",
        items(&versions).last().unwrap()["version"]
    ));

    let (mut admin, versions) =
        (Plain::signed_in(&server, &server.token), sandbox.json("state list --workspace w"));
    let page =
        |it: &serde_json::Value| admin.get(&format!("/ui/workspaces/w/states/{}", it["version"]));
    let pages: String =
        items(&versions).iter().map(page).map(|it| it.is(200, "What changed").body).collect();
    for secret in ["hunter2", "swordfish", "opensesame"] {
        assert!(!pages.contains(secret), "{secret} is in:\n{pages}");
    }
    assert_has(&pages, "input.url = (sensitive)");
    assert_has(&pages, "input.size = 7");
}
