//! Sensitive values stay out of logs, records and errors.

use serde_json::json;

use crate::support::*;

on_both_engines!(
    sensitive_values_stay_out_of_logs_records_and_command_lines,
    secret_that_a_provisioner_encodes_or_cuts_is_masked,
    outputs_longer_than_a_line_stay_out_of_the_log
);

const LEAKY: &str = r#"
variable "password" { sensitive = true }
resource "random_password" "made" {
  length  = 24
  special = false
}
resource "terraform_data" "kept" { input = [var.password, random_password.made.result] }
output "secret" {
  value     = random_password.made.result
  sensitive = true
}
"#;

fn sensitive_values_stay_out_of_logs_records_and_command_lines(engine: Engine) {
    let sandbox = Sandbox::new(engine);
    // `output` is a copy that is no longer marked sensitive, so the engine prints it.
    let leak = "echo leak ${terraform_data.kept.output[0]} ${terraform_data.kept.output[1]}; false";
    sandbox.write("root/main.tf", format!("{LEAKY}{}", provisioned("wait", &sandbox.gate(), "")));
    sandbox.write("secret.tfvars", "password = \"correct horse\"");
    let command =
        sandbox.start("apply root --workspace w --auto-approve --var-file secret.tfvars --json");
    sandbox.wait_at_gate();
    let mut shown = format!("{:?}", sandbox.processes());
    sandbox.open_gate();
    let first = command.finish().exits(0);
    assert_eq!(first.json()["outputs"]["secret"], json!({"value": null, "sensitive": true}));
    let state = sandbox.run("state pull --workspace w").json();

    // The old values are now known from the state alone.
    sandbox.write("root/main.tf", format!("{LEAKY}{}", provisioned("leak", leak, "")));
    let second = sandbox
        .run("apply root --workspace w --auto-approve --var password=battery-staple")
        .fails("leak *** ***");
    shown += &(first.all() + &second.all());
    for id in column(&sandbox.json("job list"), "id") {
        for line in ["logs", "show", "show --json", "plan"] {
            shown += &sandbox.run(&format!("job {line} {id}")).exits(0).all();
        }
    }
    for file in ["tfleet.db", "tfleet.db-wal"] {
        shown += &String::from_utf8_lossy(
            &std::fs::read(sandbox.path(&format!("../home/{file}"))).unwrap_or_default(),
        );
    }
    for secret in ["correct horse", "battery-staple", text(&state["outputs"]["secret"]["value"])] {
        assert!(
            !shown.contains(secret),
            "{secret} in {}",
            shown.lines().find(|line| line.contains(secret)).unwrap()
        );
    }
    let plan_json = sandbox.json(&format!("job plan {}", text(&first.json()["id"])));
    assert_eq!(plan_json["variables"]["password"]["value"], "correct horse");
}

#[test]
fn rejected_sensitive_value_is_not_quoted() {
    let sandbox =
        Sandbox::with_root(TERRAFORM, "variable \"pin\" {\ntype = number\nsensitive = true\n}");
    sandbox.write("broken.tfvars", "pin = \"hunter2");
    for (flag, cause) in [
        ("--var pin=hunter2", "a number is required"),
        ("--var-file broken.tfvars", "broken.tfvars"),
    ] {
        let ran = sandbox.run(&format!("plan root --json {flag}")).fails(cause);
        assert!(!ran.all().contains("hunter2"), "{}", ran.all());
    }
}

#[test]
fn server_gives_the_engine_an_allow_list_and_a_command_the_users_environment() {
    let mut sandbox = Sandbox::with_root(TERRAFORM, &provisioned("spy", "env", ""));
    sandbox.set("DATABASE_PASSWORD", "private");
    sandbox.set("CLOUD_REGION", "north");
    let one_shot = sandbox.run("apply root --workspace a --auto-approve").exits(0).stdout;
    assert_has(&one_shot, "DATABASE_PASSWORD=private");

    let _server = sandbox.serve("[[pools]]\npass_env = [\"CLOUD_*\"]\nenv = { STAGE = \"test\" }");
    let served = sandbox.run("apply root --workspace b --auto-approve").exits(0).stdout;
    assert_has(&served, "CLOUD_REGION=north");
    assert_has(&served, "STAGE=test");
    assert!(!served.contains("DATABASE_PASSWORD"));
    for log in [one_shot, served] {
        assert!(
            !["TFLEET_HOME", "tfleet-launch", "tfleet-job", "tfleet.default"]
                .iter()
                .any(|s| log.contains(s))
        );
    }
}

#[test]
fn failed_clone_shows_no_credential() {
    let url = serve_locally(axum::Router::new());
    let sandbox = Sandbox::new(TERRAFORM);
    let with_token = url.replace("://", "://bot:hunter2@");
    let refused =
        sandbox.run(&format!("plan --git {with_token}/r --json")).fails("it holds a credential");

    sandbox.by_hand(
        "git",
        "",
        &["config", "--global", &format!("url.{with_token}.insteadOf"), &url],
    );
    let failed = sandbox.run(&format!("plan --git {url}/r --json")).fails("could not fetch");
    assert!(!(refused.all() + &failed.all()).contains("hunter2"));
}

#[test]
fn apply_of_a_saved_plan_masks_what_the_plan_marked() {
    let user =
        provisioned("user", "echo saw $(cat key.txt)", "input = sensitive(file(\"key.txt\"))");
    let sandbox = Sandbox::with_root(TERRAFORM, &user);
    sandbox.write("root/key.txt", "hunter2");
    assert_has(
        &sandbox.run(&format!("apply --plan {}", sandbox.plan(""))).exits(0).stdout,
        "saw ***",
    );
}

#[test]
fn common_word_that_is_sensitive_does_not_hide_which_resource_changes() {
    let main = "variable \"s\" { sensitive = true }\nresource \"terraform_data\" \"prod\" { input = \"prod\" }";
    let log = Sandbox::with_root(TERRAFORM, main)
        .run("apply root --auto-approve --var s=prod")
        .exits(0)
        .stdout;
    for line in [
        "# terraform_data.prod will",
        "\"terraform_data\" \"prod\" {",
        "= \"***\"",
        "terraform_data.prod: Creating",
    ] {
        assert_has(&log, line);
    }
}

/// The engine hides a provisioner's output only if its command holds a sensitive value.
fn secret_that_a_provisioner_encodes_or_cuts_is_masked(engine: Engine) {
    let print = r#"perl -MMIME::Base64 -e '$_ = <>; print "a ", encode_base64("user:$_"), "b ", unpack("H*", $_), "\nc ", substr($_, 0, 9), "\n", substr($_, 9), " d\n"' key; echo "e $API_TOKEN"; exit 1"#;
    let root = format!("variable \"key\" {{ sensitive = true }}\n{}", provisioned("r", print, ""));
    let mut sandbox = Sandbox::with_root(engine, &root);
    sandbox.write("root/key", "correct-horse-battery");
    sandbox.set("API_TOKEN", "/from-the-environment");
    let ran = sandbox.run("apply root --auto-approve --var key=correct-horse-battery").exits(1);
    let printed = format!("{}{}", ran.stdout, ran.stderr);
    for masked in ["a dXNlcjp***", "b ***", "c ***", "*** d", "e ***"] {
        assert_has(&printed, masked);
    }
    for part in ["correct-h", "orse-battery", "from-the-environment"] {
        assert!(!printed.contains(part), "{part} is in:\n{printed}");
    }
}

fn outputs_longer_than_a_line_stay_out_of_the_log(engine: Engine) {
    let root = r#"
        resource "terraform_data" "r" {}
        output "long" { value = format("%0999999s%0999999s", terraform_data.r.id, "") }
    "#;
    let sandbox = Sandbox::with_root(engine, root);
    let job = sandbox.apply("");
    assert_eq!(text(&job["outputs"]["long"]["value"]).len(), 1_999_998);
    assert!(sandbox.run(&format!("job logs {}", text(&job["id"]))).stdout.len() < 10_000);
}
