//! Times a remote plan, a trigger, and an import from HCP Terraform.
//! `docs/reference/performance.md` has the method and the current figures.

#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

mod measure;
#[allow(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
#[path = "../system/support/mod.rs"]
mod support;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Bytes;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use measure::{in_turns, is_wanted, time};
use parking_lot::Mutex;
use serde_json::json;
use support::*;

const HOST: &str = "tfe.example.test";

fn main() {
    if is_wanted("plan") {
        [TERRAFORM, TOFU].into_iter().for_each(remote_plan);
    }
    if is_wanted("trigger") {
        trigger();
    }
    if is_wanted("import") {
        let [few, many] = in_turns(3, [&|_| import(100), &|_| import(1000)]);
        println!("import: 100 workspaces {few:.2} s, 1,000 {many:.2} s, {:.1} x", many / few);
    }
}

/// A server that keeps the answers of `real`, and gives them at once when it is asked again. It asks
/// only when every job has ended, so the second plan through it takes only the client's own waits.
fn instant_server(real: &Server) -> String {
    type Answer = (StatusCode, HeaderMap, Bytes);
    let known = Arc::new(Mutex::new(HashMap::<String, Answer>::new()));
    let (real, token, http) = (real.url.clone(), real.token.clone(), reqwest::Client::new());
    let answer = async move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
        let key = format!("{method} {uri}");
        if let Some(answer) = known.lock().get(&key) {
            return answer.clone();
        }
        let jobs = || http.get(format!("{real}/api/v1/jobs")).bearer_auth(&token).send();
        while jobs().await.unwrap().json::<serde_json::Value>().await.unwrap()["items"]
            .as_array()
            .unwrap()
            .iter()
            .any(|job| job["status"] != "succeeded")
        {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let response = http
            .request(method, format!("{real}{uri}"))
            .headers(headers)
            .body(body)
            .send()
            .await
            .unwrap();
        let answer =
            (response.status(), response.headers().clone(), response.bytes().await.unwrap());
        known.lock().insert(key, answer.clone());
        answer
    };
    serve_locally(axum::Router::new().fallback(answer))
}

fn remote_plan(engine: Engine) {
    let root = Block::Cloud.text(HOST, "name = \"w\"") + ECHO;
    let [mut sandbox, replayed] = [(); 2].map(|()| Sandbox::with_root(engine, &root));
    let server = sandbox.serve(&format!("cloud.replaces = ['{HOST}']"));
    sandbox.configure_engines(&server.url, &server.token);
    time(&mut sandbox.engine(engine, "root", "init"));
    replayed.configure_engines(&instant_server(&server), &server.token);
    time(&mut replayed.engine(engine, "root", "init"));
    let plan = |sandbox: &Sandbox| time(&mut sandbox.engine(engine, "root", "plan"));
    let [ours, waits] = in_turns(9, [&|_| plan(&sandbox), &|_| plan(&replayed)]);
    let (name, more) = (engine.binary, ours - waits);
    println!("remote plan, {name}: {ours:.3} s, the client's own waits {waits:.3} s, {more:+.3} s");
}

/// From the end of an apply to its reader's plan, by the server's own clock.
fn trigger() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    let _server = sandbox.serve("");
    for (dir, main) in [("net", NETWORK), ("app", &reading(&["net"]))] {
        sandbox.write(&format!("{dir}/main.tf"), main);
        sandbox.json(&format!("apply {dir} --workspace {dir} --auto-approve"));
    }
    let time_of = |value: &serde_json::Value| {
        serde_json::from_value::<tfleet_types::Timestamp>(value.clone()).unwrap()
    };
    let mut delays = Vec::from_iter((0..11).map(|round| {
        let apply =
            sandbox.json(&format!("apply net --workspace net --auto-approve --var zone={round}"));
        let is_next = |job: &serde_json::Value| {
            job["cause"].as_str().is_some_and(|it| it.contains(text(&apply["id"])))
        };
        let plan = wait_for("the trigger", || {
            Some(sandbox.json("job list --workspace app")[0].take()).filter(is_next)
        });
        sandbox.ended(&plan);
        time_of(&plan["created_at"]).since(time_of(&apply["finished_at"]))
    }));
    delays.sort();
    println!("a reader's plan is queued after: median {:?}, worst {:?}", delays[5], delays[10]);
}

/// Each workspace has three states and two variables. The rate limit would hide tfleet's own part.
fn import(count: usize) -> Duration {
    let mut sandbox = Sandbox::without_engine();
    let (_server, hcp) = (sandbox.serve(""), Hcp::start(&mut sandbox));
    for name in (0..count).map(|number| format!("w{number}")) {
        hcp.add_workspace(&name, json!({"tag-names": ["app"]}));
        for serial in 1..=3 {
            hcp.add_state(
                &name,
                &json!({"version": 4, "lineage": name, "serial": serial, "resources": []}),
            );
        }
        for key in ["region", "size"] {
            hcp.add_variable(&format!("workspaces/ws-{name}/vars"), key, "value", "");
        }
    }
    time(&mut sandbox.command(&["migrate", "hcp", "--hostname", &hcp.url, "--rate", "1000"]))
}
