//! How long a job waits for its engine on each kind of runner.
//! `docs/reference/performance.md` has the method and the current figures.
#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

#[allow(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
#[path = "../system/support/mod.rs"]
mod support;

use std::net::TcpListener;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use reqwest::Method;
use serde_json::json;

use crate::support::*;

fn main() {
    for (name, isolation, rounds) in [
        ("process", Isolation::Process, 21),
        ("sandbox", Isolation::Sandbox, 21),
        ("microVM", Isolation::MicroVm, 5),
    ] {
        for (state, warm) in [("cold", 0), ("warm", 1)] {
            let (mut times, about) = measure(isolation, warm, rounds);
            times.sort();
            let (median, worst) =
                (times[rounds / 2].as_secs_f64(), times[rounds - 1].as_secs_f64());
            println!("{name}, {state}: median {median:.3} s, worst {worst:.3} s {about}");
        }
    }
}

/// Returns the wait times, and what a job's log says about its runner.
fn measure(isolation: Isolation, warm: usize, rounds: usize) -> (Vec<Duration>, String) {
    // A VM has its own clock, so the runner connects to us just before it starts the engine.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let host = if isolation == Isolation::MicroVm { "10.0.2.2" } else { "127.0.0.1" };
    let call =
        format!("exec bash -c 'exec 3<>/dev/tcp/{host}/{}'", listener.local_addr().unwrap().port());
    let hook = format!("[[hooks]]\nname = 'call'\nwhen = 'before_init'\nrun = {call:?}");

    let mut sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    sandbox.install("bash", &on_path("bash"));
    // The default network hides the host's loopback, where the listener is.
    let network = if isolation == Isolation::Process { "" } else { "network = 'host'" };
    let pool = sandbox.pool(isolation, network);
    let server = sandbox.serve(&format!("{pool}warm = {warm}\n{hook}"));
    let first = sandbox.json("plan root --workspace w");
    listener.accept().unwrap();

    let job = json!({"operation": "plan", "workspace": "w", "source": first["source"]});
    let round = |_| {
        wait_until("only warm runners are left", || {
            column(&server.get("runners"), "status") == vec!["idle"; warm]
        });
        let request =
            server.request(Method::POST, "/api/v1/jobs").bearer_auth(&server.token).json(&job);
        let started = Instant::now();
        let (_, queued) = server.send(request);
        listener.accept().unwrap();
        let took = started.elapsed();
        sandbox.json(&format!("job wait {}", text(&queued["id"])));
        took
    };
    let times = (0..rounds).map(round).collect();
    let log = sandbox.log(text(&first["id"]));
    server.end(Signal::SIGTERM);
    (times, log.lines().find(|line| line.contains("Runner: ")).unwrap_or_default().to_owned())
}
