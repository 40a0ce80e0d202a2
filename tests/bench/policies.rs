//! Times the corpus's 90 policies on large plans, in tfleet and in conftest.
//! `docs/reference/performance.md` has the method and the current figures.
#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

#[allow(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
#[path = "../system/support/mod.rs"]
mod support;

use std::collections::BTreeSet;
use std::fs::File;
use std::process::Command;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use support::*;

const TIME_LIMIT: Duration = Duration::from_secs(120);
/// What must differ in each copy of a resource. A policy that looks up a name fails if it finds two.
const NAMES: [&str; 3] =
    ["/address", "/expressions/name/constant_value", "/change/after/cluster_parameter_group_name"];

/// The resources of the policies' own mock plans, in turn, each with its configuration.
fn large_plan(mocks: &[Value], resources: usize) -> Value {
    let (mut changes, mut configured) = (Vec::new(), Vec::new());
    for (copy, mock) in mocks.iter().cycle().enumerate() {
        let renamed = |resource: &Value| {
            let mut resource = resource.clone();
            for path in NAMES {
                if let Some(Value::String(name)) = resource.pointer_mut(path) {
                    *name = format!("{name}_{copy}");
                }
            }
            // tfleet would mask the mocks' passwords, such as `test`, in its messages.
            if let Some(Value::Object(change)) = resource.get_mut("change") {
                change.retain(|field, _| !field.ends_with("_sensitive"));
            }
            resource
        };
        let list =
            |path| mock.pointer(path).and_then(Value::as_array).into_iter().flatten().map(renamed);
        changes.extend(list("/resource_changes").take(resources - changes.len()));
        configured.extend(list("/configuration/root_module/resources"));
        if changes.len() == resources {
            break;
        }
    }
    json!({"resource_changes": changes, "configuration": {"root_module": {"resources": configured}}})
}

/// The command's seconds and JSON, or `None` if it is stopped at the limit.
fn timed(sandbox: &Sandbox, mut command: Command) -> Option<(f64, Value)> {
    let started = Instant::now();
    let mut child = command.stdout(File::create(sandbox.path("out")).unwrap()).spawn().unwrap();
    while child.try_wait().unwrap().is_none() && started.elapsed() < TIME_LIMIT {
        std::thread::sleep(Duration::from_millis(10));
    }
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().code()?, 1);
    Some((started.elapsed().as_secs_f64(), sandbox.read("out").parse().unwrap()))
}

fn main() {
    let (sandbox, policies) = (Sandbox::without_engine(), corpus_policies());
    sandbox.link_policies("set", policies.iter().map(|it| it.with_extension("rego")));
    let mocks = Vec::from_iter(policies.iter().flat_map(|it| mock_plans(it)));
    for resources in [1000, 5000] {
        sandbox.write("plan.json", large_plan(&mocks, resources).to_string());
        let check = sandbox.command(&["policy", "check", "set", "--file", "plan.json", "--json"]);
        let (ours, found) = timed(&sandbox, check).unwrap();
        let found = column(&found[0]["violations"], "message");
        let found = BTreeSet::from_iter(found.into_iter().map(String::from));
        let (count, messages) = (policies.len(), found.len());
        println!("{count} policies, {resources} resources, {messages} messages: {ours:.1} s");

        match timed(&sandbox, sandbox.conftest("test --all-namespaces --policy set plan.json")) {
            Some((theirs, expected)) => {
                println!("  conftest: {theirs:.1} s");
                let expected = conftest_messages(&expected, "plan.json");
                let different = Vec::from_iter(found.symmetric_difference(&expected).take(10));
                assert!(different.is_empty(), "they differ: {different:?}");
            }
            None => println!("  conftest: stopped after {TIME_LIMIT:?}"),
        }
    }
}
