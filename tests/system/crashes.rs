//! `kill -9`, full disks and spot notices. After each, every created resource is in the state or
//! named by `workspace recover`, and no resource is created twice.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use nix::sys::signal::Signal;

use crate::support::*;

on_both_engines!(
    engine_is_killed_in_each_stage,
    agent_is_killed_in_each_stage,
    all_three_are_killed_in_each_stage,
    engine_or_all_are_killed_amid_300_resources,
    runners_disk_fills_mid_apply,
    spot_notice_saves_the_state_of_an_apply,
);
// What these check is tfleet's own doing, and the same on either engine.
on_engines!(server_is_killed_in_each_stage: terraform = TERRAFORM);
on_engines!(apply_outlasts_a_server_that_is_away_for_longer_than_its_lease: tofu = TOFU);
on_engines!(servers_disk_is_full_until_someone_makes_room: tofu = TOFU);

const LEASE: Duration = Duration::from_secs(5);
const CONFIG: &str = "[jobs]\nlease = '5s'";
const STAGES: [&str; 5] = ["parse", "init", "plan", "apply", "graph"];

/// Three resources in a chain. `before_second` runs in the second's provisioner, before that
/// resource counts as created.
fn chain(sandbox: &Sandbox, before_second: &str) -> String {
    let second = format!("{before_second}; {}", sandbox.making("second"));
    provisioned("first", &sandbox.making("first"), "")
        + &provisioned("second", &second, "depends_on = [terraform_data.first]")
        + &provisioned(
            "third",
            &sandbox.making("third"),
            &format!("depends_on = [terraform_data.second]\ninput = {:?}", "x".repeat(100_000)),
        )
}

/// A sandbox whose job waits at the gate in `stage`. The parse stage runs no engine, so git waits
/// there instead.
fn gated_in(stage: &str, engine: Engine) -> Sandbox {
    let sandbox = Sandbox::new(engine);
    let gate = sandbox.gate();
    sandbox.write("root/main.tf", chain(&sandbox, if stage == "apply" { &gate } else { "true" }));
    sandbox.commit("root");
    let (program, verb) = if stage == "parse" { ("git", "fetch") } else { (engine.binary, stage) };
    if stage != "apply" {
        sandbox.intercept(program, verb, &gate);
    }
    sandbox
}

impl Sandbox {
    /// Recovers if need be and applies again, after which there is one of each of `resources`.
    #[track_caller]
    fn assert_converges(&self, server: &Server, resources: usize) {
        server.wait_for_zero_runners();
        let tainted = self.recover("w", "root", &self.state_of("w"));
        self.commit("root");
        let job = self.ended(&self.queue_apply());
        assert_eq!(job["status"], "succeeded", "{job:#}");
        assert_eq!(instances(&self.state_of("w")).len(), resources);
        assert_eq!(self.made_twice(&tainted), BTreeSet::new());
        server.wait_for_zero_runners();
        wait_until("only the server is left", || self.processes().len() == 1);
    }
}

fn kill_in_each_stage(victim: Victim, engine: Engine, statuses: [&str; 5]) {
    for (stage, status) in STAGES.into_iter().zip(statuses) {
        let mut sandbox = gated_in(stage, engine);
        // With speed-ups, the engine's graph is made during the plan stage, so turn them off there.
        let server = sandbox.serve(&format!("{CONFIG}\nspeed_ups = {}", stage != "graph"));
        let job = sandbox.queue_apply();
        sandbox.wait_at_gate();
        let server = sandbox.strike(victim, server);
        if status != "succeeded" {
            // Wait before opening the gate, so that no leftover process creates the second
            // resource.
            sandbox.ended(&job);
        }
        sandbox.open_gate();
        assert_eq!(sandbox.ended(&job)["status"], status, "{victim:?} in {stage}");
        sandbox.assert_converges(&server, 3);
        assert_eq!(sandbox.made().len(), 3, "{victim:?} in {stage}");
    }
}

/// A shallow fetch that fails is followed by a full one.
fn engine_is_killed_in_each_stage(engine: Engine) {
    kill_in_each_stage(
        Victim::Engine,
        engine,
        ["succeeded", "failed", "failed", "failed", "succeeded"],
    );
}

fn agent_is_killed_in_each_stage(engine: Engine) {
    kill_in_each_stage(
        Victim::Agent,
        engine,
        ["succeeded", "succeeded", "succeeded", "lost", "lost"],
    );
}

fn server_is_killed_in_each_stage(engine: Engine) {
    kill_in_each_stage(Victim::Server, engine, ["succeeded"; 5]);
}

fn all_three_are_killed_in_each_stage(engine: Engine) {
    kill_in_each_stage(
        Victim::All,
        engine,
        ["succeeded", "succeeded", "succeeded", "lost", "lost"],
    );
}

/// Terraform truncates its state file after each resource, so the file is empty most of the time.
fn engine_or_all_are_killed_amid_300_resources(engine: Engine) {
    for victim in [Victim::Engine, Victim::All] {
        let mut sandbox = Sandbox::new(engine);
        let last = provisioned("last", &sandbox.gate(), "depends_on = [terraform_data.r]");
        sandbox.write(
            "root/main.tf",
            provisioned("r", &sandbox.making("r[${count.index}]"), "count = 300") + &last,
        );
        sandbox.commit("root");
        let server = sandbox.serve(CONFIG);
        let job = sandbox.queue_apply();
        wait_until("a third are made", || sandbox.made().len() >= 100);
        let server = sandbox.strike(victim, server);
        assert_ne!(sandbox.ended(&job)["status"], "succeeded");
        sandbox.open_gate();
        sandbox.assert_converges(&server, 301);
    }
}

fn apply_outlasts_a_server_that_is_away_for_longer_than_its_lease(engine: Engine) {
    let mut sandbox = gated_in("apply", engine);
    let server = sandbox.serve(CONFIG);
    let (job, address) = (sandbox.queue_apply(), server.address());
    sandbox.wait_at_gate();
    server.end(Signal::SIGKILL);
    let gone = Instant::now();
    sandbox.open_gate();
    wait_until("the lease is long over", || {
        sandbox.made().len() == 3 && gone.elapsed() > LEASE * 2
    });

    let server = sandbox.serve_on(&address);
    let job = sandbox.ended(&job);
    assert_eq!((text(&job["status"]), &job["attempts"]), ("succeeded", &1.into()));
    sandbox.assert_converges(&server, 3);
}

#[test]
fn apply_outlasts_a_server_that_has_other_keys() {
    let mut sandbox = gated_in("apply", TERRAFORM);
    let server = sandbox.serve(CONFIG);
    let (job, address) = (sandbox.queue_apply(), server.address());
    sandbox.wait_at_gate();
    server.end(Signal::SIGKILL);

    let mut other = Sandbox::without_engine();
    other.write("../server.toml", sandbox.read("../server.toml"));
    let stranger = other.serve_on(&address);
    let began = Instant::now();
    sandbox.open_gate();
    wait_until("its token has been refused for longer than its lease", || {
        sandbox.made().len() == 3 && began.elapsed() > LEASE * 2
    });
    stranger.end(Signal::SIGKILL);

    let server = sandbox.serve_on(&address);
    assert_eq!(sandbox.ended(&job)["status"], "succeeded");
    sandbox.assert_converges(&server, 3);
}

/// Starts a server in a mount namespace where `dir` of its home is a small disk.
fn serve_with_small_disk(sandbox: &mut Sandbox, dir: &str) -> Server {
    let disk = sandbox.path(&format!("../home/{dir}"));
    std::fs::create_dir_all(&disk).unwrap();
    let (mount, tfleet) = (on_path("mount"), env!("CARGO_BIN_EXE_tfleet"));
    let script = format!("{mount:?} -t tmpfs -o size=16m disk {disk:?} && exec {tfleet:?} \"$@\"");
    let launcher = sandbox
        .program(on_path("unshare"), &["--map-root-user", "--mount", "sh", "-c", &script, "sh"]);
    sandbox.serve_by(launcher, CONFIG)
}

fn runners_disk_fills_mid_apply(engine: Engine) {
    let mut sandbox = Sandbox::new(engine);
    let once = sandbox.path("../filled").display().to_string();
    sandbox.write(
        "root/main.tf",
        chain(
            &sandbox,
            &format!("[ -e {once} ] || {{ touch {once}; cat /dev/zero >filler; exit 1; }}"),
        ),
    );
    sandbox.commit("root");
    let server = serve_with_small_disk(&mut sandbox, "work");
    assert_eq!(sandbox.ended(&sandbox.queue_apply())["status"], "failed");
    sandbox.assert_converges(&server, 3);
}

fn servers_disk_is_full_until_someone_makes_room(engine: Engine) {
    let mut sandbox = Sandbox::new(engine);
    let filler = sandbox.path("../home/blobs/filler").display().to_string();
    sandbox.write("root/main.tf", chain(&sandbox, &format!("cat /dev/zero >{filler}")));
    sandbox.commit("root");
    let server = serve_with_small_disk(&mut sandbox, "blobs");
    let job = sandbox.queue_apply();
    wait_until("only the agent and the server are left", || {
        sandbox.made().len() == 3 && sandbox.processes().len() == 2
    });
    assert_eq!(sandbox.json(&format!("job show {}", text(&job["id"])))["status"], "running");

    let (pid, _) =
        sandbox.processes().into_iter().find(|(_, line)| line.contains("tfleet serve")).unwrap();
    std::fs::remove_file(format!("/proc/{pid}/root{filler}")).unwrap();
    assert_eq!(sandbox.ended(&job)["status"], "succeeded");
    sandbox.assert_converges(&server, 3);
}

fn spot_notice_saves_the_state_of_an_apply(engine: Engine) {
    let is_due = Arc::new(AtomicBool::new(false));
    let seen = Arc::clone(&is_due);
    let notice = async move || {
        if seen.load(Ordering::SeqCst) { StatusCode::OK } else { StatusCode::NOT_FOUND }
    };
    let metadata = serve_locally(axum::Router::new().fallback(notice));

    // A server starts agents from its own path. Put a script there that adds the flag.
    let (mut sandbox, tfleet) = (gated_in("apply", engine), env!("CARGO_BIN_EXE_tfleet"));
    sandbox.by_hand(
        "sh",
        "",
        &["-c", &format!("cat {tfleet:?} >../tfleet && {:?} +x ../tfleet", on_path("chmod"))],
    );
    let server = sandbox.serve_by(sandbox.program(sandbox.path("../tfleet"), &[]), CONFIG);
    std::fs::remove_file(sandbox.path("../tfleet")).unwrap();
    sandbox.write_script("../tfleet", &format!("exec {tfleet:?} \"$@\" --spot-notices {metadata}"));

    let job = sandbox.queue_apply();
    sandbox.wait_at_gate();
    is_due.store(true, Ordering::SeqCst);
    assert_has(text(&sandbox.ended(&job)["error"]["message"]), "its runner was shut down");
    assert_eq!(sandbox.resources_in_state(), ["first", "second"]);
    is_due.store(false, Ordering::SeqCst);
    sandbox.open_gate();
    sandbox.assert_converges(&server, 3);
}
