//! Teams, members, tokens, budgets, variables and the audit log.

use fantoccini::key::Key;
use serde_json::json;

use super::plain::Plain;
use crate::support::*;

#[test]
fn admin_manages_members_tokens_budgets_and_teams() {
    let mut sandbox = Sandbox::without_engine();
    let server = sandbox.serve("");
    let (browser, dead) = (sandbox.browse(), sandbox.json("token create gone --role viewer"));
    Plain::signed_in(&server, text(&dead["token"]));
    sandbox.json(&format!("token revoke {}", text(&dead["id"])));
    let mut vic = Plain::signed_in(&server, &sandbox.token_of("vic", "viewer"));
    browser.press("Teams");
    assert!(!browser.texts("#sessions").concat().contains("gone"));
    browser.click("#sessions [data-ask*=vic]");
    assert_eq!(browser.confirm(), "Revoke this session of vic?");
    wait_until("the session has ended", || vic.get("/ui").status == 303);

    browser.fill("highest", "planner");
    browser.fill("member", &format!("a/b{}", Key::Enter));
    browser.wait_for_fault("member", "a/b");
    assert_eq!(browser.value_of("highest"), "planner");
    browser.look_over("team-with-a-wrong-value");
    browser.fill("member", &format!("dev{}", Key::Enter));
    browser.wait_to_see("td", "planner");
    let own = sandbox.token_of("dev", "planner");
    let mut dev = Plain::signed_in(&server, &own);
    let account = dev.get("/ui/account");
    assert!(!account.body.contains(">vic<"));
    dev.submit(&account.form("Revoke"), "").is(303, "/ui/account");
    assert!(!server.accepts(&own));
    browser.click("[aria-label='Remove dev']");
    browser.confirm();
    browser.wait_to_see("p", "Removed, and so refused");

    sandbox.json("budget set 7 --owner dev");
    browser.evaluate("document.querySelector('[value=another] ~ label [name=limit]').value = 9");
    browser.fill("owner", &format!("Dev{}", Key::Enter));
    wait_until("the budget is set", || {
        sandbox.json("budget show")["owners"] == json!([{"owner": "dev", "limit": 9, "spent": 0}])
    });
    sandbox.json("budget set 50");
    let mut admin = Plain::signed_in(&server, &server.token);
    let form = admin.get("/ui/teams/default").form("Set budget");
    admin.submit(&form, "limit=").is(400, "It is missing");
    assert_eq!(sandbox.json("budget show")["limit"], 50);

    browser.press("New team…");
    browser.fill("name", &format!("default{}", Key::Enter));
    browser.wait_for_fault("name", "is a team default already");
    sandbox.json("team create default");
    assert!(!sandbox.run("audit").stdout.contains("made the team"));
    browser.press("admin default");
    browser.look_over("account");
}

#[test]
fn audit_log_of_another_team_has_no_links_and_admits_how_far_it_looked() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    let server = sandbox.serve_plainly();
    sandbox.json("team create web");
    let token = sandbox.json("token create ann --role admin --team web");
    Running::start(
        sandbox
            .command(&["plan", "root", "--workspace", "w"])
            .env("TFLEET_TOKEN", text(&token["token"])),
    )
    .finish()
    .exits(0);
    sandbox.plan("");
    let browser = sandbox.browse();
    browser.go("audit?team=web");
    browser.wait_to_see("td", "job-");
    assert_eq!(browser.texts("td a"), [""; 0]);

    for limit in 0..1000 {
        let request = server
            .request(reqwest::Method::POST, "/api/v1/teams/web/budgets")
            .bearer_auth(&server.token);
        assert_eq!(server.send(request.json(&json!({"of": "team", "limit": limit}))).0, 200);
    }
    browser.go("audit?team=web&deed=ran");
    browser.wait_to_see(".empty", "older ones may");
    browser.press("More");
    browser.wait_to_see("td", "ann");
}

#[test]
fn variables_are_set_and_a_workspace_is_found_planned_renamed_bound_and_deleted() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    let pool = sandbox.pool(Isolation::Process, "");
    let _server = sandbox.serve(&(pool + "[[repositories]]\nname = 'infra'\nurl = '/nowhere'"));
    let name = format!("{}-Billing", "long".repeat(20));
    sandbox.json(&format!("apply root --workspace {name} --auto-approve"));
    sandbox.apply("");
    let browser = sandbox.browse();
    browser.press("Workspaces");
    browser.press("Variable sets");
    browser.fill("workspaces", "a b");
    browser.fill("name", &format!("cloud{}", Key::Enter));
    browser.wait_for_fault("workspaces", "a b");
    browser.look_over("variable-sets");
    browser.fill("workspaces", "*");
    browser.press("Create set");
    browser.fill("value", "hunter22");
    browser.click("[name=secret]");
    browser.fill("kind", "env");
    browser.fill("name", &format!("A KEY{}", Key::Enter));
    browser.wait_for_fault("name", "A KEY");
    assert_eq!(browser.value_of("value"), "");
    browser.fill("value", "hunter22");
    browser.fill("name", &format!("KEY{}", Key::Enter));
    browser.wait_to_see("td", "(secret)");
    browser.look_over("variable-set");

    browser.press("Workspaces");
    browser.fill("text", &format!("bill{}", Key::Enter));
    browser.wait_to_see(".total", "1 workspace");
    browser.look_over("workspaces-with-a-long-name");
    browser.press(&name);
    browser.press("Variables");
    browser.click("main details summary");
    browser.click("[name=hcl]");
    browser.fill("value", "[1,");
    browser.fill("name", &format!("value{}", Key::Enter));
    browser.wait_for_fault("value", "not an HCL expression");
    browser.click("[name=hcl]");
    browser.fill("value", "second");
    browser.fill("name", &format!("value{}", Key::Enter));
    browser.wait_to_see("td", "second");
    browser.look_over("variables");
    assert!(!browser.texts("main").concat().contains("hunter22"));
    browser.press("Overview");
    browser.press("Plan");
    browser.wait_to_see(".diff", "\"first\" -> \"second\"");
    browser.look_over("plan-with-a-long-name");

    let settings = |name: &str| browser.go(&format!("workspaces/{name}/settings"));
    settings(&name);
    browser.look_over("settings");
    browser.fill("name", &format!("w{}", Key::Enter));
    browser.wait_for_fault("name", "w");
    browser.fill("name", &format!("billing{}", Key::Enter));
    browser.wait_to_see("#drift", "on request");
    settings("billing");
    browser.fill("every", &format!("6h{}", Key::Enter));
    browser.wait_to_see("#drift", "every 6h");
    settings("billing");
    browser.fill("dir", &format!("prod{}", Key::Enter));
    browser.wait_to_see(".facts", "infra prod");
    settings("billing");
    browser.press("Freeze…");
    browser.fill("reason", &format!("audit{}", Key::Enter));
    browser.wait_to_see("td", "audit");
    browser.back();
    browser.reload();
    assert_eq!(items(&sandbox.json("freeze --list")).len(), 1);
    sandbox.json("unfreeze billing");
    settings("billing");
    browser.fill("confirm", &format!("billing{}", Key::Enter));
    browser.wait_to_see("[role=alert]", "resources");
    browser.click("[name=orphan]");
    browser.press("Delete workspace");
    browser.wait_to_see(".total", "1 workspace");
}
