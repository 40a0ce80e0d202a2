//! How long `tfleet affected` takes in a large repository.
//! `docs/reference/performance.md` has the method and the current figures.
#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

#[allow(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
#[path = "../system/support/mod.rs"]
mod support;

use std::time::Instant;

use crate::support::{Sandbox, items};

const ROUNDS: usize = 5;
/// Each module calls the previous module, in chains of this length.
const CHAIN: usize = 5;

fn main() {
    let [small, large] = [1, 10].map(|scale| measure(1000 * scale, 200 * scale));
    println!("ten times the size takes {:.1} times as long", large / small);
}

fn resources() -> String {
    let resource = |n| {
        format!(
            "resource \"terraform_data\" \"r{n}\" {{\n  input = {{\n    name = \"${{var.name}}-{n}\"\n    \
             policy = file(\"${{path.module}}/policy.json\")\n  }}\n}}\n"
        )
    };
    (0..10).map(resource).collect()
}

fn measure(roots: usize, modules: usize) -> f64 {
    let sandbox = Sandbox::without_engine();
    let write = |dir: String, more: String| {
        sandbox.write(&format!("{dir}/main.tf"), resources());
        sandbox.write(&format!("{dir}/wiring.tf"), more + "variable \"name\" {}\n");
        sandbox.write(&format!("{dir}/policy.json"), "{}");
    };
    let call = |up, n| format!("module \"m{n}\" {{ source = \"{up}/m{n}\" }}\n");
    for n in 0..modules {
        write(
            format!("modules/m{n}"),
            if n % CHAIN == 0 { String::new() } else { call("..", n - 1) },
        );
    }
    for n in 0..roots {
        let calls: String =
            (0..3).map(|step| call("../../modules", (n + step * 7) % modules)).collect();
        let (ours, theirs) = (format!("key = \"r{n}\""), format!("key = \"r{}\"", n / 2));
        let states = format!(
            "terraform {{\n  backend \"s3\" {{ {ours} }}\n}}\n\
             data \"terraform_remote_state\" \"r\" {{\n  backend = \"s3\"\n  config = {{ {theirs} }}\n}}\n"
        );
        write(format!("roots/r{n}"), calls + &states);
    }
    sandbox.commit(".");
    for n in (0..modules).step_by(4 * CHAIN) {
        sandbox.write(&format!("modules/m{n}/policy.json"), "[]");
    }

    let (mut times, mut reached) = (Vec::new(), 0);
    for _ in 0..ROUNDS {
        let (mut command, started) =
            (sandbox.command(&["affected", "--base", "main", "--json"]), Instant::now());
        let printed = command.output().unwrap().stdout;
        times.push(started.elapsed());
        reached =
            items(&serde_json::from_slice::<serde_json::Value>(&printed).unwrap()["roots"]).len();
    }
    times.sort();
    let median = times[ROUNDS / 2].as_secs_f64();
    println!("{roots} roots, {modules} modules, {reached} affected: {median:.3} s");
    median
}
