//! Plans, applies and destroys of a root, with real engines.

use serde_json::{Value, json};

use crate::support::*;

on_all_engines!(create_change_no_op_and_destroy_with_real_providers);
on_both_engines!(
    failed_apply_keeps_its_partial_state_and_spends_the_plan,
    target_replace_and_refresh_only_reach_the_engine,
    outputs_or_imports_alone_count_as_changes,
    variables_follow_the_engines_precedence_and_keep_their_text,
);

fn create_change_no_op_and_destroy_with_real_providers(engine: Engine) {
    let sandbox = Sandbox::new(engine);
    let main = format!(
        r#"
        variable "greeting" {{ default = "hello" }}
        resource "random_pet" "name" {{}}
        locals {{ line = "${{var.greeting}} ${{random_pet.name.id}}" }}
        resource "local_file" "note" {{
          filename = {:?}
          content  = local.line
        }}
        resource "terraform_data" "copy" {{ input = var.greeting }}
        output "line" {{ value = local.line }}
        output "wide" {{ value = 123456789012345678901234567890 }}"#,
        sandbox.path("note.txt")
    );
    sandbox.write("root/main.tf", main);

    let ran = sandbox.run("apply root --workspace w --auto-approve --json").exits(0);
    let created = ran.json();
    assert_has(&ran.stderr, "  # local_file.note will be created\n  + resource");
    assert_has(&ran.stdout, "123456789012345678901234567890");
    assert_eq!((text(&created["status"]), changes(&created)), ("succeeded", [3, 0, 0]));
    assert_eq!(created["engine"]["kind"], engine.binary);
    assert_eq!(
        created["outputs"]["line"],
        json!({"value": sandbox.read("note.txt"), "sensitive": false})
    );
    assert_eq!(
        created["resources"][0],
        json!({"address": "local_file.note", "type": "local_file", "name": "note"})
    );
    assert_eq!(created["edges"], json!([{"from": "local_file.note", "to": "random_pet.name"}]));
    assert_eq!(column(&created["stages"], "name"), ["parse", "init", "plan", "apply", "graph"]);
    assert_eq!(column(&created["stages"], "status"), ["succeeded"; 5]);
    assert!(
        items(&created["stages"])[1..].iter().all(|stage| stage["duration_ms"].as_u64() > Some(0))
    );

    let changed = sandbox.apply("--var greeting=goodbye");
    assert_eq!(changes(&changed), [1, 1, 1]);
    assert_eq!(changed["replacements"][0]["paths"], json!(["content"]));
    assert!(sandbox.read("note.txt").starts_with("goodbye "));

    let unchanged =
        sandbox.json("plan root --workspace w --var greeting=goodbye --detailed-exitcode");
    assert_eq!((changes(&unchanged), items(&unchanged["resources"]).len()), ([0; 3], 3));
    assert_eq!(sandbox.apply("--var greeting=goodbye")["outputs"], changed["outputs"]);

    let destroyed = sandbox.json("destroy root --workspace w --auto-approve");
    assert_eq!((text(&destroyed["operation"]), changes(&destroyed)), ("destroy", [0, 0, 3]));
    assert!(!sandbox.path("note.txt").exists() && sandbox.resources_in_state().is_empty());
    assert_eq!(
        std::fs::read_dir(sandbox.path("root")).unwrap().count(),
        1,
        "the user's directory is untouched"
    );
    sandbox.assert_nothing_left();
}

fn failed_apply_keeps_its_partial_state_and_spends_the_plan(engine: Engine) {
    let sandbox = Sandbox::new(engine);
    let second = provisioned(
        "second",
        &format!("cat {}", sandbox.path("ready").display()),
        "depends_on = [random_pet.first]",
    );
    sandbox.write("root/main.tf", format!("resource \"random_pet\" \"first\" {{}}\n{second}"));
    let plan = sandbox.plan("");

    let failed = sandbox
        .run(&format!("apply --plan {plan} --json"))
        .fails("local-exec provisioner error")
        .json();
    assert_eq!(
        column(&failed["stages"], "status"),
        ["succeeded", "succeeded", "failed", "skipped"]
    );
    assert_eq!(sandbox.resources_in_state(), ["first", "second"]);
    sandbox.run(&format!("apply --plan {plan}")).fails("already applied");

    sandbox.write("ready", "");
    assert_eq!(changes(&sandbox.apply("")), [1, 0, 1], "only the tainted resource is made again");
}

fn target_replace_and_refresh_only_reach_the_engine(engine: Engine) {
    let sandbox = Sandbox::new(engine);
    let file = format!(
        "resource \"local_file\" \"f\" {{\nfilename = {:?}\ncontent = \"\"\n}}",
        sandbox.path("f")
    );
    sandbox.write(
        "root/main.tf",
        format!("{file}\nresource \"null_resource\" \"n\" {{ for_each = toset([\"a\", \"b\"]) }}"),
    );
    let targeted = sandbox.apply(r#"--target null_resource.n["a"] -target=local_file.f"#);
    assert_eq!(
        column(&targeted["resources"], "address"),
        ["local_file.f", r#"null_resource.n["a"]"#]
    );
    assert_eq!(changes(&sandbox.apply(r#"--replace null_resource.n["a"]"#)), [2, 0, 1]);

    std::fs::remove_file(sandbox.path("f")).unwrap();
    sandbox.plan("-refresh=false -detailed-exitcode");
    assert_eq!(changes(&sandbox.apply("--refresh-only")), [0; 3]);
    assert_eq!(
        (sandbox.resources_in_state(), sandbox.path("f").exists()),
        (vec!["n".to_owned()], false)
    );
}

fn outputs_or_imports_alone_count_as_changes(engine: Engine) {
    let import =
        "resource \"terraform_data\" \"a\" {}\nimport {\nto = terraform_data.a\nid = \"x\"\n}";
    for (main, imports) in [("output \"a\" { value = 1 }", 0), (import, 1)] {
        let sandbox = Sandbox::with_root(engine, main);
        let plan = sandbox.run("plan root --detailed-exitcode --json").exits(2).json();
        assert_eq!((changes(&plan), &plan["plan"]["imports"]), ([0; 3], &json!(imports)));
        assert_eq!(plan["awaiting_approval"], true);
    }
}

fn variables_follow_the_engines_precedence_and_keep_their_text(engine: Engine) {
    let plain = ["env", "auto", "file", "flag", "later_file", "odd"];
    let declared: String = plain.iter().map(|name| format!("variable \"{name}\" {{}}\n")).collect();
    let typed = "variable \"list\" { type = list(number) }\nvariable \"n\" { type = number }";
    let all: String =
        plain.iter().chain(&["list", "n"]).map(|name| format!("{name} = var.{name}\n")).collect();
    let mut sandbox = Sandbox::with_root(
        engine,
        &format!("{declared}{typed}\noutput \"all\" {{\nvalue = {{\n{all}}}\n}}"),
    );
    for name in ["env", "auto"] {
        sandbox.set(&format!("TF_VAR_{name}"), "env");
    }
    sandbox.write("root/terraform.tfvars", "auto = \"auto\"\nfile = \"auto\"");
    sandbox.write("first.tfvars", "\u{feff}file = \"file\"\r\nflag = \"file\"\r\n");
    sandbox.write("root/last.json", r#"{"later_file": "file"}"#);
    let odd = "two\nlines \"quoted\" ${not} %{a} \\ = é";
    let mut plan =
        sandbox.command(&["plan", "root", "--json", "-var-file=first.tfvars", "-var", "flag=flag"]);
    plan.args(["--var", &format!("odd={odd}"), "--var", "list=[1, 2] # two", "--var", "n=3"]);
    let plan = Running::start(plan.args(["--var", "later_file=flag", "--var-file", "last.json"]))
        .finish()
        .exits(0)
        .json();

    // The engines differ in which variables an apply may see, so the plan's values must win.
    sandbox.set("TF_VAR_env", "changed");
    let applied: Value = sandbox.json(&format!("apply --plan {}", text(&plan["id"])));
    let expected = json!({"env": "env", "auto": "auto", "file": "file", "flag": "flag",
                          "later_file": "file", "odd": odd, "list": [1, 2], "n": 3});
    assert_eq!(applied["outputs"]["all"]["value"], expected);
}

#[test]
fn plan_of_hundreds_of_resources_comes_whole() {
    let sandbox = Sandbox::with_root(
        TERRAFORM,
        "resource \"terraform_data\" \"r\" {\ncount = 663\ninput = join(\"\", range(800))\n}",
    );
    let ran = sandbox.run("plan root --json").exits(0);
    let (job, created) = (ran.json(), |text: &str| text.matches("will be created").count());
    assert_eq!((changes(&job), items(&job["resources"]).len()), ([663, 0, 0], 663));
    let diff = sandbox.run(&format!("job plan {}", text(&job["id"]))).exits(0).stdout;
    assert_eq!((created(&ran.stderr), created(&diff)), (663, 663));
}

#[test]
fn failure_in_graph_does_not_fail_the_apply() {
    let sandbox = Sandbox::without_engine();
    sandbox.write("root/main.tf", ECHO);
    sandbox.write_script(
        "../bin/terraform",
        &format!("[ $1 = graph ] && exit 3\nexec {:?} \"$@\"", TERRAFORM.path()),
    );
    let job = sandbox.apply("");
    assert_eq!(
        (&job["stages"][4]["status"], &job["outputs"]["value"]["value"]),
        (&json!("failed"), &json!("first"))
    );
}

#[test]
fn commands_that_share_a_home_take_turns_at_a_workspace() {
    let sandbox = Sandbox::new(TERRAFORM);
    sandbox.write("root/main.tf", format!("{ECHO}{}", provisioned("slow", &sandbox.gate(), "")));
    let first = sandbox.start("apply root --workspace w --auto-approve --json");
    sandbox.wait_at_gate();
    let mut second =
        sandbox.start("apply root --workspace w --auto-approve --var value=second --json");
    second.wait_to_see("which holds workspace `w`");
    assert_eq!(column(&sandbox.json("job list"), "status"), ["queued", "running"]);

    sandbox.open_gate();
    assert_eq!(changes(&first.finish().exits(0).json()), [2, 0, 0]);
    assert_eq!(changes(&second.finish().exits(0).json()), [0, 1, 0]);
    sandbox.assert_nothing_left();
}

#[test]
fn plan_that_waited_for_the_directory_plans_from_the_state_as_it_then_is() {
    let sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    sandbox.apply("");
    let mut state = sandbox.json("state pull --workspace w");
    let held = std::fs::File::open(sandbox.path("../home/work/default/w/lock")).unwrap();
    held.lock().unwrap();
    let mut plan = sandbox.start("plan root --workspace w --json");
    plan.wait_to_see("Waiting for another job");

    (state["resources"], state["serial"]) = (json!([]), json!(99));
    sandbox.write("emptied.json", state.to_string());
    sandbox.json("state push emptied.json --workspace w");
    held.unlock().unwrap();
    let plan = plan.finish().exits(0).json();
    assert_eq!((changes(&plan), &plan["awaiting_approval"]), ([1, 0, 0], &json!(true)));
}

#[test]
fn apply_on_this_machine_needs_no_certificate_authority() {
    let mut sandbox = Sandbox::with_root(TOFU, ECHO);
    sandbox.write("../certificates/none.pem", "");
    sandbox.set("SSL_CERT_FILE", sandbox.path("../certificates/none.pem"));
    sandbox.set("SSL_CERT_DIR", sandbox.path("../certificates"));
    assert_eq!(sandbox.apply("")["outputs"]["value"]["value"], "first");
}
