//! The engine's commands and flags, in tfleet's own command.

use crate::support::*;

on_all_engines!(import_output_and_state_show, plan_generates_configuration);
on_both_engines!(tests_run_as_a_job_and_leave_the_state_alone);

fn import_output_and_state_show(engine: Engine) {
    let more = "resource \"terraform_data\" \"old\" {}\noutput \"list\" { value = [1] }\n\
                output \"secret\" {\n value = \"hush\"\n sensitive = true\n}";
    let sandbox = Sandbox::with_root(engine, &format!("{ECHO}{more}"));
    sandbox.json("import terraform_data.old its-id --dir root --workspace w");
    sandbox
        .run("import terraform_data.typo its-id --dir root --workspace w")
        .fails("terraform_data.typo");
    assert_eq!(changes(&sandbox.apply("")), [1, 0, 0]);

    let shown = sandbox.run("state show terraform_data.old --dir root --workspace w").exits(0);
    assert!(
        shown.stdout.starts_with("# terraform_data.old:") && shown.stdout.contains("its-id"),
        "{shown:?}"
    );
    sandbox
        .run("state show terraform_data.typo --dir root --workspace w")
        .fails("terraform_data.typo");

    let output = |words: &str| sandbox.run(format!("output --workspace w {words}").trim_end());
    assert_eq!(output("").exits(0).stdout, "list = [1]\nsecret = <sensitive>\nvalue = \"first\"\n");
    assert_eq!(output("-raw secret").exits(0).stdout, "hush");
    assert_eq!(output("-json list").exits(0).json(), serde_json::json!([1]));
    output("-raw list").fails("use --json");
    output("typo").fails("it has");
}

fn plan_generates_configuration(engine: Engine) {
    let main = "terraform {\n required_providers {\n random = { source = \"hashicorp/random\" }\n}\n}\n\
                import {\n to = random_integer.it\n id = \"5,1,9\"\n}";
    let sandbox = Sandbox::with_root(engine, main);
    let plan = sandbox.json("plan root --workspace w -generate-config-out=root/new.tf");
    assert_has(&sandbox.read("root/new.tf"), "resource \"random_integer\" \"it\"");
    assert_ne!(plan["awaiting_approval"], true);
    sandbox.run("plan root --workspace w -generate-config-out=root/new.tf").fails("already exists");
    sandbox.apply("");
    assert_eq!(sandbox.resources_in_state(), ["it"]);
}

fn tests_run_as_a_job_and_leave_the_state_alone(engine: Engine) {
    let sandbox = Sandbox::with_root(engine, ECHO);
    sandbox.apply("");
    for (name, value) in [("good", "given"), ("bad", "other")] {
        let check = format!(
            "condition = output.value == \"{value}\"\nerror_message = \"It is not {value}.\""
        );
        sandbox.write(
            &format!("root/tests/{name}.tftest.hcl"),
            format!("run \"it\" {{\n assert {{\n{check}\n}}\n}}"),
        );
    }
    let test = "test --dir root --workspace w --var value=given";
    sandbox.run(&format!("{test} -filter=tests/good.tftest.hcl")).exits(0).says("1 passed");
    sandbox.run(test).fails("It is not other.");
    assert_eq!(items(&sandbox.json("state list --workspace w")).len(), 1);
}

#[test]
fn exclude_needs_opentofu() {
    let main = format!("{ECHO}resource \"terraform_data\" \"later\" {{}}");
    let sandbox = Sandbox::with_root(TOFU, &main);
    sandbox.apply("-exclude=terraform_data.later");
    assert_eq!(sandbox.resources_in_state(), ["echo"]);
    Sandbox::with_root(TERRAFORM, &main)
        .run("plan root -exclude=terraform_data.later")
        .fails("use --target");
}

#[test]
fn what_tfleet_lacks_gets_advice() {
    let sandbox = Sandbox::without_engine();
    for (line, advice) in [
        ("init", "every job runs `init`"),
        ("taint x", "--replace"),
        ("console", "`cloud` block"),
        ("workspace select x", "--cli-workspace"),
        ("plan -lock=false", "--lock-timeout"),
    ] {
        let refused = sandbox.run(line).exits(64).says(advice);
        assert!(!refused.stderr.contains("similar"), "{refused:?}");
    }
    assert!(!sandbox.run("plan --help").exits(0).stdout.contains("auto-approve"));
}
