//! Tests the standalone agent as it runs on AWS machines, with AWS's services mocked on loopback.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

use std::process::Stdio;
use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use axum::{Json, Router, routing};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;
use tfleet_ports::SystemClock;
use tfleet_ports::contract::eventually;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::{Child, ChildStderr, Command};

async fn serve(routes: Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    url
}

/// Starts a control plane with no jobs. Returns its launch data, and the machines that register.
async fn idle_control_plane() -> (String, Arc<Mutex<Vec<Value>>>) {
    let machines = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&machines);
    let register = async move |Json(request): Json<Value>| {
        seen.lock().push(request["machine"].clone());
        Json(json!({"runner_token": "runner"}))
    };
    let claim = async || Json(json!({"next": "wait", "retry_after": 0.1}));
    let routes = Router::new()
        .route("/api/v1/agent/register", routing::post(register))
        .route("/api/v1/agent/claim", routing::post(claim));
    let data = json!({"api_url": serve(routes).await, "runner": "r", "launch_token": "launch"});
    (data.to_string(), machines)
}

fn agent(home: &TempDir, arguments: &[&str]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_tfleet-agent"));
    command.args(arguments).current_dir(home).env_clear();
    command.args(["--dir", "agent", "--work-dir", "work", "--engine-dir", "engines"]);
    command.stdin(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn().unwrap()
}

async fn hook_server(home: &TempDir) -> (Child, Lines<BufReader<ChildStderr>>, String) {
    let mut hooks = agent(home, &["microvm", "--listen", "127.0.0.1:0"]);
    let mut output = BufReader::new(hooks.stderr.take().unwrap()).lines();
    let address = output.next_line().await.unwrap().unwrap().replace("listening on ", "");
    (hooks, output, address)
}

async fn call_hook(address: &str, hook: &str, body: Value) -> u16 {
    let url = format!("http://{address}/aws/lambda-microvms/runtime/v1/{hook}");
    let http = reqwest::Client::builder().no_proxy().build().unwrap();
    http.post(url).body(body.to_string()).send().await.unwrap().status().as_u16()
}

#[tokio::test]
async fn microvm_ends_when_its_agent_dies() {
    let home = tempfile::tempdir().unwrap();
    let (mut hooks, _output, address) = hook_server(&home).await;
    let data = json!({"api_url": "not a URL", "runner": "r", "launch_token": "launch"});
    let run = json!({"microvmId": "mvm-1", "runHookPayload": data.to_string()});
    assert_eq!(call_hook(&address, "run", run).await, 200);
    assert_eq!(hooks.wait().await.unwrap().code(), Some(1));
}

#[tokio::test]
async fn microvm_starts_one_agent_on_its_first_good_run_hook_and_stops_it_on_terminate() {
    let (home, (launch_data, machines)) =
        (tempfile::tempdir().unwrap(), idle_control_plane().await);
    let (_hooks, mut output, address) = hook_server(&home).await;
    let call = async |hook, body| call_hook(&address, hook, body).await;
    let run = |id: &str, payload: &str| json!({"microvmId": id, "runHookPayload": payload});

    let tls_hello = b"\x16\x03\x01\x02\x00\x01\x00\x01\xfc\x03\x03";
    TcpStream::connect(&address).await.unwrap().write_all(tls_hello).await.unwrap();
    for hook in ["ready", "validate", "suspend", "resume"] {
        assert_eq!(call(hook, Value::Null).await, 200, "{hook}");
    }
    assert_eq!(call("run", run("mvm-0", "{}")).await, 400);
    assert_eq!(call("run", run("mvm-1", &launch_data)).await, 200);
    assert_eq!(call("run", run("mvm-2", &launch_data)).await, 409);
    eventually(&SystemClock, "the agent calls in", async || !machines.lock().is_empty()).await;

    assert_eq!(call("terminate", Value::Null).await, 200);
    assert_eq!(output.next_line().await.unwrap().unwrap(), "the agent has ended (exit status: 0)");
    assert_eq!(call("run", run("mvm-3", &launch_data)).await, 409);
    assert_eq!(*machines.lock(), ["mvm-1"]);
}

#[tokio::test]
async fn spot_notice_ends_the_agent_and_its_absence_does_not() {
    let (home, (launch_data, machines)) =
        (tempfile::tempdir().unwrap(), idle_control_plane().await);
    let polls = Arc::new(Mutex::new(0));
    let counter = Arc::clone(&polls);
    let notice = async move |headers: HeaderMap| {
        assert_eq!(headers["x-aws-ec2-metadata-token"], "session");
        *counter.lock() += 1;
        if *counter.lock() == 1 { StatusCode::NOT_FOUND } else { StatusCode::OK }
    };
    let metadata = Router::new()
        .route("/latest/api/token", routing::put(async || "session"))
        .route("/latest/meta-data/spot/instance-action", routing::get(notice));
    let mut agent =
        agent(&home, &["run", "--machine", "i-1", "--spot-notices", &serve(metadata).await]);
    agent.stdin.take().unwrap().write_all(launch_data.as_bytes()).await.unwrap();

    eventually(&SystemClock, "there is a notice", async || *polls.lock() == 2).await;
    let output = agent.wait_with_output().await.unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "this spot instance is being taken back\n");
    assert!(output.status.success());
    assert_eq!(*machines.lock(), ["i-1"]);
}
