//! Terragrunt's units, with the real Terragrunt.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use nix::sys::signal::Signal;
use serde_json::json;

use crate::support::*;

on_both_engines!(
    unit_goes_from_plan_to_destroy_with_managed_state,
    dependency_is_read_from_its_backend_and_mocks_are_not_applied,
    ctrl_c_reaches_the_engine_once_and_the_state_is_saved,
);

const APPLY: &str = "apply root --workspace w --auto-approve";
const SECRET: &str = "correct-horse-battery";

fn with_terragrunt(engine: Engine) -> Sandbox {
    let sandbox = Sandbox::new(engine);
    sandbox.install("terragrunt", &tool("terragrunt/bin/terragrunt"));
    sandbox
}

/// A sandbox with a unit in `root` that has no `source`.
fn with_unit(engine: Engine, unit: &str, main: &str) -> Sandbox {
    let sandbox = with_terragrunt(engine);
    sandbox.write("root/terragrunt.hcl", unit);
    sandbox.write("root/main.tf", main);
    sandbox
}

fn hook(kind: &str, command: &str, script: &str) -> String {
    let errors = if kind == "error" { "on_errors = [\"provisioner\"]" } else { "" };
    format!(
        "{kind}_hook \"{command}\" {{\ncommands = [{command:?}]\n\
         execute = [\"sh\", \"-c\", {script:?}]\n{errors}\n}}\n"
    )
}

/// An `http` backend with a state at each path.
fn http_states() -> (String, Arc<Mutex<HashMap<String, String>>>) {
    let states = Arc::new(Mutex::new(HashMap::new()));
    let shared = Arc::clone(&states);
    let handle = async move |method: Method, uri: Uri, body: String| {
        let mut states = shared.lock().unwrap();
        if method == Method::POST {
            states.insert(uri.path().to_owned(), body);
        }
        states.get(uri.path()).cloned().ok_or(StatusCode::NOT_FOUND)
    };
    (serve_locally(axum::Router::new().fallback(handle)), states)
}

fn unit_goes_from_plan_to_destroy_with_managed_state(engine: Engine) {
    let sandbox = with_terragrunt(engine);
    let other = if engine.binary == "tofu" { "terraform" } else { "tofu" };
    // Terragrunt always asks the `tofu` on PATH for its version.
    let script = format!("[ $1 = -version ] || {}", sandbox.making("by_the_other_engine"));
    sandbox.write_script(&format!("../bin/{other}"), &script);
    let hooks = [
        hook("before", "plan", "echo hook sees $TF_VAR_password"),
        hook("after", "plan", "echo planned > artifact"),
        hook("before", "apply", "echo hook quotes key-in-a-var-file"),
        hook("after", "apply", "echo hook reads $($TG_CTX_TF_PATH output -raw made)"),
        hook("before", "destroy", "echo hook before destroy"),
    ];
    sandbox.write(
        "root.hcl",
        format!(
            r#"terraform_binary = "{other}"
            generate "region" {{
              path      = "region.tf"
              if_exists = "overwrite"
              contents  = "locals {{ region = \"north\" }}"
            }}
            terraform {{
              extra_arguments "shared" {{
                commands  = get_terraform_commands_that_need_vars()
                arguments = ["-var-file=${{get_parent_terragrunt_dir()}}/vars/shared.tfvars"]
              }}
              {}
            }}
            inputs = yamldecode(file("secrets.yaml"))"#,
            hooks.concat()
        ),
    );
    sandbox.write("secrets.yaml", format!("password: {SECRET}"));
    sandbox.write(
        "vars/shared.tfvars",
        "size = \"large\"\nowner = \"overruled\"\nkey = \"key-in-a-var-file\"",
    );
    sandbox.write(
        "root/terragrunt.hcl",
        r#"include "root" { path = find_in_parent_folders("root.hcl") }
        terraform { source = "../modules//app" }
        inputs = { "app-name" = "shop", size = "overruled" }"#,
    );
    sandbox.write("modules/name/main.tf", "output \"suffix\" { value = \"v1\" }");
    sandbox.write("modules/app/artifact", "from the source");
    sandbox.write(
        "modules/app/main.tf",
        provisioned("app", "echo artifact is $(cat artifact)", "")
            + r#"variable "app-name" {}
            variable "size" {}
            variable "owner" {}
            variable "key" { sensitive = true }
            variable "password" { sensitive = true }
            module "name" { source = "../name" }
            output "all" {
              value = join(" ", [var.app-name, var.size, var.owner, local.region, module.name.suffix])
            }
            output "made" {
              value     = terraform_data.app.id
              sensitive = true
            }"#,
    );

    let flags = format!("root --workspace w --engine {} --var owner=me", engine.binary);
    let planned = sandbox.run(&format!("plan {flags} --json")).exits(0);
    assert!(planned.stderr.starts_with("State: managed"), "{}", planned.stderr);
    assert_has(&planned.stderr, "hook sees ***");
    assert_eq!(changes(&planned.json()), [1, 0, 0]);

    sandbox.write("modules/name/main.tf", "output \"suffix\" { value = \"v2\" }");
    let applied =
        sandbox.run(&format!("apply --plan {} --json", text(&planned.json()["id"]))).exits(0);
    assert_eq!(applied.json()["outputs"]["all"]["value"], "shop large me north v1");
    assert_has(&applied.stderr, "artifact is planned");
    assert_has(&applied.stderr, "hook quotes ***");
    assert_has(&applied.stderr, "hook reads ***");
    assert!(!(planned.all() + &applied.all()).contains(SECRET));
    assert_eq!(sandbox.resources_in_state(), ["app"]);

    let mv = "state mv terraform_data.app terraform_data.old --dir root --workspace w --engine";
    sandbox.run(&format!("{mv} {}", engine.binary)).exits(0);
    assert_eq!(sandbox.resources_in_state(), ["old"]);
    let destroyed = sandbox.run(&format!("destroy {flags} --auto-approve")).exits(0);
    assert_has(&destroyed.all(), "hook before destroy");
    assert!(sandbox.resources_in_state().is_empty() && sandbox.made().is_empty());
    assert!(!sandbox.path("root/.terragrunt-cache").exists());
    sandbox.assert_nothing_left();
}

fn dependency_is_read_from_its_backend_and_mocks_are_not_applied(engine: Engine) {
    let (sandbox, (url, states)) = (with_terragrunt(engine), http_states());
    sandbox.write(
        "infra/live/root.hcl",
        format!(
            r#"terraform {{ source = "${{get_repo_root()}}/echo" }}
            remote_state {{
              backend = "http"
              config  = {{ address = "{url}/${{get_path_from_repo_root()}}" }}
            }}"#
        ),
    );
    sandbox.write("infra/echo/main.tf", format!("terraform {{\nbackend \"http\" {{}}\n}}{ECHO}"));
    let include = "include \"root\" { path = find_in_parent_folders(\"root.hcl\") }\n";
    sandbox.write(
        "infra/live/net/terragrunt.hcl",
        format!("{include}inputs = {{ value = \"real\" }}"),
    );
    sandbox.write(
        "infra/live/app/terragrunt.hcl",
        include.to_owned()
            + r#"dependency "net" {
              config_path                             = "../net"
              mock_outputs                            = { value = "mock" }
              mock_outputs_allowed_terraform_commands = ["plan"]
            }
            inputs = { value = dependency.net.outputs.value }"#,
    );
    sandbox.commit("infra");
    let from_git = format!("--git {} --auto-approve", sandbox.path("infra").display());

    let mocked = sandbox.run("plan infra/live/app --json").exits(0);
    assert_has(&mocked.stderr, "mock outputs");
    sandbox.json(&format!("apply live/net {from_git}"));
    sandbox
        .run(&format!("apply --plan {}", text(&mocked.json()["id"])))
        .fails("the outputs of the dependency ../net have changed");

    let plan = sandbox.json("plan infra/live/app");
    let applied = sandbox.json(&format!("apply --plan {}", text(&plan["id"])));
    assert_eq!(applied["outputs"]["value"]["value"], "real");
    assert_has(&states.lock().unwrap()["/live/app"], "real");
}

#[test]
fn dependency_with_managed_state_is_refused_rather_than_mocked() {
    let unit = r#"dependency "net" {
      config_path  = "../net"
      mock_outputs = { value = "mock" }
    }
    inputs = { value = dependency.net.outputs.value }"#;
    let sandbox = with_unit(TOFU, unit, ECHO);
    sandbox.write("net/terragrunt.hcl", "");
    sandbox.write("net/main.tf", ECHO);
    sandbox.run("plan root").fails("the dependency ../net has no remote backend");
    sandbox.assert_nothing_left();
}

/// A unit that makes `first`, and then waits at the gate in `second`.
fn gated(engine: Engine) -> (Sandbox, Running) {
    let sandbox = with_unit(engine, "", "");
    let second = provisioned("second", &sandbox.gate(), "depends_on = [terraform_data.first]");
    sandbox.write("root/main.tf", provisioned("first", "true", "") + &second);
    let command = sandbox.start(&format!("{APPLY} --json"));
    sandbox.wait_at_gate();
    (sandbox, command)
}

fn ctrl_c_reaches_the_engine_once_and_the_state_is_saved(engine: Engine) {
    let (sandbox, command) = gated(engine);
    command.press_ctrl_c();
    let ran = command.finish().fails("was canceled in its apply stage");
    assert_eq!(ran.stderr.matches("Interrupt received").count(), 1, "{}", ran.stderr);
    assert!(!ran.stderr.contains("Two interrupts"), "{}", ran.stderr);
    assert_eq!(sandbox.resources_in_state(), ["first", "second"]);
    sandbox.assert_nothing_left();
}

#[test]
fn killed_agent_loses_the_job_but_not_the_units_state() {
    let (sandbox, command) = gated(TERRAFORM);
    sandbox.signal("tfleet agent", Signal::SIGKILL);
    assert_eq!(command.finish().exits(1).json()["status"], "lost");
    assert_eq!(sandbox.resources_in_state(), ["first", "second"]);
    sandbox.assert_nothing_left();
    assert_eq!(sandbox.json("workspace recover w")["states"][0]["kind"], "salvaged");
}

#[test]
fn failed_apply_is_neither_retried_nor_ignored() {
    for rule in [
        "retry \"all\" {\nretryable_errors = [\".*\"]\nmax_attempts = 3\nsleep_interval_sec = 0\n}",
        "ignore \"all\" { ignorable_errors = [\".*\"] }",
    ] {
        let hook = hook("error", "apply", "echo hook is told");
        let sandbox =
            with_unit(TOFU, &format!("errors {{\n{rule}\n}}\nterraform {{\n{hook}}}"), "");
        sandbox.write("root/main.tf", provisioned("a", &(sandbox.making("a") + "; exit 1"), ""));
        assert_has(&sandbox.run(APPLY).fails("provisioner error").all(), "hook is told");
        assert_eq!(sandbox.made(), ["terraform_data.a"]);
        assert_eq!(sandbox.resources_in_state(), ["a"]);
    }
}

#[test]
fn state_left_by_hand_must_be_pushed_and_is_then_carried_on() {
    let beside_the_unit = r#"remote_state {
      backend  = "local"
      generate = { path = "backend.tf", if_exists = "overwrite" }
      config   = { path = "${get_terragrunt_dir()}/terraform.tfstate" }
    }"#;
    for unit in ["", beside_the_unit] {
        let sandbox = with_unit(TOFU, unit, ECHO);
        sandbox.by_hand("terragrunt", "root", &["apply", "-auto-approve"]);
        let refusal = sandbox.run(APPLY).fails("there is a state in root/").stderr;
        let push = refusal.split('`').find_map(|it| it.strip_prefix("tfleet state push")).unwrap();
        sandbox.run(&format!("state push{push}")).exits(0);
        assert_eq!(changes(&sandbox.apply("--var value=second")), [0, 1, 0]);
        assert_has(&sandbox.run("state pull --workspace w").stdout, "second");
    }
}

/// Git's plain HTTP protocol, for the user `x-access-token` with the password `t0ken`.
async fn forge(State(dir): State<PathBuf>, uri: Uri, headers: HeaderMap) -> Response {
    if headers.get("authorization").is_none_or(|it| it != "Basic eC1hY2Nlc3MtdG9rZW46dDBrZW4=") {
        return (StatusCode::UNAUTHORIZED, [("www-authenticate", "Basic")]).into_response();
    }
    std::fs::read(dir.join(&uri.path()[1..])).map_err(|_| StatusCode::NOT_FOUND).into_response()
}

#[test]
fn private_source_is_fetched_with_the_teams_token_and_applied_as_it_was_planned() {
    let mut sandbox = with_terragrunt(TERRAFORM);
    let source = "git::https://web.example.test/lib/.git//echo?ref=main";
    sandbox.write("root/terragrunt.hcl", format!("terraform {{ source = {source:?} }}"));
    let publish = |sandbox: &Sandbox, main: &str| {
        sandbox.write("lib/echo/main.tf", main);
        sandbox.commit("lib");
        sandbox.by_hand("git", "lib", &["update-server-info"]);
    };
    publish(&sandbox, ECHO);
    let url = serve_locally(axum::Router::new().fallback(forge).with_state(sandbox.path("")));
    let front = Front::start(&sandbox, &[("web", &url)]);
    sandbox.set("HTTPS_PROXY", &front.proxy_url);
    sandbox.set("GIT_SSL_CAINFO", &front.ca_file);

    sandbox.run("plan root --workspace w").fails("`terragrunt` failed");
    sandbox.keep_secret("web.example.test --kind git-token", "t0ken");
    let plan = sandbox.plan("");
    publish(&sandbox, &ECHO.replace("first", "later"));
    assert_eq!(sandbox.json(&format!("apply --plan {plan}"))["outputs"]["value"]["value"], "first");
}

#[test]
fn unit_runs_in_a_sandbox_on_the_engine_that_its_module_asks_for() {
    let main = format!("terraform {{ required_version = \"> 1.10\" }}{ECHO}");
    let mut sandbox = with_unit(OLD_TOFU, "inputs = { value = \"given\" }", &main);
    let path = [sandbox.path("../bin"), tool("engines/bin")];
    sandbox.set("PATH", std::env::join_paths(path).unwrap());
    let _server = sandbox.serve(&(sandbox.pool(Isolation::Sandbox, "") + "name = 'boxes'"));
    let job = sandbox.apply("--cli-workspace blue");
    assert_eq!(job["outputs"]["value"], json!({"value": "given", "sensitive": false}));
    assert_has(&sandbox.log(text(&job["id"])), "Engine: OpenTofu 1.11");
    assert_eq!(sandbox.resources_in_state(), ["echo"]);
}

#[test]
fn what_cannot_be_run_is_refused_with_its_cause() {
    let extra = |setting| {
        format!("terraform {{\nextra_arguments \"a\" {{\ncommands = [\"plan\"]\n{setting}\n}}\n}}")
    };
    let excluded = "exclude {\nif = true\nno_run = true\nactions = [\"plan\"]\n}";
    let sandbox = with_unit(TOFU, "", ECHO);
    for (unit, cause) in [
        ("inputs = ", ": terragrunt.hcl:1,"),
        ("prevent_destroy = true", "prevent_destroy"),
        ("download_dir = \"${get_terragrunt_dir()}/../cache\"", "download_dir"),
        (excluded, "Terragrunt did not run"),
        (&extra("arguments = [\"-state=elsewhere\"]"), "gives the engine -state"),
        (&extra("env_vars = { TF_WORKSPACE = \"blue\" }"), "--cli-workspace blue"),
    ] {
        sandbox.write("root/terragrunt.hcl", unit);
        sandbox.run("plan root --destroy").fails(cause);
    }
    sandbox.write_script("old/terragrunt", "[ $1 = --help ]");
    sandbox.install("terragrunt", &sandbox.path("old/terragrunt"));
    sandbox.run("plan root").fails("is older than 1.0");
    std::fs::remove_file(sandbox.path("../bin/terragrunt")).unwrap();
    sandbox.run("plan root").fails("`terragrunt` is not on PATH");

    sandbox.write("stack/terragrunt.stack.hcl", "");
    sandbox.commit("stack");
    sandbox.run("plan stack").fails("terragrunt.stack.hcl");
    let from_git = format!("plan --git {}", sandbox.path("stack").display());
    sandbox.run(&from_git).fails("terragrunt.stack.hcl");
}
