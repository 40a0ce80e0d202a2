//! The path that must work in every browser and on every kind of server.

use fantoccini::key::Key;

use super::browser::Browser;

/// `plan` is of the root `ECHO` in `workspace`, which has no state yet.
pub(crate) fn walk(browser: &Browser, link: &str, workspace: &str, plan: &str) {
    browser.open(link);
    browser.press("Inbox");
    browser.press(&format!("plan {plan}"));
    browser.wait_to_see("#changes summary", "terraform_data.echo will be created");
    browser.press("Approve and apply");
    browser.wait_to_see("#status", "succeeded");
    browser.wait_to_see("#lines", "Creation complete");
    browser.press(workspace);
    browser.wait_to_see("#outputs", "first");
    browser.look_over("main-path");

    browser.press("Settings");
    browser.fill("every", &format!("often{}", Key::Enter));
    browser.wait_for_fault("every", "often");
    browser.reload();
    assert!(browser.url().ends_with("/settings") && browser.texts("#fault").is_empty());

    browser.press("Overview");
    browser.press("Destroy…");
    browser.type_keys(&Key::Escape);
    assert!(browser.texts(".confirm[open]").is_empty());
    browser.press("Destroy…");
    browser.press("Plan the destroy");
    browser.press("Approve…");
    browser.press("Approve and apply");
    browser.wait_to_see("#lines", "Destruction complete");
}
