//! How long the console takes to show a long plan, and a long list of workspaces.
//! `docs/reference/performance.md` has the method and the current figures.
#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../system/console/browser.rs"]
mod browser;
mod measure;
#[allow(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
#[path = "../system/support/mod.rs"]
mod support;

use std::time::Instant;

use crate::browser::Browser;
use crate::measure::in_turns;
use crate::support::*;

const WORKSPACES: usize = 10_000;
const RESOURCES: usize = 5000;
const PAINTED: &str = "new Promise(done => requestAnimationFrame(() => setTimeout(done)))";

fn main() {
    let block = |n: usize| {
        let parent = if n == 0 { "0".into() } else { format!("terraform_data.r{}.id", n / 10) };
        format!(
            "resource terraform_data r{n} {{ input = {{ parent = {parent}, zones = range(20) }} }}\n"
        )
    };
    let mut sandbox = Sandbox::with_root(TERRAFORM, &(0..RESOURCES).map(block).collect::<String>());
    let server = sandbox.serve(&sandbox.pool(Isolation::Process, ""));
    let plan = sandbox.plan("");
    let browser = Browser::start(&sandbox);
    browser.open(text(&sandbox.json("ui")["url"]));
    for tab in ["graph", "log", "plan"] {
        let open = |_| {
            browser.open("about:blank");
            let started = Instant::now();
            browser.open(&format!("{}/ui/jobs/{plan}?tab={tab}", server.url));
            browser.evaluate(PAINTED);
            started.elapsed()
        };
        let [seconds] = in_turns(5, [&open]);
        let bytes =
            browser.evaluate("performance.getEntriesByType('navigation')[0].decodedBodySize");
        println!("the {tab} of {RESOURCES} resources: {seconds:.2} s, {bytes} bytes");
    }
    assert_eq!(browser.evaluate("document.querySelectorAll('#changes details').length"), RESOURCES);

    for number in 0..WORKSPACES {
        let path = format!("/api/v1/workspaces/service-{number}/settings");
        let request = || server.request(reqwest::Method::POST, &path).bearer_auth(&server.token);
        wait_until("it is made", || {
            server.send(request().json(&serde_json::json!({"create": true}))).0 == 200
        });
    }
    for (part, rows) in [("e-9999", 1), ("77", 50)] {
        let open = |_| {
            browser.go("account");
            let started = Instant::now();
            browser.go(&format!("workspaces?text={part}"));
            browser.evaluate(PAINTED);
            started.elapsed()
        };
        let [seconds] = in_turns(5, [&open]);
        assert_eq!(browser.texts("tbody tr").len(), rows);
        println!("{rows} of {WORKSPACES} workspaces, by part of a name: {seconds:.2} s");
    }
}
