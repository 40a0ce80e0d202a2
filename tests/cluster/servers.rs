//! Several servers, whose runners are their own processes.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::Signal;
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::site::Site;
use crate::support::*;

#[test]
fn workspace_stays_held_while_a_dead_servers_engine_runs() {
    let mut site = Site::with_servers(2, json!({"jobs": {"lease": "2s"}}));
    site.write("slow/main.tf", provisioned("slow", &site.gate(), ""));
    site.cut_off(1);
    let first = site.json("apply slow --workspace w --auto-approve --detach");
    site.wait_at_gate();
    site.reconnect(1);

    let address = site.stop_server(0, Signal::SIGKILL);
    let second = site.json("apply root --workspace w --auto-approve --detach");
    site.json("apply root --workspace other --auto-approve");
    wait_until("the other server has given up on the runner", || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        column(&site.server(1).get("runners"), "status") == ["ending"]
            && site.server(1).get("runners")[0]["job"] == first["id"]
    });
    site.json("plan root --workspace other");
    let status =
        |job: &Value| site.server(1).get(&format!("jobs/{}", text(&job["id"])))["status"].take();
    assert_eq!([status(&first), status(&second)], ["running", "queued"]);

    site.open_gate();
    site.start_server(0, &address);
    site.ended(&first);
    assert_eq!(changes(&site.ended(&second)), [1, 0, 1]);
    site.server(1).wait_for_zero_runners();
}

#[test]
fn apply_of_a_server_that_is_gone_for_good_is_canceled_by_force_and_recovered() {
    let mut site = Site::with_servers(2, json!({"jobs": {"lease": "2s"}}));
    site.write("slow/main.tf", provisioned("slow", &site.gate(), ""));
    site.cut_off(1);
    let job = site.json("apply slow --workspace w --auto-approve --detach");
    site.wait_at_gate();
    site.reconnect(1);
    site.stop_server(0, Signal::SIGKILL);

    site.json(&format!("job cancel {} --force", text(&job["id"])));
    wait_until("it is lost", || {
        std::thread::sleep(std::time::Duration::from_secs(1));
        site.server(1).get(&format!("jobs/{}", text(&job["id"])))["status"] == "lost"
    });
    site.run("workspace recover w --resume").exits(0);
    site.apply("");
}

#[test]
fn each_notification_is_sent_once_and_a_rolling_restart_refuses_no_request() {
    let told = Arc::new(Mutex::new(Vec::new()));
    let all = Arc::clone(&told);
    let url = serve_locally(
        axum::Router::new().fallback(async move |body: String| all.lock().push(body)),
    );
    let pools = json!([{"provider": "process", "reuse": true, "warm": 1}]);
    let mut site = Site::with_servers(
        3,
        json!({"notifications": [{"name": "ops", "url": url}], "pools": pools}),
    );
    let plans = Vec::from_iter(
        (0..9).map(|number| site.json(&format!("plan root --workspace w{number} --detach"))),
    );
    plans.iter().for_each(|plan| assert_eq!(site.ended(plan)["status"], "succeeded"));
    wait_until("all are told", || told.lock().len() >= plans.len());

    let (is_over, token, url) = (
        AtomicBool::new(false),
        site.server(0).token.clone(),
        format!("http://{}/api/v1/jobs", site.balancer.address),
    );
    std::thread::scope(|scope| {
        let caller = scope.spawn(|| {
            let (http, mut calls) = (
                reqwest::Client::builder().no_proxy().pool_max_idle_per_host(0).build().unwrap(),
                0,
            );
            while !is_over.load(Ordering::Relaxed) {
                assert_eq!(
                    block_on(http.get(&url).bearer_auth(&token).send()).unwrap().status(),
                    200
                );
                calls += 1;
            }
            calls
        });
        for host in 0..3 {
            site.withdraw(host);
            // As the chart's preStop hook waits for connections that are on their way.
            site.json("job list");
            site.stop_server(host, Signal::SIGTERM);
            site.start_server(host, "127.0.0.1:0");
        }
        is_over.store(true, Ordering::Relaxed);
        assert!(caller.join().unwrap() > 3);
    });
    site.apply("");
    let told = told.lock();
    assert_eq!((told.len(), BTreeSet::from_iter(&*told).len()), (plans.len(), plans.len()));
}

#[test]
fn wrong_storage_is_refused_and_a_lost_database_freezes_applies() {
    let mut site = Site::with_servers(1, json!({}));
    site.apply("");
    site.stop_server(0, Signal::SIGTERM);
    let host = &site.hosts[0].sandbox;
    for (name, wrong, cause) in [
        ("storage-key", "another key that has more than 32 characters", "is not the key"),
        ("storage-key", "short", "at least 32"),
        ("postgres-url", "postgres://me:open-sesame@host:port", "is not a PostgreSQL URL"),
        ("s3-secret-access-key", "open-sesame", "could not use the bucket"),
    ] {
        let (file, right) =
            (format!("../secrets/{name}"), host.read(&format!("../secrets/{name}")));
        host.write(&file, wrong);
        assert!(
            !host
                .run("serve --config ../server.json --listen 127.0.0.1:0")
                .fails(cause)
                .all()
                .contains("open-sesame")
        );
        host.write(&file, right);
    }
    let mut config: serde_json::Value = serde_json::from_str(&host.read("../server.json")).unwrap();
    config["storage"]["s3"]["prefix"] = "typo".into();
    host.write("../typo.json", config.to_string());
    host.run("serve --config ../typo.json --listen 127.0.0.1:0").fails("not the bucket and prefix");
    site.postgres.sql("TRUNCATE tfleet_items");
    site.start_server(0, "127.0.0.1:0");
    site.run("apply root --workspace w --auto-approve").fails("the bucket has states");

    let alone = Sandbox::with_root(TERRAFORM, ECHO);
    alone.write(
        "../home/tfleet.toml",
        "public_url = 'http://127.0.0.1:1'\nstorage.s3.bucket = 'tfleet'",
    );
    alone.run("plan root").fails("only a server can use `[storage]`");
}
