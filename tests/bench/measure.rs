//! What the benchmarks share.
#![allow(dead_code, reason = "each uses a part")]

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::unistd::Pid;

/// Whether to run the part `name`. `cargo bench -- NAME…` chooses some.
pub(crate) fn is_wanted(name: &str) -> bool {
    let chosen: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    chosen.is_empty() || chosen.iter().any(|it| it == name)
}

pub(crate) fn time(command: &mut Command) -> Duration {
    let started = Instant::now();
    let output = command.stdout(Stdio::null()).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    started.elapsed()
}

/// The median, in seconds.
pub(crate) fn median(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64()
}

/// The median time of each alternative. They take turns, so that all see the same noise. The first
/// round only warms up.
pub(crate) fn in_turns<const N: usize>(
    rounds: usize,
    sides: [&dyn Fn(usize) -> Duration; N],
) -> [f64; N] {
    let times: Vec<_> = (0..=rounds).map(|round| sides.map(|side| side(round))).collect();
    std::array::from_fn(|side| median(times[1..].iter().map(|round| round[side]).collect()))
}

/// The sum of `field` in `/proc/PID/status` over the processes.
pub(crate) fn megabytes(processes: &[Pid], field: &str) -> f64 {
    let kibibytes = |id: &Pid| -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{id}/status")).unwrap();
        status.split_once(field).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    };
    processes.iter().map(kibibytes).sum::<f64>() * 1024.0 / 1e6
}
