//! Runs the real control plane on a virtual clock, with users, agents and faults that one seed
//! decides. `docs/reference/guarantees.md` says what is checked.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod agent;
mod approvers;
mod cloud;
mod engine;
mod executor;
mod faults;
mod features;
mod forge;
mod functions;
mod hosts;
mod layers;
mod oracle;
mod ports;
mod users;
mod world;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};

use clap::Parser;
use parking_lot::Mutex;

use crate::faults::Fault;

/// How often each fault and each outcome was seen.
type Tally = BTreeMap<String, u64>;

/// A run this long that lacks one of these has stopped testing it.
const SEEDS_TO_SEE_ALL: u64 = 1000;
const OUTCOMES: [&str; 20] = [
    "succeeded",
    "failed",
    "canceled",
    "lost",
    "state kept aside",
    "stale plan",
    "repeated request",
    "applied under a lock",
    "lock refused",
    "lock left behind",
    "applied a pull request",
    "held by another pull request",
    "built from a template",
    "over budget",
    "corrected drift",
    "applied a trigger",
    "applied with its approvals",
    "approval refused",
    "applied on an external runner",
    "state handed over by a host",
];

#[derive(Parser)]
struct Arguments {
    /// How many seeds to run
    #[arg(default_value_t = SEEDS_TO_SEE_ALL)]
    count: u64,
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Run this seed alone, and print all that happens
    #[arg(long, conflicts_with_all = ["count", "from"])]
    replay: Option<u64>,
}

fn run(seed: u64, is_traced: bool) -> Result<Tally, String> {
    let outcome = std::panic::catch_unwind(|| world::simulate(seed, is_traced));
    let violation = |cause| {
        format!("seed {seed}: {cause}\nSee it with `make simulate SEEDS='--replay {seed}'`.")
    };
    outcome.unwrap_or_else(|_| Err("a panic".into())).map_err(violation)
}

/// Every hundredth seed runs twice, and must repeat itself.
fn run_checked(seed: u64) -> Result<Tally, String> {
    let tally = run(seed, false)?;
    if seed.is_multiple_of(100) && run(seed, false).as_ref() != Ok(&tally) {
        return Err(format!("seed {seed} does not repeat itself"));
    }
    Ok(tally)
}

/// Goes on after a seed that fails, so that one long run shows every kind of failure.
fn run_all(seeds: std::ops::Range<u64>) -> Result<Tally, String> {
    let (next, failures) = (AtomicU64::new(seeds.start), AtomicU64::new(0));
    let total = Mutex::new(Tally::new());
    let work = || {
        while let Some(seed) =
            Some(next.fetch_add(1, Ordering::Relaxed)).filter(|seed| seeds.contains(seed))
        {
            let tally = run_checked(seed).unwrap_or_else(|violation| {
                eprintln!("error: {violation}");
                failures.fetch_add(1, Ordering::Relaxed);
                Tally::new()
            });
            tally
                .into_iter()
                .for_each(|(what, count)| *total.lock().entry(what).or_default() += count);
        }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    std::thread::scope(|scope| (0..cores).for_each(|_| drop(scope.spawn(work))));
    if let failures @ 1.. = failures.into_inner() {
        return Err(format!("{failures} of {} seeds failed", seeds.end - seeds.start));
    }
    let total = total.into_inner();
    let mut expected =
        Fault::ALL.map(|fault| format!("{fault:?}")).into_iter().chain(OUTCOMES.map(String::from));
    match expected.find(|what| !total.contains_key(what)) {
        Some(what) if seeds.end - seeds.start >= SEEDS_TO_SEE_ALL => {
            Err(format!("no seed had `{what}`"))
        }
        _ => Ok(total),
    }
}

fn main() -> ExitCode {
    let Arguments { count, from, replay } = Arguments::parse();
    match replay.map_or_else(|| run_all(from..from + count), |seed| run(seed, true)) {
        Ok(tally) => {
            tally.iter().for_each(|(what, count)| println!("{count:>12}  {what}"));
            println!("No invariant was broken.");
            ExitCode::SUCCESS
        }
        Err(violation) => {
            eprintln!("error: {violation}");
            ExitCode::FAILURE
        }
    }
}
