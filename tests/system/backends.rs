//! The user's own backend.

use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, Method, StatusCode};
use serde_json::json;

use crate::support::*;

on_all_engines!(own_backend_keeps_the_state_and_only_changes_lock_it);
on_both_engines!(
    settings_from_an_earlier_init_are_honoured,
    state_that_the_backend_refuses_is_kept_aside,
    new_cli_workspace_on_s3_is_created_after_init,
    root_that_gains_or_loses_a_backend_never_starts_from_nothing,
);

const HTTP_BACKEND: &str = "terraform {\n  backend \"http\" {}\n}\n";

/// The server side of the `http` backend, which the user would bring.
#[derive(Default)]
struct HttpStore {
    state: String,
    locks_taken: u32,
    refuses_writes: bool,
    had_password: bool,
}

fn http_store() -> (String, Arc<Mutex<HttpStore>>) {
    let store = Arc::new(Mutex::new(HttpStore::default()));
    let shared = Arc::clone(&store);
    let handle = async move |method: Method, headers: HeaderMap, body: String| {
        let mut store = shared.lock().unwrap();
        store.had_password |= headers.contains_key("authorization");
        match method.as_str() {
            "GET" if store.state.is_empty() => return (StatusCode::NOT_FOUND, String::new()),
            "GET" => return (StatusCode::OK, store.state.clone()),
            "POST" if store.refuses_writes => return (StatusCode::FORBIDDEN, String::new()),
            "POST" => store.state = body,
            "LOCK" => store.locks_taken += 1,
            _ => {}
        }
        (StatusCode::OK, String::new())
    };
    (serve_locally(axum::Router::new().fallback(handle)), store)
}

fn own_backend_keeps_the_state_and_only_changes_lock_it(engine: Engine) {
    let (url, store) = http_store();
    let sandbox = Sandbox::with_root(engine, &format!("{HTTP_BACKEND}{ECHO}"));
    sandbox.write(
        "locks.hcl",
        format!("lock_address = {url:?}\nunlock_address = {url:?}\nusername = \"me\""),
    );
    let settings = format!(
        "--backend-config address={url} --backend-config locks.hcl --backend-config password=hunter2"
    );
    let plan = sandbox.plan(&settings);
    assert_eq!(store.lock().unwrap().locks_taken, 0);

    let ran = sandbox.run(&format!("apply --plan {plan}")).exits(0);
    assert!(ran.stdout.starts_with("State: the root's own http backend\n"), "{}", ran.stdout);
    assert_eq!(changes(&sandbox.apply(&settings)), [0; 3]);
    let store = store.lock().unwrap();
    assert!(store.locks_taken > 0 && store.had_password && store.state.contains("echo"));
    assert_eq!(sandbox.json("state list --workspace w"), json!([]));
    sandbox.run("state pull --workspace w").fails("in its http backend");
}

fn settings_from_an_earlier_init_are_honoured(engine: Engine) {
    let (url, _store) = http_store();
    let sandbox = Sandbox::with_root(engine, &format!("{HTTP_BACKEND}{ECHO}"));
    sandbox.by_hand(engine.binary, "root", &["init", &format!("-backend-config=address={url}")]);
    sandbox.by_hand(engine.binary, "root", &["apply", "-auto-approve"]);
    let chosen = sandbox.read("root/.terraform/terraform.tfstate");
    assert_eq!(
        changes(&sandbox.json(&format!("apply --plan {}", sandbox.plan("--var value=2")))),
        [0, 1, 0]
    );
    assert_eq!(sandbox.read("root/.terraform/terraform.tfstate"), chosen);

    let edited = HTTP_BACKEND.replace("{}", &format!("{{ address = \"{url}/other\" }}"));
    sandbox.write("root/main.tf", format!("{edited}{ECHO}"));
    sandbox.run("plan root --workspace w").fails("Backend configuration changed");
    sandbox.write("root/main.tf", ECHO);
    sandbox.run("plan root --workspace new").fails("was initialised with the http backend");
}

fn state_that_the_backend_refuses_is_kept_aside(engine: Engine) {
    let (url, store) = http_store();
    store.lock().unwrap().refuses_writes = true;
    let sandbox = Sandbox::with_root(engine, &format!("{HTTP_BACKEND}{ECHO}"));
    let apply = format!("apply root --workspace w --auto-approve --backend-config address={url}");
    sandbox.run(&apply).fails("tfleet state list");

    let kept = &sandbox.json("state list --workspace w")[0];
    assert_eq!((&kept["kind"], &kept["aside"]), (&json!("errored"), &json!(true)));
    assert_eq!(
        sandbox.json("state pull --workspace w --version 1")["resources"][0]["name"],
        "echo"
    );
    sandbox.run(&apply).fails("workspace recover w");

    store.lock().unwrap().refuses_writes = false;
    sandbox.json("workspace recover w --take-state 1 --resume");
    assert_eq!(changes(&sandbox.json(&apply)), [0; 3]);
}

fn new_cli_workspace_on_s3_is_created_after_init(engine: Engine) {
    let backend = r#"terraform {
      backend "s3" {
        bucket                      = "bucket"
        key                         = "app.tfstate"
        region                      = "eu-west-1"
        access_key                  = "test-id"
        secret_key                  = "test-secret"
        use_path_style              = true
        skip_credentials_validation = true
        skip_requesting_account_id  = true
        skip_s3_checksum            = true
      }
    }"#;
    let mut sandbox = Sandbox::with_root(engine, &format!("{backend}{ECHO}"));
    sandbox.write("s3/bucket/.keep", "");
    let serve = ["serve", "s3", "s3", "--addr", "127.0.0.1:0", "--auth-key", "test-id,test-secret"];
    let mut s3 = Running::start(&mut sandbox.program(tool("backends/bin/rclone"), &serve));
    let log = s3.wait_to_see("http://127.0.0.1:");
    let port: String = log
        .split("http://127.0.0.1:")
        .nth(1)
        .unwrap()
        .chars()
        .take_while(char::is_ascii_digit)
        .collect();

    sandbox.set("TF_WORKSPACE", "staging");
    let endpoint = format!("--backend-config endpoints={{s3=\"http://127.0.0.1:{port}\"}}");
    sandbox.write("root/more.tf", "resource null_resource it {}");
    let plan = sandbox.plan(&endpoint);
    assert!(!sandbox.log(&plan).contains("Error"));
    sandbox.json(&format!("apply --plan {plan}"));
    // Only this CLI workspace's state now says that the provider is needed.
    sandbox.write("root/more.tf", "");
    assert_eq!(
        changes(&sandbox.json(&format!("apply --plan {}", sandbox.plan(&endpoint)))),
        [0, 0, 1]
    );
    assert_has(&sandbox.read("s3/bucket/env:/staging/app.tfstate"), "echo");
    assert!(!sandbox.path("s3/bucket/app.tfstate").exists());

    // Changing to another kind of backend must not start from an empty state either.
    sandbox.set("TF_WORKSPACE", "");
    sandbox.json(&format!("apply root --workspace other --auto-approve {endpoint}"));
    sandbox.write("root/main.tf", format!("{HTTP_BACKEND}{ECHO}"));
    let moved = sandbox
        .run(&format!("plan root --workspace other --backend-config address={}", http_store().0));
    moved.fails("was last applied with the s3 backend");
}

fn root_that_gains_or_loses_a_backend_never_starts_from_nothing(engine: Engine) {
    let (url, store) = http_store();
    let sandbox = Sandbox::with_root(engine, ECHO);
    sandbox.apply("");

    let settings = format!("--backend-config address={url}");
    sandbox.write("root/backend.tf", HTTP_BACKEND);
    sandbox
        .run(&format!("plan root --workspace w {settings}"))
        .fails("the root's backend is empty");
    store.lock().unwrap().state = sandbox.run("state pull --workspace w").exits(0).stdout;
    assert_eq!(changes(&sandbox.apply(&format!("{settings} --var value=2"))), [0, 1, 0]);

    sandbox.write("root/backend.tf", "");
    sandbox.run("plan root --workspace w").fails("keeps its state in the http backend");
    sandbox.write("back.json", &store.lock().unwrap().state);
    assert_has(
        &sandbox.run("state push back.json --workspace w").exits(0).stderr,
        "http backend is unchanged",
    );
    assert_eq!(changes(&sandbox.apply("--var value=2")), [0; 3]);
}

#[test]
fn state_that_the_backend_refuses_after_the_agent_died_is_salvaged() {
    let (url, store) = http_store();
    store.lock().unwrap().refuses_writes = true;
    let sandbox = Sandbox::new(TERRAFORM);
    sandbox.write(
        "root/main.tf",
        format!("{HTTP_BACKEND}{}", provisioned("slow", &sandbox.gate(), "")),
    );
    let command = sandbox
        .start(&format!("apply root --workspace w --auto-approve --backend-config address={url}"));
    sandbox.wait_at_gate();
    sandbox.signal("tfleet agent", nix::sys::signal::Signal::SIGKILL);
    command.finish().fails("was lost");

    let kept = &sandbox.json("state list --workspace w")[0];
    assert_eq!(
        [&kept["kind"], &kept["aside"], &kept["resources"]],
        [&json!("salvaged"), &json!(true), &json!(1)]
    );
}

#[test]
fn typo_in_the_backends_settings_never_starts_from_nothing() {
    let [(url, store), (typo, _), (others, other_store), (moved, moved_store)] =
        [(); 4].map(|()| http_store());
    let mut sandbox = Sandbox::with_root(TERRAFORM, &format!("{HTTP_BACKEND}{ECHO}"));
    let plan = |url: &str| format!("plan root --workspace w --backend-config address={url}");
    sandbox.apply(&format!("--backend-config address={url}"));
    let state = store.lock().unwrap().state.clone();
    let lineage = text(&state.parse::<serde_json::Value>().unwrap()["lineage"]).to_owned();

    assert_has(&sandbox.run(&plan(&typo)).fails("the root's backend is empty").stderr, &url);
    other_store.lock().unwrap().state = state.replace(&lineage, "other").replace("echo", "theirs");
    sandbox.run(&plan(&others)).fails("the root's backend holds another state");
    // An engine may give a state a new lineage when it migrates it.
    moved_store.lock().unwrap().state = state.replace(&lineage, "migrated");
    assert_eq!(changes(&sandbox.json(&plan(&moved))), [0; 3]);

    sandbox.set("TF_HTTP_ADDRESS", &typo);
    sandbox.run("plan root --workspace w").fails("tfleet workspace delete w --orphan");
    sandbox.json("workspace delete w --orphan");
    assert_eq!(changes(&sandbox.json("plan root --workspace w")), [1, 0, 0]);
}

#[test]
fn second_name_does_not_get_round_the_workspace_that_has_the_state() {
    let [(url, store), (copy, copy_store)] = [(); 2].map(|()| http_store());
    let sandbox = Sandbox::with_root(TERRAFORM, &format!("{HTTP_BACKEND}{ECHO}"));
    let on = |line: &str, url: &str| format!("{line} root --backend-config address={url}");
    sandbox.by_hand("terraform", "root", &["init", &format!("-backend-config=address={url}")]);
    sandbox.by_hand("terraform", "root", &["apply", "-auto-approve"]);
    let (destroy, owned) =
        ("destroy --workspace scratch --auto-approve", "belongs to workspace `prod`");

    // A plan alone does not make a workspace the state's owner, until a rule such as a freeze
    // selects that workspace.
    sandbox.json(&on("plan --workspace scratch", &url));
    sandbox.json(&on("plan --workspace prod", &url));
    sandbox.json("freeze prod --reason failover");
    sandbox.run(&on(destroy, &url)).fails(owned);
    sandbox.json("unfreeze prod");
    sandbox.json(&on("apply --workspace prod --auto-approve --var value=2", &url));
    for address in [url.clone(), format!("{url}/spelt-otherwise")] {
        sandbox.run(&on(destroy, &address)).fails(owned);
    }
    sandbox.run("state rm terraform_data.echo --dir root --workspace scratch").fails(owned);
    assert_has(&store.lock().unwrap().state, "echo");

    // A root that was split off keeps the lineage, but counts as a separate state.
    copy_store.lock().unwrap().state = store.lock().unwrap().state.replace("echo", "split");
    sandbox.json(&on("plan --workspace split", &copy));
}
