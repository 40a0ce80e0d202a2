//! What people do in a browser.

use fantoccini::key::Key;
use serde_json::json;

use super::TAG;
use super::browser::Browser;
use crate::support::*;

const SECRET: &str = "correct-horse";

fn shop(release: u32, extra: &str) -> String {
    format!(
        r#"
variable "password" {{
  default   = "{SECRET}-{release}"
  sensitive = true
}}
resource "terraform_data" "network" {{ input = "10.0.0.0/16" }}
resource "terraform_data" "database" {{
  input = {{ network = terraform_data.network.id, size = {release}0, password = var.password }}
}}
resource "null_resource" "server" {{
  triggers = {{ database = terraform_data.database.id, release = "v{release}" }}
}}
{extra}"#
    )
}

#[test]
fn reviewer_signs_in_reads_a_plan_approves_it_and_follows_the_apply() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, &shop(1, "resource terraform_data queue {}"));
    let server = sandbox.serve_plainly();
    sandbox.json("apply root --workspace shop --auto-approve");
    let plan = |extra: &str| {
        sandbox.write("root/main.tf", shop(2, extra));
        format!(
            "{}/ui/jobs/{}",
            server.url,
            text(&sandbox.json("plan root --workspace shop")["id"])
        )
    };

    let browser = Browser::start(&sandbox);
    browser.open(&plan(""));
    browser.fill("token", &format!("wrong{}", Key::Enter));
    browser.wait_to_see("[role=alert]", "token is wrong");
    browser.look_over("sign-in");
    browser.fill("token", &format!("{}{}", sandbox.token_of("rita", "applier"), Key::Enter));
    browser.wait_to_see("#status", "awaiting approval");
    assert_eq!(browser.texts("mark"), ["# forces replacement"]);
    browser.look_over("plan");
    browser.press("Discard");
    browser.wait_to_see("#status", "discarded");

    let command = format!("echo 'said {TAG}'; {}; echo past the gate", sandbox.gate());
    let keyed = format!("for_each = toset([\"{TAG}\"])\ndepends_on = [null_resource.server]");
    let output = format!("output note {{ value = \"{TAG}\" }}");
    browser.open(&plan(&(provisioned("cache", &command, &keyed) + &output)));
    let headings = [
        "terraform_data.queue will be destroyed",
        "null_resource.server must be replaced",
        "terraform_data.database will be updated in-place",
        &format!("terraform_data.cache[\"{TAG}\"] will be created"),
    ];
    assert_eq!(browser.texts("#changes summary"), headings);
    browser.press("Approve…");
    browser.wait_to_see(".confirm", "destroys 2 resources");
    browser.look_over("approve");
    browser.press("Approve and apply");
    browser.wait_to_see("#lines", &format!("(local-exec): said {TAG}"));
    browser.wait_to_see("#lines .green", "queue: Destruction complete");
    browser.wait_to_see("#status", "running");
    browser
        .evaluate("document.querySelector('#lines').append('\\n'.repeat(300)), scrollTo(0, 1e6)");
    let is_in_view =
        "scrollY > 0 && document.querySelector('#status').getBoundingClientRect().top >= 0";
    assert_eq!(browser.evaluate(is_in_view), true);
    browser.reload();
    browser.look_over("log");
    let apply = browser.url();
    browser.press("Fleet");
    browser.wait_to_see("#now", "busy");
    browser.look_over("fleet");
    browser.open(&apply);
    sandbox.open_gate();
    browser.wait_to_see("#status", "succeeded");
    browser.wait_to_see("#lines", "past the gate");
    assert_eq!(sandbox.json("job list")[0]["actor"], "rita");

    for (tab, selector, part) in
        [("Timeline", ".timeline", TAG), ("Graph", ".graph text", "cache"), ("Outputs", "td", TAG)]
    {
        browser.press(tab);
        browser.wait_to_see(selector, part);
        browser.look_over(&tab.to_lowercase());
    }
    browser.press("shop");
    browser.press("Check now");
    browser.wait_to_see("#drift", "in sync");
    browser.look_over("workspace");
    let versions = sandbox.json("state list --workspace shop");
    let changed: Vec<_> = items(&versions)
        .iter()
        .flat_map(|it| {
            browser.open(&format!("{}/ui/workspaces/shop/states/{}", server.url, it["version"]));
            browser.texts("#changes details")
        })
        .collect();
    assert_has(&changed.concat(), "input.size = 10 → 20");
    assert_has(&changed.concat(), "input.password = (sensitive) → (sensitive)");
    assert!(!changed.concat().contains(SECRET), "{changed:?}");
    browser.look_over("state");

    browser.press("Jobs");
    browser.look_over("jobs");
    browser.fill("actor", "rita");
    browser.fill("operation", "apply");
    browser.press("Filter");
    wait_until("one job is left", || browser.texts("tbody tr").len() == 1);
}

#[test]
fn admin_makes_a_workspace_from_a_form_stops_it_and_minds_the_team() {
    let mut sandbox = Sandbox::new(TOFU);
    sandbox.copy_example("devbox");
    sandbox.write(
        "devbox/README.md",
        format!("# Devbox\nA **machine** and a `disk`. {TAG}\n\n- It stops at night."),
    );
    let _server = sandbox.serve_plainly();
    sandbox.json("template push devbox devbox");

    let browser = Browser::start(&sandbox);
    browser.open(&sandbox.sign_in_link());
    browser.press("Templates");
    browser.look_over("templates");
    browser.press("devbox");
    browser.wait_to_see(".readme", TAG);
    browser.fill("name", "mine");
    browser.fill("parameter.size", "large");
    browser.fill("parameter.disk_gb", "15");
    browser.press("Create workspace");
    browser.wait_for_fault("parameter.disk_gb", "steps of 10 GB");
    browser.look_over("template");
    browser.fill("parameter.disk_gb", &format!("20{}", Key::Enter));
    browser.wait_to_see("#status", "started");
    browser.wait_to_see("td", "mine.admin.example.com");
    assert_eq!(browser.texts(".facts code"), ["20", "eu", "large"]);
    browser.look_over("workspace-of-a-template");
    browser.press("Stop");
    browser.wait_to_see("#status", "stopped");

    browser.press("Teams");
    browser.fill("limit", &format!("10{}", Key::Enter));
    wait_until("the budget is shown", || browser.texts("meter").len() == 1);
    browser.look_over("team");
    browser.fill("user", &format!("vic{}", Key::Enter));
    browser.wait_to_see("#token", "tfleet.");
    browser.look_over("token");
    browser.press("Workspaces");
    browser.look_over("workspaces");
    browser.press("mine");
    browser.press("Start");
    browser.wait_to_see(".notice", "budget");
    browser.press("Audit");
    browser.wait_to_see("td", "signed in");
    browser.look_over("audit");

    let background = || browser.evaluate("getComputedStyle(document.body).backgroundColor");
    let light = background();
    browser.press("◐");
    browser.press("Fleet");
    assert_ne!(background(), light);
    browser.type_keys(&Key::Tab);
    assert_eq!(browser.evaluate("document.activeElement.innerText"), "Skip to the content");
    browser.press("admin default");
    browser.press("Sign out");
    browser.wait_to_see("h1", "Sign in");
}

#[test]
fn waiting_job_says_why_and_can_be_canceled_and_a_failure_shows_its_cause() {
    let mut sandbox =
        Sandbox::with_root(TERRAFORM, &format!("output a {{ value = \"{TAG}${{var.none}}\" }}"));
    let server = sandbox.serve_plainly();
    let failed = sandbox.run("plan root --workspace w --json").exits(1).json();
    sandbox.json("pool pause default");
    let waiting = sandbox.detach("plan root --workspace w");

    let browser = Browser::start(&sandbox);
    browser.open(&sandbox.sign_in_link());
    browser.wait_to_see(".why", "paused");
    browser.look_over("fleet-waiting");
    browser.press(&format!("plan {waiting}"));
    browser.press("Cancel");
    browser.wait_to_see("#status", "canceled");
    browser.open(&format!("{}/ui/jobs/{}", server.url, text(&failed["id"])));
    browser.wait_to_see("[role=alert]", "undeclared input variable");
    browser.look_over("failed");
}

#[test]
fn long_plan_lists_every_change_and_fetches_one_when_it_is_unfolded() {
    let root = "resource terraform_data many {\n count = 200\n input = [for n in range(80) : \"${count.index}-${n}\"]\n}";
    let mut sandbox = Sandbox::with_root(TERRAFORM, root);
    let server = sandbox.serve_plainly();
    let plan = sandbox.plan("");
    let browser = Browser::start(&sandbox);
    browser.open(&sandbox.sign_in_link());
    browser.open(&format!("{}/ui/jobs/{plan}", server.url));
    assert_eq!(browser.texts("#changes summary").len(), 200);
    assert!(browser.texts("#changes .diff").len() < 200);
    browser.evaluate("document.querySelector('[data-find]').focus()");
    browser.type_keys("[199]");
    assert_eq!(
        browser.evaluate("[document.querySelectorAll('details:not([hidden])').length]"),
        json!([1])
    );
    browser.press("terraform_data.many[199] will be created");
    browser.wait_to_see("details[open] .diff", "\"199-79\"");
}

#[test]
fn console_with_no_server_applies_an_earlier_commands_plan_and_outwaits_ctrl_c() {
    let sandbox = Sandbox::new(TERRAFORM);
    sandbox.write("root/main.tf", provisioned("slow", &sandbox.gate(), ""));
    let plan = sandbox.plan("");
    let mut ui = sandbox.start("ui --no-browser");
    let said = ui.wait_to_see("until you press Ctrl-C");
    let browser = Browser::start(&sandbox);
    browser.open(said.lines().find(|line| line.starts_with("http")).unwrap());
    browser.press(&format!("plan {plan}"));
    browser.press("Approve and apply");
    sandbox.wait_at_gate();

    let behind = sandbox.start("apply root --workspace w --auto-approve");
    wait_until("the second command's job is seen to wait", || {
        sandbox.json("status")["queued"] == 1
    });
    ui.press_ctrl_c();
    ui.wait_to_see("Waiting for job-");
    sandbox.open_gate();
    ui.finish().exits(0);
    behind.finish().exits(0);
    assert_eq!(column(&sandbox.json("job list"), "status"), ["succeeded"; 3]);
}

#[test]
fn main_path_works_in_firefox() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    let _server = sandbox.serve_plainly();
    super::main_path::walk(
        &Browser::start_firefox(&sandbox),
        &sandbox.sign_in_link(),
        "w",
        &sandbox.plan(""),
    );
}

#[test]
fn main_path_works_behind_tls() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    sandbox.make_certificate("server", "IP:127.0.0.1");
    sandbox.set("SSL_CERT_FILE", sandbox.path("../ca.pem"));
    let _server = sandbox.serve("[tls]\ncert = 'server.pem'\nkey = 'server.key'");
    let link = sandbox.sign_in_link();
    assert!(link.starts_with("https://"), "{link}");
    super::main_path::walk(&Browser::start(&sandbox), &link, "w", &sandbox.plan(""));
}
