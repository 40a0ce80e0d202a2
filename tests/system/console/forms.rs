//! Each form acts on the object that its page showed, and only once.

use reqwest::Method;
use serde_json::json;

use super::browser::Browser;
use super::plain::{Plain, Reply};
use crate::support::*;

pub(super) fn token_on(page: &Reply) -> String {
    page.after(r#"id="token">"#).to_owned()
}

#[test]
fn reloading_a_new_token_neither_replaces_nor_revives_it() {
    let mut sandbox = Sandbox::without_engine();
    let server = sandbox.serve("");
    let mut admin = Plain::signed_in(&server, &server.token);
    let form = admin.get("/ui/teams/default").form("Create token");
    let mut send = || admin.submit(&form, "user=vic&role=viewer&days=1");
    let token = token_on(&send());
    assert_eq!(token_on(&send()), token);
    assert!(server.accepts(&token));

    sandbox.json(&format!("token revoke {}", token.split('.').nth(2).unwrap()));
    send().is(409, "has since been revoked");
    assert!(!column(&sandbox.json("token list"), "user").contains(&"vic"));
}

#[test]
fn budget_form_that_is_sent_again_does_not_undo_a_later_change() {
    let mut sandbox = Sandbox::without_engine();
    let server = sandbox.serve("");
    let mut admin = Plain::signed_in(&server, &server.token);
    let form = admin.get("/ui/teams/default").form("Set budget");
    admin.submit(&form, "of=team&limit=500").is(303, "/ui/teams/default");
    assert_eq!(sandbox.json("budget show")["limit"], 500);
    sandbox.json("budget set 20");
    admin.submit(&form, "of=team&limit=500").is(303, "/ui/teams/default");
    assert_eq!(sandbox.json("budget show")["limit"], 20);
}

/// Pushes a template whose disk is replaced by a new `generation`, and its machine by a new
/// `image`.
fn push_box(sandbox: &Sandbox, generation: u32, image: u32) {
    sandbox.write(
        "box/main.tf",
        format!(
            "variable tfleet_start_count {{ type = number }}\n\
             resource terraform_data disk {{ triggers_replace = {generation} }}\n\
             resource terraform_data machine {{\n count = var.tfleet_start_count\n \
             triggers_replace = {image}\n}}\n\
             output disk {{ value = terraform_data.disk.id }}"
        ),
    );
    sandbox.json("template push box box");
}

fn wait_for_builds(sandbox: &Sandbox) {
    wait_until("no build is left", || {
        items(&sandbox.json("job list")).iter().all(|job| !job["finished_at"].is_null())
    });
}

#[test]
fn old_tab_does_nothing_to_a_newer_workspace_of_the_same_name() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    let server = sandbox.serve_plainly();
    push_box(&sandbox, 1, 1);
    sandbox.json("workspace create w --template box --owner ann");
    let mut admin = Plain::signed_in(&server, &server.token);
    let old_tab = admin.get("/ui/workspaces/w");
    let orphan = || {
        let request = server.request(Method::POST, "/api/v1/workspaces/w/builds");
        let request = request.bearer_auth(&server.token).header("idempotency-key", "once");
        assert_eq!(server.send(request.json(&json!({"action": "orphan"}))).0, 202);
    };
    orphan();
    sandbox.json("workspace create w --template box --owner bob");

    admin.submit(&old_tab.form("Delete"), "").is(409, "is now a new workspace, owned by bob");
    admin.submit(&old_tab.form("Stop"), "").is(409, "is now a new workspace, owned by bob");
    admin.submit(&old_tab.form("Check now"), "").is(409, "has changed since");
    orphan();
    assert_eq!(sandbox.json("workspace show w")["lifecycle"]["status"], "started");

    let tab = admin.get("/ui/workspaces/w");
    for _ in 0..2 {
        admin.submit(&tab.form("Stop"), "").is(303, "/ui/workspaces/w");
    }
    admin.submit(&tab.form("Delete"), "").is(409, "has had another build");
    wait_for_builds(&sandbox);
    let builds = sandbox.json("workspace builds w");
    assert_eq!(column(&builds, "action"), ["stop", "create", "orphan", "create"]);
}

#[test]
fn update_shows_its_plan_before_it_replaces_a_persistent_resource() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    let server = sandbox.serve_plainly();
    push_box(&sandbox, 1, 1);
    sandbox.json("workspace create w --template box");
    let disk = || server.get("workspaces/w/outputs")["disk"]["value"].clone();
    let (first_disk, mut admin) = (disk(), Plain::signed_in(&server, &server.token));
    assert!(first_disk.is_string());
    push_box(&sandbox, 1, 2);
    let old_tab = admin.get("/ui/workspaces/w");
    push_box(&sandbox, 2, 3);

    let browser = Browser::start(&sandbox);
    browser.open(&sandbox.sign_in_link());
    browser.open(&format!("{}/ui/workspaces/w", server.url));
    browser.press("Update");
    wait_until("it is asked for", || items(&sandbox.json("workspace builds w")).len() == 2);
    wait_for_builds(&sandbox);
    assert_eq!(disk(), first_disk);
    browser.wait_to_see("#preview", "terraform_data.disk must be replaced");
    assert!(
        browser.texts(".notice").concat().ends_with("persistent resources: terraform_data.disk")
    );
    browser.look_over("update");
    admin.submit(&old_tab.form("Update"), "").is(409, "active version has changed");

    browser.press("Approve and apply");
    wait_until("it is approved", || items(&sandbox.json("workspace builds w")).len() == 3);
    wait_for_builds(&sandbox);
    assert_ne!(disk(), first_disk);
    assert_eq!(sandbox.json("workspace show w")["lifecycle"]["version"], 3);
}
