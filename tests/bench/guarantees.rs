//! The agent's memory under a flood of output, and real jobs under random kills.
//! `docs/reference/guarantees.md` has the method and the current figures.
#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

#[allow(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
#[path = "../system/support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::support::*;

const FLOOD_BYTES: u64 = 1_000_000_000;
/// Perl for one piece of each flood; `$n` counts the pieces.
const SHAPES: [(&str, &str); 8] = [
    ("lines of 1000 bytes", r#""x" x 999 . "\n""#),
    ("lines of 16 bytes", r#"("x" x 15 . "\n") x 1000"#),
    ("one endless line", r#""x" x 65536"#),
    ("one endless line that is not UTF-8", r#""\xff" x 65536"#),
    ("random bytes", r#"$noise //= join "", map { chr rand 256 } 1..999983"#),
    ("colour codes and secrets", r#""\e[31mhunter\e[0m2-secret " x 50 . "\n""#),
    (
        "events that each begin another resource",
        r#"qq({"\@message":"m","type":"apply_start","hook":{"action":"create","resource":{"addr":"a.r$n) . "x" x 900 . qq("}}}\n)"#,
    ),
    (
        "errors of 500 kB",
        r#"qq({"\@message":"","diagnostic":{"severity":"error","summary":"$n","detail":") . "x" x 5e5 . qq("}}\n)"#,
    ),
];
const SERVERS: u64 = 4;
const JOBS_PER_SERVER: usize = 50;

fn main() {
    // A word picks one part, as in `cargo bench --bench guarantees kills`.
    let only = std::env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let is_wanted = |part| only.as_ref().is_none_or(|only| only == part);
    if is_wanted("floods") {
        SHAPES.into_iter().for_each(|(shape, piece)| flood(shape, piece));
    }
    if is_wanted("kills") {
        let servers: Vec<_> =
            (0..SERVERS).map(|seed| std::thread::spawn(move || jobs_under_fire(seed))).collect();
        let mut total = BTreeMap::<_, usize>::new();
        for (what, count) in servers.into_iter().flat_map(|server| server.join().unwrap()) {
            *total.entry(what).or_default() += count;
        }
        total.iter().for_each(|(what, count)| println!("{count:>5}  {what}"));
    }
}

/// The process's peak memory as the kernel records it. Sampling could miss the peak.
fn peak_megabytes(pid: impl std::fmt::Display) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kibibytes = status.split("VmHWM:").nth(1)?.split_whitespace().next()?;
    Some(kibibytes.parse::<f64>().ok()? * 1024.0 / 1e6)
}

/// A wrapper script prints the flood, because the engine would wrap it in well-formed events.
fn flood(shape: &str, piece: &str) {
    let root = format!("variable \"secret\" {{ sensitive = true }}\n{ECHO}");
    let sandbox = Sandbox::with_root(TERRAFORM, &root);
    let script = format!(
        "while ($sent < {FLOOD_BYTES}) {{ $n++; $_ = {piece}; $sent += length; print }} print qq(\\n)"
    );
    sandbox.write("../flood.pl", script);
    sandbox.intercept("terraform", "apply", &format!("perl {:?}", sandbox.path("../flood.pl")));
    let mut apply =
        sandbox.command(&["apply", "root", "-auto-approve", "-var=secret=hunter2-secret"]);
    let mut apply = apply.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();

    let is_agent = |(_, line): &(_, String)| line.contains("tfleet agent");
    let (agent, _) =
        wait_for("the agent starts", || sandbox.processes().into_iter().find(is_agent));
    let (started, mut peaks) = (Instant::now(), [0.0; 2]);
    while apply.try_wait().unwrap().is_none() {
        peaks[0] = peak_megabytes(agent).unwrap_or(peaks[0]);
        peaks[1] = peak_megabytes(apply.id()).unwrap_or(peaks[1]);
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!(apply.wait().unwrap().success(), "{shape}");
    let ([agent, command], seconds) = (peaks, started.elapsed().as_secs());
    println!("{shape}: agent {agent:.0} MB, command {command:.0} MB, {seconds} s");
}

/// Each job adds three resources, and a process is killed while the job runs. Panics if a job does
/// not end, or if a resource is neither in the state nor named by `recover`.
fn jobs_under_fire(seed: u64) -> Vec<(String, usize)> {
    let (mut rng, engine) = (fastrand::Rng::with_seed(seed), [TERRAFORM, TOFU][seed as usize % 2]);
    let mut sandbox = Sandbox::new(engine);
    sandbox.intercept(engine.binary, "apply", &format!("echo >>{:?}", sandbox.path("../applies")));
    let mut server = sandbox.serve("[jobs]\nlease = '5s'");
    let (mut counts, mut tainted, mut usual_time) = (Vec::new(), Vec::new(), Duration::ZERO);

    // Nothing is killed in the first job, which measures a job's duration, or in the last, which
    // finishes the work.
    for number in 0..=JOBS_PER_SERVER + 1 {
        let making = format!(
            "sleep 0.$((${{count.index}} % 3 * 3)); {}",
            sandbox.making("r[${count.index}]")
        );
        let count = format!("count = {}", 3 * (number + 1));
        sandbox.write("root/main.tf", provisioned("r", &making, &count));
        sandbox.commit("root");
        sandbox.write("../applies", "");
        let (job, started) = (sandbox.queue_apply(), Instant::now());
        if (1..=JOBS_PER_SERVER).contains(&number) {
            std::thread::sleep(usual_time.mul_f64(rng.f64()));
            let victims = [Victim::Engine, Victim::Agent, Victim::Server, Victim::All];
            server = sandbox.strike(rng.choice(victims).unwrap(), server);
            counts.push((format!("jobs ended as {}", sandbox.ended(&job)["status"]), 1));
        } else {
            assert_eq!(sandbox.ended(&job)["status"], "succeeded");
            usual_time = started.elapsed();
        }
        server.wait_for_zero_runners();
        counts.push(("jobs applied twice".into(), (sandbox.read("../applies").len() > 1).into()));
        counts.push(("processes left".into(), sandbox.processes().len() - 1));
        let report = sandbox.json("workspace recover w");
        counts.push(("workspaces recovered".into(), (!report["job"].is_null()).into()));
        tainted.extend(sandbox.recover("w", "root", &sandbox.state_of("w")));
    }
    assert_eq!(instances(&sandbox.state_of("w")).len(), 3 * (JOBS_PER_SERVER + 2));
    counts.push(("resources made twice".into(), sandbox.made_twice(&tainted).len()));
    counts
}
