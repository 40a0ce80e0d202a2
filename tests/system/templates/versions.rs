//! What an import refuses, and what a version keeps.

use std::fs;

use serde_json::json;

use crate::support::*;

on_both_engines!(moved_tag_or_lost_repository_changes_no_build);

fn moved_tag_or_lost_repository_changes_no_build(engine: Engine) {
    let sandbox = Sandbox::new(engine);
    let release = |word: &str| {
        sandbox.write(
            "module/sub/main.tf",
            format!("output word {{ value = \"{word}\" }}\nresource random_pet it {{}}"),
        );
        sandbox.commit("module");
        sandbox.by_hand("git", "module", &["tag", "--force", "v1"]);
    };
    release("first");
    let source = format!("git::file://{}//sub?ref=v1", sandbox.path("module").display());
    sandbox.write(
        "infra/box/main.tf",
        format!("module m {{ source = \"{source}\" }}\noutput word {{ value = module.m.word }}"),
    );
    let commit = sandbox.commit("infra");
    let push =
        format!("template push box box --git {} --ref main", sandbox.path("infra").display());
    let version = &sandbox.json(&push)["version"];
    assert_eq!(
        (text(&version["source"]["commit"]), column(&version["contents"]["modules"], "key")),
        (&*commit, vec!["m"])
    );
    assert_has(text(&version["contents"]["lock_file"]), "hashicorp/random");

    release("second");
    let word = |line| sandbox.json(line)["outputs"]["word"]["value"].clone();
    assert_eq!(word("workspace create w --template box"), "first");
    sandbox.json(&push);
    ["module", "infra"].iter().for_each(|dir| fs::remove_dir_all(sandbox.path(dir)).unwrap());
    assert_eq!(word("workspace start w"), "first");
    assert_eq!(word("workspace update w"), "second");
    sandbox.json("template promote box 1");
    assert_eq!(word("workspace update w"), "first");
}

#[test]
fn broken_template_is_refused_with_its_cause_and_the_active_version_stays() {
    let sandbox = Sandbox::with_root(TERRAFORM, ECHO);
    sandbox.json("template push box root");
    let only_when_started = "variable tfleet_start_count {}\nresource terraform_data a { count = var.tfleet_start_count }\n\
        output a { value = terraform_data.a[0].id }";
    let (tf, yaml) = ("more.tf", "tfleet-template.yaml");
    for (file, content, cause) in [
        (tf, "resource {", "more.tf"),
        (tf, "output a { value = var.missing }", "undeclared input variable"),
        (tf, only_when_started, "Invalid index"),
        (tf, "variable key { sensitive = true }", "No value for required variable"),
        (tf, "variable tfleet_nmae {}", "`tfleet_nmae` is not a variable"),
        (tf, "terraform {\n backend http {}\n}", "would share one state"),
        (
            tf,
            "output tfleet_daily_cost { value = length(terraform_data.echo.id) }",
            "known in the plan",
        ),
        (yaml, "parameters:\n  - name: value\n    optoins: [a]", "unknown key `optoins`"),
        (yaml, "parameters: [{name: other}]", "the root has no such variable"),
        (yaml, "parameters: [{name: value, options: [a]}]", r#"`value` cannot be "first""#),
        (yaml, "schedule: {stop_at: '0 18 * * *', time_zone: Mars}", "not a time zone"),
    ] {
        sandbox.write(&format!("root/{file}"), content);
        sandbox.run("template push box root").fails(cause);
        fs::remove_file(sandbox.path(&format!("root/{file}"))).unwrap();
    }
    sandbox.run("template push box root --var nope=1").fails("declares no such variable");
    assert_eq!(sandbox.json("template list")[0]["active_version"], 1);
    let statuses = sandbox.json("template list box");
    assert_eq!(column(&statuses, "status").split_last().unwrap(), (&"active", &["failed"; 11][..]));
    assert_eq!(
        sandbox.json("workspace create w --template box")["outputs"]["value"]["value"],
        "first"
    );
}

#[test]
fn pushed_values_are_the_publishers_and_a_sensitive_one_shows_nowhere() {
    let root = "variable key { sensitive = true }\nvariable zones { type = list(string) }\nvariable size { default = 1 }\n\
        variable gpu { type = bool }\nvariable role { default = \"none\" }\n\
        output all { value = [nonsensitive(length(var.key)), var.zones, var.size] }";
    let sandbox = Sandbox::with_root(TERRAFORM, root);
    // Write the files as a Windows editor does, with a BOM and CRLF.
    sandbox.write("values.tfvars", "\u{feff}key = \"from-a-file\"\r\nzones = [\"$${a}\"]\r\n");
    sandbox.write(
        "root/tfleet-template.yaml",
        "\u{feff}presets:\r\n  - name: big\r\n    parameters: {size: 3}\r\n",
    );
    sandbox.write(
        "root/terraform.tfstate",
        r#"{"version": 4, "lineage": "by-hand", "serial": 1, "resources": [{}]}"#,
    );
    sandbox.json("var set role deployer --only apply --workspace template.box");
    let first = sandbox.json(
        "template push box root --var-file values.tfvars --var key=top-secret-key --var gpu=true",
    );
    let found = &first["version"]["contents"];
    assert_eq!(
        (column(&found["parameters"], "name"), &found["variables"][0]["value"]),
        (vec!["size"], &json!(true))
    );
    let second = sandbox.run("template push box root --no-promote --json").exits(0);
    assert_eq!(second.json()["version"]["status"], "ready");

    sandbox.run("workspace create w --template box --param zones=a").fails("no parameter `zones`");
    let created =
        sandbox.run("workspace create w --template box --version 2 --preset big --json").exits(0);
    assert_eq!(created.json()["outputs"]["all"]["value"], json!([14, ["${a}"], 3]));
    let stored = ["", "-wal"]
        .map(|end| fs::read(sandbox.path(&format!("../home/tfleet.db{end}"))).unwrap_or_default());
    let shown = [
        second.all(),
        created.all(),
        sandbox.run("template show box").all(),
        String::from_utf8_lossy(&stored.concat()).into(),
    ];
    assert!(shown.iter().all(|text| !text.contains("top-secret-key")));
}
