//! Compares a job with running the same engine commands by hand.
//! `docs/reference/performance.md` has the method and the current figures.
#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

mod aws;
mod emulator;
#[path = "../measure.rs"]
mod measure;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../system/pulls/project.rs"]
mod project;
#[allow(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
#[path = "../../system/support/mod.rs"]
mod support;

use std::fs;
use std::time::Duration;

use crate::measure::{in_turns, is_wanted, time};
use crate::support::{Engine, Sandbox, TERRAFORM, TOFU};

const TEN_RESOURCES: &str =
    "resource \"terraform_data\" \"r\" {\n count = 10\n input = count.index\n}";
const BY_HAND: [&[&str]; 5] = [
    &["init", "-input=false"],
    &["plan", "-input=false", "-out=plan"],
    &["show", "-json", "plan"],
    &["graph", "-type=plan"],
    &["apply", "plan"],
];

fn main() {
    for engine in [TERRAFORM, TOFU] {
        if is_wanted("apply") {
            small_apply(engine);
        }
        let on_aws: [(_, fn(Engine)); 5] = [
            ("plan", aws::plan),
            ("registry", aws::plan_from_registry),
            ("saved", aws::apply),
            ("refresh", aws::refresh),
            ("pull", aws::pull_request),
        ];
        on_aws.into_iter().filter(|(name, _)| is_wanted(name)).for_each(|(_, part)| part(engine));
    }
    if is_wanted("repository") {
        large_repository();
    }
}

/// Runs `stages` in a fresh copy of the root, as a CI job would.
fn by_hand(sandbox: &Sandbox, engine: Engine, stages: &[&[&str]]) -> Duration {
    let copy = tempfile::tempdir().unwrap();
    for file in
        fs::read_dir(sandbox.path("root")).unwrap().flatten().filter(|it| it.path().is_file())
    {
        fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }
    stages.iter().map(|args| time(sandbox.program(engine.path(), args).current_dir(&copy))).sum()
}

/// Applies in a new workspace, so that each round starts from an empty state.
fn apply(sandbox: &Sandbox, round: usize) -> Duration {
    time(&mut sandbox.command(&[
        "apply",
        "root",
        "--auto-approve",
        "--workspace",
        &format!("w{round}"),
    ]))
}

fn compare(what: &str, engine: Engine, ours: f64, by_hand: f64) {
    let (name, ratio) = (engine.binary, ours / by_hand);
    println!("{what}, {name}: tfleet {ours:.3} s, by hand {by_hand:.3} s, {ratio:.2} x");
}

fn small_apply(engine: Engine) {
    let sandbox = Sandbox::with_root(engine, TEN_RESOURCES);
    let first_ever = |round| apply(&Sandbox::with_root(engine, TEN_RESOURCES), round);
    let [ours, first, baseline] = in_turns(
        21,
        [&|round| apply(&sandbox, round), &first_ever, &|_| by_hand(&sandbox, engine, &BY_HAND)],
    );
    compare("ten terraform_data", engine, ours, baseline);
    compare("ten terraform_data, new home", engine, first, baseline);
}

fn large_repository() {
    let [alone, unchanged, edited] = [0, 20_000, 20_000].map(|files| {
        let sandbox = Sandbox::with_root(TERRAFORM, TEN_RESOURCES);
        let mut random = fastrand::Rng::with_seed(1);
        for number in 0..files {
            let line = |_| format!("let value_{} = compute({});\n", random.u8(..), random.u16(..));
            let text: String = (0..64).map(line).collect();
            sandbox.write(&format!("src/{}/{}/{number}.rs", number / 1000, number / 20), text);
        }
        sandbox.commit("");
        sandbox
    });
    let again = |sandbox: &Sandbox| {
        let args = ["apply", "root", "--auto-approve", "--replace", "terraform_data.r[0]"];
        time(&mut sandbox.command(&args))
    };
    let edit = |round| {
        edited.write("root/edit.tf", format!("# {round}"));
        again(&edited)
    };
    let [alone, unchanged, edited] =
        in_turns(9, [&|_| again(&alone), &|_| again(&unchanged), &edit]);
    let (unchanged, edited) = (unchanged - alone, edited - alone);
    println!("20,000 files: {unchanged:+.3} s, after an edit {edited:+.3} s, on {alone:.3} s");
}
