//! Approvals, policies, layers, searches, rehearsals, modules and locks.

use fantoccini::key::Key;
use reqwest::Method;

use super::plain::Plain;
use crate::support::*;

#[test]
fn inbox_has_what_awaits_me_and_a_plan_has_its_verdict_and_approvals() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    sandbox.write("../policies/a.rego", "package main\ndeny contains \"too dear\" if true");
    let config = "[[approvals]]\nname = 'prod'\n[[policies]]\nname = 'cost'\npath = 'policies'\nenforcement = 'soft-mandatory'";
    let server = sandbox.serve(config);
    let (ann, dana) = (sandbox.token_of("ann", "applier"), sandbox.token_of("dana", "admin"));
    sandbox.set("TFLEET_TOKEN", &ann);
    let plan = sandbox.plan("");
    let inbox = Plain::signed_in(&server, &ann).get("/ui/inbox").body;
    assert_has(inbox.split_once("Awaiting someone else").unwrap().1, &plan);

    sandbox.set("TFLEET_TOKEN", dana);
    let browser = sandbox.browse();
    browser.press("Inbox");
    browser.wait_to_see("#mine", &plan);
    browser.look_over("inbox");
    browser.press(&format!("plan {plan}"));
    browser.wait_to_see("#head .notice", "too dear");
    browser.look_over("review");
    browser.press("Override…");
    browser.fill("reason", &format!(" {}", Key::Enter));
    browser.wait_for_fault("reason", "give a reason");
    browser.fill("reason", &format!("agreed{}", Key::Enter));
    browser.wait_to_see(".facts", "dana (agreed)");
    browser.press("Approve");
    browser.wait_to_see(".facts", "1 of 1 approvals");
    browser.press("Apply");
    browser.wait_to_see("#status", "succeeded");
    browser.press("Inbox");
    browser.wait_to_see("#mine h2", "Awaiting you 0");
}

#[test]
fn layers_are_drawn_previewed_searched_and_rehearsed_and_a_lock_is_released() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    sandbox.commit("");
    sandbox.write(
        "net/main.tf",
        "variable zone { default = \"old\" }\noutput zone { value = var.zone }",
    );
    let app = "data terraform_remote_state net {\n backend = \"local\"\n config = { path = \"../net/terraform.tfstate\" }\n}\n\
               resource terraform_data db { triggers_replace = data.terraform_remote_state.net.outputs.zone }";
    sandbox.write("app/main.tf", app);
    let server = sandbox.serve("");
    for dir in ["net", "app"] {
        sandbox.json(&format!("apply {dir} --workspace {dir} --auto-approve"));
    }
    sandbox.json("module publish vpc/aws net --version 2.0.0");
    let (plan, browser) =
        (sandbox.json("plan net --workspace net --var zone=new"), sandbox.browse());
    browser.go(&format!("jobs/{}", text(&plan["id"])));
    browser.press("Downstream");
    browser.press("Preview the readers");
    browser.wait_to_see("#downstream", "replace terraform_data.db");
    browser.look_over("downstream");
    browser.press("Approve and apply");
    browser.wait_to_see("#lines", "Apply complete");
    wait_until("the reader's plan waits", || {
        server.get("workspaces/app/trigger")["status"] == "awaiting_approval"
    });
    browser.go("dependencies");
    browser.wait_to_see(".graph .wary", "app");
    browser.wait_to_see("td", "output zone");
    browser.look_over("dependencies");

    browser.press("Rehearsals");
    browser.click("[name=providers]");
    browser.fill("text", &format!("none{}", Key::Enter));
    browser.wait_for_fault("text", "selects 0 workspaces");
    browser.fill("text", &format!("net{}", Key::Enter));
    browser.wait_to_see("#rehearsals", "same");
    browser.look_over("rehearsals");
    browser.press("Modules");
    browser.wait_to_see("td", "2.0.0");
    browser.look_over("modules");
    browser.press("Search");
    browser.fill("text", &format!("DATA.db{}", Key::Enter));
    browser.wait_to_see("td", "terraform_data.db");
    browser.look_over("search");

    let call = |method, path: &str| {
        server.send(server.request(method, &format!("/api/v2/{path}")).bearer_auth(&server.token)).1
    };
    let found = call(Method::GET, "organizations/default/workspaces/app");
    call(Method::POST, &format!("workspaces/{}/actions/lock", text(&found["data"]["id"])));
    browser.press("app");
    browser.wait_to_see("#status", "locked");
    browser.look_over("locked");
    browser.press("Unlock");
    browser.confirm();
    browser.wait_to_see("#status", "idle");
}
