//! Bad input: what the user is told, and that nothing changes.

use serde_json::json;

use crate::support::*;

on_all_engines!(engines_errors_come_with_file_line_and_snippet, syntax_errors_are_the_engines_own);

/// The exit status and standard error of each command, without ids, times and paths.
fn transcript(sandbox: &Sandbox, lines: &[&str]) -> String {
    let run = |line: &&str| {
        let ran = sandbox.run(line);
        let said: Vec<_> = ran
            .stderr
            .lines()
            .filter(|line| !line.starts_with(['✓', '✗']) && !line.starts_with("Waiting"))
            .collect();
        format!("$ tfleet {line}\n{}\n[exit {}]\n\n", said.join("\n"), ran.code.unwrap())
    };
    lines.iter().map(run).collect::<String>().replace(sandbox.path("../").to_str().unwrap(), "/")
}

fn assert_transcript(name: &str, transcript: &str) {
    insta::with_settings!({filters => [("job-[0-9a-z]{18}", "JOB")], prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!(name, transcript);
    });
}

#[test]
fn mistakes_that_need_no_runner_make_no_job() {
    let sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    sandbox.write("broken/main.tf", "resource \"a\" \"b\" {\n  size = = 3\n}\n");
    sandbox.write("empty/notes.txt", "");
    sandbox.write("cloud/main.tf", "terraform {\n  cloud {}\n}");
    sandbox.write("bad.toml", "[[pools]]\nname = \"main\"\nmaximum = 3\n");
    let lines = [
        "plan broken",
        "inspect broken",
        "plan empty",
        "plan missing",
        "plan cloud",
        "apply root",
        "plan root --tag gpu=yes",
        "plan root --var-file missing.tfvars",
        "plan root --var value",
        "plan root --detach",
        "plan root -out=plan",
        "job list -lock=false",
        "plan root --timeout 7h",
        "plan root --workspace a/b",
        "apply --plan job-unknown",
        "state pull --workspace unknown",
        "serve --config bad.toml",
    ];
    assert_transcript("refusals", &transcript(&sandbox, &lines));
    assert_eq!((sandbox.json("job list"), sandbox.json("workspace list")), (json!([]), json!([])));
}

#[test]
fn mistakes_in_variables_fail_the_job_without_a_prompt() {
    let sandbox = Sandbox::with_root(TERRAFORM, "variable \"zones\" {\n  type = list(number)\n}\n");
    let lines =
        ["", " --var zones=[\"a\"]", " --var zones=[1,", " --var zones=[a]", " --var zone=1"]
            .map(|flag| format!("apply root --workspace w --auto-approve{flag}"));
    assert_transcript("variables", &transcript(&sandbox, &lines.each_ref().map(String::as_str)));
    assert_eq!(sandbox.json("workspace show w")["generation"], 0);
}

fn engines_errors_come_with_file_line_and_snippet(engine: Engine) {
    let sandbox = Sandbox::new(engine);
    for (faulty, stage) in
        [("locals { a = var.unknown }", "plan"), ("resorce \"a\" \"b\" {}", "init")]
    {
        sandbox.write("root/main.tf", format!("# comment\n{faulty}\n"));
        let ran = sandbox.run("plan root --json").fails(&format!("failed in its {stage} stage"));
        assert_has(&ran.stderr, &format!("2 | {faulty}"));
        assert!(text(&ran.json()["error"]["message"]).starts_with("main.tf:2: "), "{}", ran.stdout);
    }
}

fn syntax_errors_are_the_engines_own(engine: Engine) {
    let main = "terraform {\n  backend \"http\" {}\n}\nvariable \"value\" { sensitive = true }\n";
    let sandbox = Sandbox::with_root(engine, main);
    let blames = |line: &str, start: &str| {
        let ran = sandbox.run(&format!("{line} --json")).exits(1);
        assert!(text(&ran.json()["error"]["message"]).starts_with(start), "{}", ran.all());
        assert!(!ran.all().contains("hunter2"), "{}", ran.all());
    };
    sandbox.write("open.hcl", "\nvalue = \"hunter2\n");
    blames("plan root --backend-config open.hcl", "open.hcl:2: Invalid multi-line string");
    blames("plan root --var-file open.hcl", "open.hcl:2: Invalid multi-line string");

    let open =
        "resource \"terraform_data\" \"a\" {\n  input = \"first\n}\nlocals { a = \"hunter2\" }\n";
    sandbox.write("root/main.tf", format!("{open}{main}"));
    blames("plan root", "main.tf:2: Invalid multi-line string");
    sandbox.write("root/main.tf", "module \"m\" { source = \"./m\" }");
    sandbox.write("root/m/main.tf.json", "{\n\"locals\": {},\n}");
    sandbox.commit("root");
    let from_git = format!("plan --git {}", sandbox.path("root").display());
    blames(&from_git, "m/main.tf.json:2: Trailing comma in object");
}

#[test]
fn with_json_a_refusal_is_one_document_too() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    let refusal = sandbox.run("plan root --tag a=b --json").exits(1).json();
    assert_eq!(refusal["error"]["message"], "no pool has the tags a=b");

    assert_has(
        text(&sandbox.run("plan --bogus --json").exits(64).json()["error"]["message"]),
        "--bogus",
    );
    assert_has(text(&sandbox.run("job show --json").exits(64).json()["error"]["message"]), "<JOB>");

    sandbox.set("TFLEET_URL", "http://127.0.0.1:1");
    sandbox.run("job list").fails("TFLEET_TOKEN is not");
    sandbox.set("TFLEET_TOKEN", "token");
    let unreachable =
        sandbox.run("job list --json").fails("could not reach http://127.0.0.1:1").json();
    assert_eq!(unreachable["error"]["code"], "unavailable");
}

#[test]
fn var_file_in_a_legacy_encoding_works_unless_a_value_would_change() {
    let sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    sandbox.write("comment.tfvars", b"# caf\xe9\nvalue = \"plain\"");
    sandbox.write("value.tfvars", b"value = \"caf\xe9\"");
    assert_eq!(sandbox.apply("--var-file comment.tfvars")["outputs"]["value"]["value"], "plain");
    sandbox.run("plan root --var-file value.tfvars").fails("value.tfvars is not UTF-8");
}
