//! Times the corpus's 90 policies on a plan of 5,000 resources, in tfleet and in conftest.
//! `docs/reference/performance.md` has the method and the current figures.
#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

mod measure;
#[allow(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
#[path = "../system/support/mod.rs"]
mod support;

use std::collections::BTreeSet;
use std::process::Command;
use std::time::Instant;

use measure::in_turns;
use serde_json::{Value, json};
use support::*;

const RESOURCES: usize = 5000;
/// What must differ in each copy of a resource. A policy that looks up a name fails if it finds two.
const NAMES: [&str; 3] =
    ["/address", "/expressions/name/constant_value", "/change/after/cluster_parameter_group_name"];

/// The resources of the policies' own mock plans, in turn, each with its configuration.
fn large_plan(mocks: &[Value]) -> Value {
    let (mut changes, mut configured) = (Vec::new(), Vec::new());
    for (copy, mock) in mocks.iter().cycle().enumerate() {
        let renamed = |resource: &Value| {
            let mut resource = resource.clone();
            for path in NAMES {
                if let Some(Value::String(name)) = resource.pointer_mut(path) {
                    *name = format!("{name}_{copy}");
                }
            }
            resource
        };
        let list =
            |path| mock.pointer(path).and_then(Value::as_array).into_iter().flatten().map(renamed);
        changes.extend(list("/resource_changes").take(RESOURCES - changes.len()));
        configured.extend(list("/configuration/root_module/resources"));
        if changes.len() == RESOURCES {
            break;
        }
    }
    json!({"resource_changes": changes, "configuration": {"root_module": {"resources": configured}}})
}

fn main() {
    let (sandbox, policies) = (Sandbox::without_engine(), corpus_policies());
    sandbox.link_policies("set", policies.iter().map(|it| it.with_extension("rego")));
    let plan = large_plan(&Vec::from_iter(policies.iter().flat_map(|it| mock_plans(it))));
    sandbox.write("plan.json", plan.to_string());

    let timed = |mut command: Command, file| {
        let started = Instant::now();
        let output = command.output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{}", String::from_utf8_lossy(&output.stderr));
        sandbox.write(file, output.stdout);
        started.elapsed()
    };
    let [ours, theirs] = in_turns(
        1,
        [
            &|_| {
                timed(
                    sandbox.command(&["policy", "check", "set", "--file", "plan.json", "--json"]),
                    "ours",
                )
            },
            &|_| timed(sandbox.conftest("test --all-namespaces --policy set plan.json"), "theirs"),
        ],
    );
    let [found, expected] =
        ["ours", "theirs"].map(|file| sandbox.read(file).parse::<Value>().unwrap());
    let found = BTreeSet::from_iter(
        column(&found[0]["violations"], "message").into_iter().map(String::from),
    );
    let expected = conftest_messages(&expected, "plan.json");
    let (count, messages) = (policies.len(), found.len());
    println!(
        "{count} policies, {messages} messages: {ours:.1} s, conftest {theirs:.1} s, {:.2} x",
        ours / theirs
    );
    assert!(
        found == expected,
        "they differ: {:?}",
        Vec::from_iter(found.symmetric_difference(&expected).take(10))
    );
}
