//! The CPU and memory that `tfleet serve` and its agents use, and the latency of a log line.
//! `docs/reference/performance.md` has the method and the current figures.
#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

mod measure;
#[allow(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
#[path = "../system/support/mod.rs"]
mod support;

use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::time::{Duration, SystemTime};

use nix::unistd::Pid;

use crate::measure::{is_wanted, median, megabytes};
use crate::support::*;

const PLANS: u32 = 3;
const LINES: usize = 40;
const IDLE: Duration = Duration::from_secs(60);
/// The unit in which Linux counts a process's CPU time.
const TICK: Duration = Duration::from_millis(10);

fn main() {
    if is_wanted("resources") {
        let [small, large] = [500, 5000].map(cost_of_a_plan);
        println!(
            "ten times the resources: {:.1} x the time, {:.1} x the memory",
            large.0 / small.0,
            large.1 / small.1
        );
    }
    if is_wanted("log") {
        log_line();
    }
    if is_wanted("idle") {
        idle();
    }
}

/// The processes of the server and its agents.
fn ours(sandbox: &Sandbox) -> Vec<Pid> {
    let processes = sandbox.processes().into_iter();
    processes
        .filter(|(_, line)| line.starts_with(env!("CARGO_BIN_EXE_tfleet")))
        .map(|it| it.0)
        .collect()
}

/// The CPU time of the processes, excluding their children.
fn cpu_time(processes: &[Pid]) -> Duration {
    let ticks = |id: &Pid| -> u32 {
        let stat = std::fs::read_to_string(format!("/proc/{id}/stat")).unwrap();
        let fields = stat.rsplit_once(") ").unwrap().1.split(' ');
        fields.skip(11).take(2).map(|ticks| ticks.parse::<u32>().unwrap()).sum()
    };
    TICK * processes.iter().map(ticks).sum::<u32>()
}

/// Seconds of CPU, and megabytes at the peak.
fn cost_of_a_plan(resources: usize) -> (f64, f64) {
    // Each resource is a separate block that depends on another.
    let block = |n: usize| {
        let input = if n == 0 { "0".into() } else { format!("terraform_data.r{}.id", n / 10) };
        format!("resource \"terraform_data\" \"r{n}\" {{ input = {input} }}\n")
    };
    let mut sandbox = Sandbox::with_root(TERRAFORM, &(0..resources).map(block).collect::<String>());
    // One agent for all jobs, so that it is still there to be measured.
    let _server =
        sandbox.serve(&(sandbox.pool(Isolation::Process, "") + "reuse = true\nwarm = 1\nmax = 1"));
    sandbox.wait_for_idle_runners(1);
    let ours = ours(&sandbox);
    let before = cpu_time(&ours);
    for _ in 0..PLANS {
        assert_eq!(changes(&sandbox.json("plan root"))[0], resources as u64);
    }
    let (time, memory) =
        (((cpu_time(&ours) - before) / PLANS).as_secs_f64(), megabytes(&ours, "VmHWM:"));
    println!("{resources} resources: {time:.3} s of CPU, {memory:.0} MB");
    (time, memory)
}

fn log_line() {
    let print = format!("for n in $(seq {LINES}); do sleep 0.37; date +at=%s%N; done");
    let mut sandbox = Sandbox::with_root(TERRAFORM, &provisioned("clock", &print, ""));
    sandbox.install("date", &on_path("date"));
    let _server = sandbox.serve(&sandbox.pool(Isolation::Process, ""));
    let job = sandbox.detach("apply root --auto-approve");
    let mut logs = sandbox.command(&["job", "logs", &job]).stdout(Stdio::piped()).spawn().unwrap();
    let delay = |line: String| {
        let printed = Duration::from_nanos(line.split_once("at=")?.1.parse().ok()?);
        (SystemTime::UNIX_EPOCH + printed).elapsed().ok()
    };
    let lines = BufReader::new(logs.stdout.take().unwrap()).lines().map(Result::unwrap);
    let delays: Vec<_> = lines.filter_map(delay).collect();
    assert!(logs.wait().unwrap().success() && delays.len() == LINES);
    let worst = delays.iter().max().unwrap().as_secs_f64();
    println!("a log line: median {:.3} s, worst {worst:.3} s", median(delays));
}

fn idle() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    let server = sandbox.serve("");
    sandbox.apply("");
    server.wait_for_zero_runners();
    let ours = ours(&sandbox);
    let before = cpu_time(&ours);
    std::thread::sleep(IDLE);
    let share = 100.0 * (cpu_time(&ours) - before).div_duration_f64(IDLE);
    println!("idle: {:.1} MB, {share:.2} % of a core", megabytes(&ours, "VmRSS:"));
}
