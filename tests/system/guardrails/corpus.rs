//! Ninety policies that others wrote, under tfleet and under conftest.

use std::collections::BTreeSet;

use crate::support::*;

tfleet_test_corpus::corpus_test!(policies_give_conftests_verdicts_and_test_results);

fn policies_give_conftests_verdicts_and_test_results() {
    let sandbox = Sandbox::without_engine();
    let (mut verdicts, mut messages, mut tests) = (0, 0, 0);
    for policy in corpus_policies() {
        let name = policy.file_name().unwrap().to_str().unwrap();
        sandbox.link_policies(name, [policy.with_extension("rego")]);
        for plan in mock_plans(&policy) {
            sandbox.write("plan.json", plan.to_string());
            let mut conftest =
                sandbox.conftest(&format!("test --all-namespaces --policy {name} plan.json"));
            let theirs = Running::start(&mut conftest).finish();
            let ours = sandbox.run(&format!("policy check {name} --file plan.json --json"));
            let found = BTreeSet::from_iter(
                column(&ours.json()[0]["violations"], "message").into_iter().map(String::from),
            );
            assert_eq!(
                (ours.code, &found),
                (theirs.code, &conftest_messages(&theirs.json(), "plan.json")),
                "{name}"
            );
            (verdicts, messages) = (verdicts + 1, messages + found.len());
        }

        let dir = format!("{name}-tests");
        sandbox.link_policies(
            &dir,
            ["rego", "test.rego", "mock.json"].map(|it| policy.with_extension(it)),
        );
        let theirs =
            Running::start(&mut sandbox.conftest(&format!("verify --policy {dir} --data {dir}")))
                .finish();
        let ours = sandbox.run(&format!("policy test {dir} --json")).json();
        let failed =
            items(&ours).iter().filter(|it| it["outcome"] != "passed").map(|it| text(&it["name"]));
        // `conftest verify` stops at a builtin's error, which `opa test` takes as undefined.
        let expected = match theirs.stderr.contains("eval_") {
            true => BTreeSet::new(),
            false => conftest_messages(&theirs.json(), &format!("{dir}/{name}.test.rego")),
        };
        assert_eq!(BTreeSet::from_iter(failed.map(String::from)), expected, "{name}");
        tests += items(&ours).len();
    }
    println!("{verdicts} verdicts with {messages} messages, and {tests} tests");
    assert!(verdicts > 150 && messages > 90 && tests == 326);
}
