//! What tfleet adds to the engine's own time.
//! `docs/performance.md` has the method and the current figures.
#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

#[allow(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
#[path = "../system/support/mod.rs"]
mod support;

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::support::{Engine, Sandbox, TERRAFORM, TOFU};

const ROUNDS: usize = 15;
const TEN_RESOURCES: &str =
    "resource \"terraform_data\" \"r\" {\n count = 10\n input = count.index\n}";
const APPLY: [&str; 3] = ["apply", "root", "--auto-approve"];
const BY_HAND: [&[&str]; 5] = [
    &["init", "-input=false"],
    &["plan", "-input=false", "-out=plan"],
    &["show", "-json", "plan"],
    &["graph", "-type=plan"],
    &["apply", "plan"],
];

fn main() {
    for engine in [TERRAFORM, TOFU] {
        compare_with_hand(engine);
    }
}

fn time(command: &mut Command) -> Duration {
    let started = Instant::now();
    assert!(command.stdout(Stdio::null()).stderr(Stdio::null()).status().unwrap().success());
    started.elapsed()
}

fn median(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64()
}

fn compare_with_hand(engine: Engine) {
    let (mut ours, mut by_hand) = (Vec::new(), Vec::new());
    // In turns, so that both meet the same noise, and each from nothing.
    for _ in 0..ROUNDS {
        ours.push(time(&mut Sandbox::with_root(engine, TEN_RESOURCES).command(&APPLY)));
        let sandbox = Sandbox::with_root(engine, TEN_RESOURCES);
        let stage =
            |args| time(sandbox.program(engine.path(), args).current_dir(sandbox.path("root")));
        by_hand.push(BY_HAND.into_iter().map(stage).sum());
    }
    let (name, ours, by_hand) = (engine.binary, median(ours), median(by_hand));
    println!("{name}: tfleet {ours:.3} s, by hand {by_hand:.3} s, {:+.3} s", ours - by_hand);
}
