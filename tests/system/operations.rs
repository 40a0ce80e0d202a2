//! The commands that an operator uses.

use nix::sys::signal::Signal;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::*;

#[test]
fn audit_log_says_who_ran_approved_and_read_state_and_holds_no_value() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    let server = sandbox.serve(&sandbox.pool(Isolation::Process, ""));
    let plan = sandbox.plan("--var value=hush-hush");
    let token = sandbox.json("token create ann --role applier");
    sandbox.set("TFLEET_TOKEN", text(&token["token"]));
    sandbox.json(&format!("apply --plan {plan}"));
    sandbox.run("state pull --workspace w").exits(0);
    sandbox.run("audit").fails("applier role may not");

    sandbox.set("TFLEET_TOKEN", &server.token);
    let log = sandbox.json("audit");
    assert_eq!(column(&log, "deed"), ["read_state", "approved", "changed_access", "ran"]);
    assert_eq!(column(&log, "actor"), ["ann", "ann", "admin", "admin"]);
    assert_has(text(&log[1]["detail"]), &plan);
    assert!(!log.to_string().contains("hush") && !log.to_string().contains(text(&token["token"])));
    assert_eq!(column(&sandbox.json("audit --actor ann --deed approved"), "workspace"), ["w"]);
}

#[test]
fn status_and_metrics_show_a_waiting_job_and_count_it_when_it_has_run() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    let server = sandbox.serve(&sandbox.pool(Isolation::Process, ""));
    let metrics = || {
        block_on(async {
            server
                .request(Method::GET, "/metrics")
                .bearer_auth(&server.token)
                .send()
                .await?
                .text()
                .await
        })
        .unwrap()
    };
    sandbox.json("pool pause default");
    sandbox.detach("plan root --workspace w");
    let status = sandbox.json("status");
    assert_eq!([&status["queued"], &status["running"]], [1, 0]);
    assert_has(&sandbox.run("status").exits(0).stdout, text(&status["jobs"][0]["waiting_for"]));
    assert_has(&metrics(), "tfleet_jobs_waiting{pool=\"default\"} 1");
    assert_eq!(server.text("/metrics").0, 401);

    sandbox.json("pool resume default");
    wait_until("the job is counted", || metrics().contains("tfleet_jobs_succeeded_total 1"));
    for line in [
        "tfleet_launches_total 1",
        "tfleet_time_to_start_seconds_count 1",
        "tfleet_jobs_failed_total 0",
    ] {
        assert_has(&metrics(), line);
    }
}

#[test]
fn running_apply_outlives_a_bad_config_a_reload_and_a_restart() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    sandbox.write("root/main.tf", provisioned("slow", &sandbox.gate(), ""));
    let config = sandbox.pool(Isolation::Process, "");
    let mut server = sandbox.serve(&config);
    let job = sandbox.detach("apply root --workspace w --auto-approve");
    sandbox.wait_at_gate();

    assert_has(
        &sandbox.reload(&mut server, &format!("{config}maks = 3"), "kept the old config"),
        "server.toml:3",
    );
    sandbox.reload(&mut server, &format!("{config}max = 7"), "reloaded");
    wait_until("the new config holds", || sandbox.json("pool list")[0]["max"] == 7);
    let address = server.address();
    server.end(Signal::SIGTERM);
    sandbox.open_gate();
    let _server = sandbox.serve_on(&address);
    let ended = sandbox.json(&format!("job wait {job}"));
    assert_eq!((text(&ended["status"]), &ended["attempts"]), ("succeeded", &json!(1)));
    assert_eq!(sandbox.resources_in_state(), ["slow"]);
}

fn findings(sandbox: &Sandbox, code: i32, check: &str) -> Vec<Value> {
    let all = sandbox.run("doctor --json").exits(code).json();
    items(&all).iter().filter(|it| it["check"] == check).cloned().collect()
}

#[test]
fn doctor_names_each_fault_and_its_fix() {
    let mut sandbox = Sandbox::without_engine();
    assert_eq!(findings(&sandbox, 0, "engine")[0]["verdict"], "warning");
    assert_has(text(&findings(&sandbox, 0, "sandbox")[0]["fix"]), "bubblewrap");
    sandbox.install("tofu", &TOFU.path());
    assert_has(text(&findings(&sandbox, 0, "engine")[0]["message"]), "OpenTofu v1.");
    sandbox.set("TF_CLI_CONFIG_FILE", "missing.tfrc");
    assert_has(text(&findings(&sandbox, 0, "engine")[1]["message"]), "names missing.tfrc");
    sandbox.write("missing.tfrc", "");
    assert_eq!(findings(&sandbox, 0, "engine").len(), 1);

    sandbox.write("tfleet.toml", "\u{feff}[jobs]\r\ntimeuot = '1h'\r\n");
    let config = &findings(&sandbox, 1, "config")[0];
    assert_has(text(&config["message"]), "tfleet.toml:2");
    assert_has(text(&config["fix"]), "`timeout`");
    sandbox.write("tfleet.toml", "");

    let server = sandbox.serve(&sandbox.pool(Isolation::Process, ""));
    sandbox.json("pool pause default");
    assert_eq!(findings(&sandbox, 0, "pool")[0]["fix"], "tfleet pool resume default");
    sandbox.set("TFLEET_TOKEN", "wrong");
    assert_has(text(&findings(&sandbox, 1, "server")[0]["fix"]), "TFLEET_TOKEN");
    server.end(Signal::SIGTERM);
    assert_eq!(findings(&sandbox, 1, "server")[0]["verdict"], "problem");
}

#[test]
fn login_remembers_a_server_and_keeps_its_token_from_any_other() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    let server = sandbox.serve("");
    let token = sandbox.json("token create ann --role viewer");
    sandbox.set("TFLEET_URL", "");
    sandbox.set("TFLEET_TOKEN", "");
    sandbox.set("TFLEET_HOME", sandbox.path("../laptop"));
    let log_in = |token: &str| {
        sandbox.write("token", format!("{token}\r\n"));
        let mut command = sandbox.command(&["login", &format!("{}/", server.url)]);
        Running::start(command.stdin(std::fs::File::open(sandbox.path("token")).unwrap())).finish()
    };
    log_in("wrong").fails("tfleet token create");
    log_in(text(&token["token"])).exits(0);
    assert_eq!(sandbox.json("status")["caller"]["name"], "ann");

    let elsewhere =
        Running::start(sandbox.command(&["status"]).env("TFLEET_URL", "http://127.0.0.1:1"));
    elsewhere.finish().fails("TFLEET_TOKEN");
    assert_eq!(sandbox.json("logout")["forgotten"], true);
    assert_has(&sandbox.run("status").exits(0).stdout, "a fleet of its own");
}

#[test]
fn completions_and_man_pages_know_the_commands() {
    let sandbox = Sandbox::without_engine();
    sandbox.write("completions", sandbox.run("completions bash").exits(0).stdout);
    sandbox.install("bash", &on_path("bash"));
    let script = ". ./completions; COMP_WORDS=(tfleet doc) COMP_CWORD=1; _tfleet tfleet doc tfleet; echo $COMPREPLY";
    assert_eq!(sandbox.by_hand("bash", "", &["-c", script]), "doctor");
    sandbox.run("man pages").exits(0);
    assert_has(&sandbox.read("pages/tfleet-apply.1"), "auto\\-approve");
}

#[test]
fn end_to_end_check_tries_each_pool_names_a_broken_one_and_leaves_nothing() {
    let mut sandbox = Sandbox::new(TERRAFORM);
    let pools = "[[pools]]\nname = 'first'\nprovider = 'process'\n\
                 [[pools]]\nname = 'shadowed'\nprovider = 'process'\n\
                 [[pools]]\nname = 'off'\nprovider = 'process'\n\
                 [[pools]]\nname = 'empty'\nprovider = 'external'\nteams = ['default']\n";
    assert_has(&sandbox.run("doctor --end-to-end").exits(64).stderr, "there is no server");
    let server = sandbox.serve(pools);
    sandbox.json("pool pause off");
    let report = sandbox.run("doctor --end-to-end").exits(0).stdout;
    for part in
        ["pool shadowed (process, ", "cancel  ok", "destroy ok", "skipped: it is paused", "Passed."]
    {
        assert_has(&report, part);
    }
    assert!(!report.contains(&server.address()), "{report}");
    let jobs = sandbox.json("job list");
    let mut ran: Vec<_> = column(&jobs, "pool").into_iter().zip(column(&jobs, "status")).collect();
    ran.sort_unstable();
    let of = |pool| ["canceled", "succeeded", "succeeded"].map(|status| (pool, status));
    assert_eq!(ran, [of("first"), of("shadowed")].concat());
    assert_eq!(sandbox.json("workspace list"), json!([]));

    sandbox.intercept("terraform", "init", "echo 'no way out' >&2; exit 1");
    let report: Value = sandbox.run("doctor --end-to-end --json").exits(1).stdout.parse().unwrap();
    assert_has(text(&report["pools"][0]["steps"][0]["error"]), "no way out");

    let token = sandbox.json("token create ann --role applier");
    sandbox.set("TFLEET_TOKEN", text(&token["token"]));
    sandbox.run("doctor --end-to-end").fails("applier role may not");
}
