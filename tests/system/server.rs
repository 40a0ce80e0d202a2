//! `tfleet serve`: webhooks, pools and restarts.

use std::sync::atomic::{AtomicBool, Ordering};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::*;

/// Commits `repo`, serves it as the repository `infra`, and returns its webhook secret too.
fn serve_repository(sandbox: &mut Sandbox, config: &str) -> (Server, String) {
    sandbox.commit("repo");
    let url = sandbox.path("repo");
    let server = sandbox.serve(&format!(
        "{config}\n[[repositories]]\nname = \"infra\"\nurl = {url:?}\napply_refs = [\"main\"]"
    ));
    (server, sandbox.read("../home/secrets/webhook-infra"))
}

fn apply(workspace: &str, variables: Value) -> Value {
    json!({"repository": "infra", "operation": "apply", "ref": "main", "workspace": workspace, "variables": variables})
}

#[test]
fn forty_webhook_jobs_on_a_pool_of_four_finish_in_order_and_leave_no_runner() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    let seen = sandbox.path("seen");
    std::fs::create_dir(&seen).unwrap();
    // The gate holds the first jobs until the pool is seen to be full.
    let record = format!(
        "cd {}; mkdir ${{var.name}}.lock || exit 1; {}; echo ${{var.n}} >> ${{var.name}}; rmdir ${{var.name}}.lock",
        seen.display(),
        sandbox.gate()
    );
    sandbox.write(
        "repo/main.tf",
        format!(
            "variable \"name\" {{}}\nvariable \"n\" {{}}\n{}",
            provisioned("step", &record, "triggers_replace = var.n")
        ),
    );
    let (server, secret) = serve_repository(&mut sandbox, "[[pools]]\nmax = 4");

    let done = AtomicBool::new(false);
    let most_at_once = std::thread::scope(|scope| {
        let watcher = scope.spawn(|| {
            let mut most = 0;
            wait_until("the jobs are done", || {
                // Count the provider's directories, because a process that has forked would count
                // twice.
                let machines = std::fs::read_dir(sandbox.path("../home/machines/server"))
                    .map_or(0, Iterator::count);
                most = most.max(machines).max(items(&server.get("runners")).len());
                done.load(Ordering::SeqCst)
            });
            most
        });
        let senders: Vec<_> = (0..10)
            .map(|w| {
                let (server, secret, name) = (&server, &secret, format!("w{w}"));
                scope.spawn(move || {
                    for n in 1..=4 {
                        let (id, payload) =
                            (format!("{name}-{n}"), apply(&name, json!({"name": name, "n": n})));
                        let (first, again) = (
                            server.deliver(secret, &id, &payload),
                            server.deliver(secret, &id, &payload),
                        );
                        assert_eq!((first.0, again.0, &first.1["id"]), (202, 200, &again.1["id"]));
                    }
                })
            })
            .collect();
        senders.into_iter().for_each(|sender| sender.join().unwrap());
        let statuses = || -> Vec<String> {
            column(&server.get("jobs")["items"], "status").into_iter().map(Into::into).collect()
        };
        wait_until("the pool is full", || {
            statuses().iter().filter(|status| *status == "running").count() == 4
        });
        sandbox.open_gate();
        wait_until("every job has ended", || {
            statuses().iter().all(|s| s != "queued" && s != "running")
        });
        done.store(true, Ordering::SeqCst);
        watcher.join().unwrap()
    });

    assert_eq!(column(&sandbox.json("job list"), "status"), ["succeeded"; 40]);
    assert_eq!(most_at_once, 4);
    for w in 0..10 {
        assert_eq!(sandbox.read(&format!("seen/w{w}")), "1\n2\n3\n4\n");
    }
    server.wait_for_zero_runners();
    assert_eq!(sandbox.processes().len(), 1, "only the server is left");
}

#[test]
fn bad_webhooks_are_refused_with_their_cause_and_make_no_job() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    sandbox.write("repo/main.tf", ECHO);
    let (server, secret) = serve_repository(&mut sandbox, "");
    let wrong = "whsec_AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA";
    for (secret, payload, status, cause) in [
        (wrong, json!({"repository": "infra"}), 401, "signature does not match"),
        (&secret, json!({"repository": "other"}), 403, "not in the server's config"),
        (&secret, json!({"repository": "infra", "dir": "../x"}), 400, "not a valid directory"),
        (
            &secret,
            json!({"repository": "infra", "ref": "--upload-pack=x"}),
            400,
            "not a valid git ref",
        ),
        (
            &secret,
            json!({"repository": "infra", "tags": {"pool": "prod"}}),
            400,
            "unknown field `tags`",
        ),
        (
            &secret,
            json!({"repository": "infra", "operation": "apply", "ref": "x"}),
            403,
            "planned but not applied",
        ),
        (
            &secret,
            json!({"repository": "infra", "dir": "x".repeat(1 << 20)}),
            413,
            "limit of 1 MiB",
        ),
    ] {
        let (answered, body) = server.deliver(secret, "id", &payload);
        assert_eq!(answered, status, "{body}");
        assert_has(text(&body["error"]["message"]), cause);
    }
    let unsigned =
        server.send(server.request(reqwest::Method::POST, "/webhooks/generic").body("{}"));
    assert_eq!((unsigned.0, sandbox.json("job list")), (401, json!([])));
}

#[test]
fn detached_job_streams_its_log_and_outlives_a_killed_server() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    sandbox.write(
        "root/main.tf",
        provisioned("slow", &format!("echo before; {}; echo after", sandbox.gate()), ""),
    );
    let server = sandbox.serve("[jobs]\nlease = \"10s\"");
    let queued = sandbox.apply("--detach");
    let (id, behind) = (text(&queued["id"]), sandbox.apply("--detach"));
    assert_eq!(behind["waiting_for"], format!("{id}, which holds workspace `w`"));
    let mut follower = sandbox.start(&format!("job logs {id}"));
    follower.wait_to_see("(local-exec): before");

    let address = server.url.replace("http://", "");
    server.end(Signal::SIGKILL);
    sandbox.open_gate();
    wait_until("the engine is done", || {
        !sandbox.processes().iter().any(|(_, line)| line.contains("terraform apply"))
    });
    let server = sandbox.serve_on(&address);

    let log = follower.finish().exits(0).stdout;
    assert_eq!(
        ["(local-exec): before", "(local-exec): after"].map(|line| log.matches(line).count()),
        [1, 1]
    );
    assert_eq!(changes(&sandbox.json(&format!("job wait {id}"))), [1, 0, 0]);
    assert_eq!(changes(&sandbox.json(&format!("job wait {}", text(&behind["id"])))), [0; 3]);
    server.wait_for_zero_runners();
}

#[test]
fn tags_choose_the_pool_and_warm_runners_end_with_the_server() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    let server = sandbox.serve(r#"pools = [{ name = "cold" }, { name = "warm", warm = 1, reuse = true, max = 1, tags = { fast = "yes" } }]"#);
    let warm = wait_for("a runner is warm", || {
        Some(server.get("runners")[0].clone()).filter(|r| r["status"] == "idle")
    });
    let plan = sandbox.json("plan root --workspace w --tag fast=yes");
    let applied = sandbox.json(&format!("apply --plan {}", text(&plan["id"])));
    assert_eq!([&plan["runner"], &applied["runner"]], [&warm["id"]; 2]);
    assert_eq!(sandbox.apply("")["pool"], "cold");

    sandbox.run("serve --listen 127.0.0.1:0").fails("another server is using");
    assert_has(&server.end(Signal::SIGTERM), "apply succeeded");
    assert_eq!(sandbox.processes(), []);
}

#[test]
fn drained_pool_keeps_its_jobs_waiting_until_it_is_resumed() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    let server = sandbox.serve("[[pools]]\nwarm_schedule = [{ cron = '* * * * *', warm = 1 }]");
    wait_until("a runner is warm", || sandbox.json("pool list")[0]["runners"] == 1);
    sandbox.run("pool drain other").fails("there is no pool `other`");
    assert_has(&sandbox.run("pool drain default").stdout, "draining");
    let job = sandbox.json("plan root --detach");
    assert_eq!(job["waiting_for"], "pool `default`, which is draining");
    server.wait_for_zero_runners();
    sandbox.json("pool resume default");
    assert_eq!(sandbox.ended(&job)["status"], "succeeded");
}
