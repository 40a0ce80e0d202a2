//! How long `tfleet graph` takes on a large plan.
//! `docs/reference/performance.md` has the method and the current figures.
#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

#[allow(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
#[path = "../system/support/mod.rs"]
mod support;

use std::time::Instant;

use serde_json::{Value, json};

use crate::support::{Sandbox, items};

const ROUNDS: usize = 5;

fn main() {
    [5000, 50_000].into_iter().for_each(measure);
}

/// Each machine depends on the previous one. One in ten has an agent, two apps and metadata.
fn plan(machines: usize) -> (Value, String) {
    let (mut resources, mut changes, mut dot) = (Vec::new(), Vec::new(), "digraph {\n".to_owned());
    let mut add = |kind: &str, name: String, values: Value, needs: Vec<String>| {
        let address = format!("{kind}.{name}");
        dot += &format!("\"[root] {address} (expand)\" [label = \"{address}\", shape = \"box\"]\n");
        dot.extend(
            needs
                .iter()
                .map(|to| format!("\"[root] {address} (expand)\" -> \"[root] {to} (expand)\"\n")),
        );
        changes
            .push(json!({"address": address, "change": {"actions": ["create"], "after": values}}));
        resources.push(json!({"address": address, "mode": "managed", "type": kind, "name": name, "values": values}));
    };
    let tags: serde_json::Map<_, _> =
        (0..40).map(|n| (format!("attribute_{n}"), json!("some value"))).collect();
    for n in 0..machines {
        let (machine, agent) = (format!("aws_instance.m{n}"), format!("coder_agent.a{n}"));
        let mut needs =
            Vec::from_iter(n.checked_sub(1).map(|before| format!("aws_instance.m{before}")));
        if n % 10 == 0 {
            add(
                "coder_agent",
                format!("a{n}"),
                json!({"auth": "token", "startup_script": "true"}),
                vec![],
            );
            for app in ["web", "shell"] {
                add(
                    "coder_app",
                    format!("{app}{n}"),
                    json!({"url": "http://localhost"}),
                    vec![agent.clone()],
                );
            }
            add("coder_metadata", format!("m{n}"), json!({"daily_cost": 1}), vec![machine]);
            needs.push(agent);
        }
        add(
            "aws_instance",
            format!("m{n}"),
            json!({"instance_type": "t3.micro", "tags": tags}),
            needs,
        );
    }
    let values = json!({"root_module": {"resources": resources}});
    (
        json!({"format_version": "1.2", "planned_values": values, "resource_changes": changes}),
        dot + "}\n",
    )
}

fn measure(machines: usize) {
    let (sandbox, (show, dot)) = (Sandbox::without_engine(), plan(machines));
    let show = show.to_string();
    sandbox.write("plan.json", &show);
    sandbox.write("plan.dot", dot);
    let mut times = Vec::new();
    for _ in 0..ROUNDS {
        let mut command =
            sandbox.command(&["graph", "--show", "plan.json", "--dot", "plan.dot", "--json"]);
        let started = Instant::now();
        let printed = command.output().unwrap().stdout;
        times.push(started.elapsed());
        let found: Value = serde_json::from_slice(&printed).unwrap();
        assert_eq!(
            (items(&found["resources"]).len(), &found["daily_cost"]),
            (machines, &json!(machines / 10))
        );
    }
    times.sort();
    let (median, megabytes) = (times[ROUNDS / 2].as_secs_f64(), show.len() / 1_000_000);
    println!("{machines} resources in {megabytes} MB of plan: {median:.3} s");
}
