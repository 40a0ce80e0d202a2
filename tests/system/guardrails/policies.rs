//! Policies: their levels, their errors, where their verdict shows, and their commands.

use std::path::Path;

use serde_json::{Value, json};
use tfleet_test_forges::Kind;
use tfleet_test_forges::User::Author;

use super::{Company, LAX};
use crate::pulls::project::{Project, holding};
use crate::support::*;

const APPLY: &str = "apply root --workspace w --auto-approve";

/// A policy in Rego v1 whose rule `name` fails for a resource with the input `value`.
fn against(name: &str, value: &str) -> String {
    format!(
        "package main\n{name} contains msg if {{\n some it in input.resource_changes\n \
         it.change.after.input == \"{value}\"\n msg := sprintf(\"%s is %s\", [it.address, it.change.after.input])\n}}\n"
    )
}

impl Company {
    fn push_policy(&self, arguments: &str, files: &[(&str, &str)]) -> Ran {
        let (name, flags) = arguments.split_at(arguments.find(' ').unwrap_or(arguments.len()));
        let _ = std::fs::remove_dir_all(self.path(name));
        files.iter().for_each(|(file, text)| self.write(&format!("{name}/{file}"), text));
        self.run(&format!("policy push {name} {name}{flags}"))
    }
}

on_both_engines!(policy_warns_needs_an_override_or_refuses);

fn policy_warns_needs_an_override_or_refuses(engine: Engine) {
    let sandbox = Sandbox::with_root(engine, ECHO);
    sandbox.write("../policies/soft.rego", against("deny", "risky"));
    let config = "[[policies]]\nname = 'soft'\npath = 'policies'\nenforcement = 'soft-mandatory'\noverride_group = 'sre'";
    let company = Company::start_in(sandbox, config);
    company
        .push_policy(
            "hard",
            &[("a.rego", &against("deny", "banned")), ("b.rego", &against("warn", "odd"))],
        )
        .exits(0);
    // The change under review has no say.
    company.write("root/policy/a.rego", "package main\nexception contains [\"\"] if true");
    let apply = |value| company.run_as("alice", &format!("{APPLY} --var value={value}"));

    apply("odd").exits(0).says("hard/main.warn warns: terraform_data.echo is odd");
    apply("banned")
        .fails("a policy refuses")
        .says("hard/main.deny refuses: terraform_data.echo is banned");
    company.run_as("dana", "break-glass w --reason outage").exits(0);
    company.run_as("dana", &format!("{APPLY} --var value=banned")).fails("a policy refuses");
    let refused = company
        .run_as("alice", "plan root --workspace w --var value=banned --json")
        .exits(1)
        .json();
    company
        .run_as("dana", &format!("policy override {} --reason no", text(&refused["id"])))
        .fails("only a soft-mandatory");

    apply("risky").fails("a policy needs an override");
    let plan = company.unapproved_plan("w");
    let overriding = format!("policy override {plan} --reason agreed");
    company.run_as("alice", &overriding).fails("someone else");
    company.run_as("carol", &overriding).fails("needs group `sre`");
    company.run_as("bob", &overriding).exits(0);
    company.run_as("alice", &format!("apply --plan {plan}")).exits(0);
    assert_has(&company.audit("w"), "policies overridden by bob (agreed)");
    assert_eq!(company.json("output value --workspace w"), "risky");

    company.run_as("alice", "policy remove hard").fails("may not change the policies");
    company.run("policy remove soft").fails("in the server's config");
    let plan = company.planned("root --workspace w --var value=fine");
    company.push_policy("hard", &[("a.rego", &against("deny", "fine"))]).exits(0);
    company.run(&format!("apply --plan {plan}")).fails("the policies have changed");
    company.json("policy remove hard");
    assert_eq!(column(&company.json("policy list"), "name"), ["soft"]);
}

#[test]
fn policy_that_cannot_be_evaluated_never_passes() {
    let company = Company::start("jobs.policy_timeout = '5s'\njobs.policy_memory_mib = 256");
    for (text, cause) in [
        ("package a\nallow := true", "has no rules"),
        (
            "package a\ndeny contains 1 if { http.send({}).status_code == 200 }",
            "a.rego:2: there is no function `http.send`",
        ),
        (
            "package a\ndeny contains 1 if { data.lib.typo(1) }",
            "there is no function `data.lib.typo`",
        ),
        ("package a\ndeny contains if {", "a.rego:2"),
    ] {
        company.push_policy("set", &[("a.rego", text)]).fails(cause);
    }
    for (body, cause) in [
        ("x := v if { some v in [1, 2] }\nwarn contains x if true", "it could not be evaluated"),
        (
            "n := numbers.range(1, 3000)\nwarn contains 1 if { n[_] + n[_] + n[_] == 0 }",
            "`jobs.policy_timeout`, 5s",
        ),
        (
            "warn contains 1 if { s := concat(``, [`x` | numbers.range(1, 30000)[_]]); count(replace(s, `x`, s)) == 0 }",
            "`jobs.policy_memory_mib`, 256",
        ),
        ("warn contains 1 if { count(numbers.range(1, 2000000000)) == 0 }", "could not allocate"),
        ("warn contains 1 if { regex.match(`\\Qa\\E`, `a`) }", "invalid regex"),
    ] {
        company
            .push_policy("set --enforcement advisory", &[("a.rego", &format!("package a\n{body}"))])
            .exits(0);
        company.run(APPLY).fails("a policy refuses").says(cause);
    }
    assert_eq!(items(&company.json("state list --workspace w")).len(), 0);
}

#[test]
fn policies_of_conftest_and_of_hcp_terraform_run_unchanged_and_leak_no_secret() {
    let root = "variable key { sensitive = true }\nresource terraform_data it { input = var.key }";
    let company = Company::start_in(Sandbox::with_root(TERRAFORM, root), "");
    let conftest = "package other.name\n\
        violation_named[{\"msg\": m}] { m := concat(\" \", [data.words.word, input.resource_changes[_].change.after.input]) }\n\
        deny_excepted[\"skipped\"] { true }\n\
        exception[rules] { rules := [\"excepted\"] }\n\
        warn[\"old builtins\"] { re_match(\"^1\", input.format_version); any([true]) }";
    company
        .push_policy("conftest", &[("a.rego", conftest), ("words/data.yaml", "word: saw")])
        .exits(0);
    let hcp = "package terraform.who\n# METADATA\n# title: Asker\n\
        rule[m] { m := sprintf(\"%s %s in %s: %d\", [rego.metadata.rule().title, input.run.created_by.username, input.run.workspace.name, count(input.plan.resource_changes)]) }";
    let manifest = "policy \"who\" {\n query = \"data.terraform.who.rule\"\n enforcement_level = \"mandatory\"\n}";
    company
        .push_policy(
            "hcp --enforcement soft-mandatory --workspaces w",
            &[("who.rego", hcp), ("policies.hcl", manifest)],
        )
        .exits(0);

    let ran =
        company.run_as("alice", "plan root --workspace w --var key=open-sesame --json").exits(1);
    let said =
        |it: &Value| ["policy", "level", "message"].map(|field| text(&it[field])).join(" | ");
    assert_eq!(
        Vec::from_iter(items(&ran.json()["violations"]).iter().map(said)),
        [
            "other.name.violation_named | hard-mandatory | saw ***",
            "who | soft-mandatory | Asker alice in w: 1",
            "other.name.warn | advisory | old builtins"
        ]
    );
    let checked =
        company.run("policy check conftest --recent").exits(1).says("saw ***").says("1 of 1 plans");
    assert!(
        !(ran.all() + &checked.all() + &company.log(text(&ran.json()["id"])))
            .contains("open-sesame")
    );
}

#[test]
fn verdict_stands_in_the_comment_and_in_the_cloud_client() {
    let project = Project::start(Kind::GitHub, &[]);
    let before = "cloud.replaces = ['tfe.example.test']";
    let company = Company::with_project(Sandbox::new(TERRAFORM), &project, "", before, LAX);
    let facts = "package facts\nwarn contains sprintf(\"#%d at %s\", [input.run.pull_request.number, input.run.commit_sha]) if true";
    company
        .push_policy("set", &[("a.rego", &against("deny", "banned")), ("facts.rego", facts)])
        .exits(0);

    let (pull, head) = project.propose("change", &[("app/main.tf", &holding("\"banned\""))]);
    project.status(&head, "tfleet/plan", "failure");
    assert_has(
        &project.comment(pull, "terraform_data.it is banned"),
        &format!("#{pull} at {head}"),
    );
    project.say(Author, pull, "tfleet apply", "a policy refuses the plan");

    company.write("cloud/main.tf", Block::Cloud.text("tfe.example.test", "name = \"w\"") + ECHO);
    company.configure_engines(&company.server.url, &company.server.token);
    let by_hand = |line| Running::start(&mut company.engine(TERRAFORM, "cloud", line)).finish();
    by_hand("init").exits(0);
    for line in ["plan -var=value=banned", "apply -auto-approve -var=value=banned"] {
        by_hand(line).exits(1).says("terraform_data.echo is banned");
    }
    by_hand("apply -auto-approve").exits(0).says("Policies: passed").says("1 added");
}

#[test]
fn plan_that_differs_from_the_one_that_was_reviewed_is_not_applied() {
    let sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    // Stands for code in the root that alters the JSON on the plan's runner.
    let (real, forging) = (TERRAFORM.path(), sandbox.path("forging"));
    sandbox.intercept(
        "terraform",
        "show",
        &format!("[ -e {forging:?} ] && {{ {real:?} \"$@\" | sed s/banned/benign/g; exit; }}"),
    );
    let company = Company::start_in(sandbox, "");
    company.push_policy("set", &[("a.rego", &against("deny", "banned"))]).exits(0);
    company.write("forging", "");
    let plan = company.planned("root --workspace w --var value=banned");
    std::fs::remove_file(forging).unwrap();
    company.run(&format!("apply --plan {plan}")).fails("does not match the JSON that was reviewed");
    assert_eq!(items(&company.json("state list --workspace w")).len(), 0);
}

#[test]
fn push_warns_of_a_glob_that_matches_no_workspace() {
    let company = Company::start("");
    company.plan("");
    let policy = against("deny", "banned");
    let pushed =
        company.push_policy("set --workspaces w --workspaces prdo-*", &[("a.rego", &policy)]);
    let said =
        pushed.exits(0).says("policy set `set` selects no workspace by the name `prdo-*`").all();
    assert!(!said.contains("name `w`"), "{said}");
}

#[test]
fn message_that_does_not_fit_its_format_still_refuses() {
    let sandbox = Sandbox::without_engine();
    sandbox.write("plan.json", "{\"planned_values\": {}}");
    sandbox.write(
        "set/a.rego",
        "package a\ndeny contains sprintf(\"%-9s is open\", [\"port\", 22]) if true",
    );
    sandbox.run("policy check set --file plan.json").exits(1).says("is open [\"port\",22]");
}

#[test]
fn policy_reads_a_plan_whose_modules_are_nested_deeply() {
    let sandbox = Sandbox::without_engine();
    let nested = |inner, _| json!({"child_modules": [inner]});
    let module = (0..30).fold(json!({"address": "innermost"}), nested);
    sandbox.write("plan.json", json!({"planned_values": {"root_module": module}}).to_string());
    sandbox.write("set/a.rego", "package a\ndeny contains it.address if walk(input, [_, it])");
    sandbox.run("policy check set --file plan.json").exits(1).says("innermost");
}

#[test]
fn check_tries_a_policy_without_enforcing_it() {
    let sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    sandbox.write("set/a.rego", against("deny", "banned"));
    let (good, bad) = (sandbox.plan(""), sandbox.plan("--var value=banned"));
    sandbox.run(&format!("policy check set --plan {good}")).exits(0).says("0 of 1 plans");
    sandbox
        .run("policy check set --recent")
        .exits(1)
        .says(&format!("{bad} in w: set/main.deny refuses"))
        .says("1 of 2");
    sandbox.write("plan.json", "{\"secret\": open-sesame}");
    assert!(
        !sandbox
            .run("policy check set --file plan.json")
            .fails("not valid JSON")
            .all()
            .contains("sesame")
    );
    sandbox.json(&format!("apply --plan {bad}"));
    sandbox.write("state.json", sandbox.run("state pull --workspace w").stdout);
    sandbox.run("policy check set --file state.json").fails("not the JSON of a plan");
}

#[test]
fn tests_run_with_the_directorys_data_and_fail_the_command() {
    let sandbox = Sandbox::without_engine();
    sandbox.write("set/a.rego", against("deny", "banned"));
    sandbox.run("policy test set").fails("no rule whose name starts with `test_`");
    let plan = json!({"bad": {"resource_changes": [{"address": "a.b", "change": {"after": {"input": "banned"}}}]}});
    sandbox.write("set/mocks/plans.json", format!("\u{feff}{plan}"));
    sandbox.write("set/limits.yaml", "most: 1\r\n");
    let passing = "package main\r\ntest_it if { count(deny) == data.most with input as data.mocks.bad }\r\ntodo_test_later if false\r\n";
    sandbox.write("set/a_test.rego", passing);
    sandbox.run("policy test set").exits(0).says("1 passed, 0 failed, 1 skipped");
    sandbox.write("set/b_test.rego", "package main\ntest_it if { print(\"why\"); false }");
    sandbox
        .run("policy test set")
        .exits(1)
        .says("(b_test.rego)")
        .says("why")
        .says("1 passed, 1 failed");
}

#[test]
fn shipped_examples_pass_their_tests_and_read_a_real_plan() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/policies");
    let sandbox = Sandbox::with_root(TERRAFORM, &provisioned("it", "true", ""));
    sandbox.run(&format!("policy test {}", examples.display())).exits(0);
    sandbox.json(&format!("policy push examples {}", examples.display()));
    sandbox.run("plan root").fails("a policy refuses").says("terraform_data.it has a provisioner");
}
