//! The size of each function's zip, and how long its program takes to be ready for an event.
//! `docs/reference/performance.md` has the method and the current figures.
#![allow(clippy::unwrap_used, reason = "a benchmark fails by panicking")]

#[allow(dead_code, unused_imports, unused_macros, reason = "the tests use the rest")]
#[path = "../system/support/mod.rs"]
mod support;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use axum::{Router, routing};
use serde_json::{Value, json};

use crate::support::serve_locally;

const ROUNDS: usize = 21;
const FUNCTIONS: [&str; 8] =
    ["api", "webhook", "scale-up", "scale-down", "pool", "job-retry", "reporter", "housekeeping"];

fn main() {
    let dist = PathBuf::from(std::env::args_os().nth(1).expect("the directory of the zips"));
    let (ready, readiness) = channel();
    let next = async move || {
        ready.send(Instant::now()).unwrap();
        std::future::pending::<()>().await
    };
    let routes = Router::new()
        .route("/2018-06-01/runtime/invocation/next", routing::get(next))
        .route("/bucket/config", routing::get(async || config().to_string()));
    let url = serve_locally(routes);

    let (zip, dir) = (dist.join("lambda.zip"), tempfile::tempdir().unwrap());
    zip::ZipArchive::new(File::open(&zip).unwrap()).unwrap().extract(&dir).unwrap();
    println!("lambda.zip: {:.1} MB", fs::metadata(&zip).unwrap().len() as f64 / 1e6);
    for function in FUNCTIONS {
        let start = |_| start(function, dir.path(), &url, &readiness);
        let mut times: Vec<_> = (0..ROUNDS).map(start).collect();
        times.sort();
        println!(
            "{function:13} ready in {:.1?} (slowest {:.1?})",
            times[ROUNDS / 2],
            times[ROUNDS - 1]
        );
    }
}

/// A team with thirty accounts, and a pool on each provider.
fn config() -> Value {
    let binding = |account: u32| {
        let role = |name| format!("arn:aws:iam::{account:012}:role/{name}");
        json!({"repository": "infra", "paths": [format!("{account}/**")], "plan_role": role("plan"), "apply_role": role("apply")})
    };
    let ec2 = json!({
        "launch_template": {"id": "lt-1", "version": "1"}, "agent_sha256": "0".repeat(64),
        "instance_types": ["m7i.large"], "subnet_ids": ["subnet-1"],
    });
    json!({
        "pools": [
            {"name": "ec2", "provider": "ec2", "max_life": "8h", "compute": ec2},
            {"name": "microvm", "provider": "microvm", "max_life": "8h", "compute": {"image_arn": "image"}},
        ],
        "repositories": [{"name": "infra", "url": "https://example.com/infra.git"}],
        "role_bindings": (0..30).map(binding).collect::<Vec<_>>(),
    })
}

fn start(function: &str, dir: &Path, url: &str, readiness: &Receiver<Instant>) -> Duration {
    let mut command = Command::new(dir.join("bootstrap"));
    command.env_clear().stdout(Stdio::piped()).envs([
        ("AWS_LAMBDA_RUNTIME_API", url.trim_start_matches("http://")),
        ("AWS_LAMBDA_FUNCTION_NAME", "function"),
        ("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "128"),
        ("AWS_LAMBDA_FUNCTION_VERSION", "1"),
        ("AWS_ENDPOINT_URL", url),
        ("AWS_REGION", "us-east-1"),
        ("AWS_ACCESS_KEY_ID", "test"),
        ("AWS_SECRET_ACCESS_KEY", "test"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("TFLEET_FUNCTION", function),
        ("TFLEET_BUCKET", "bucket"),
        ("TFLEET_CONFIG_KEY", "config"),
        ("TFLEET_CONFIG_VERSION", "1"),
        ("TFLEET_TABLE", "table"),
        ("TFLEET_QUEUE_URL", url),
        ("TFLEET_DEAD_LETTER_URL", url),
        ("TFLEET_API_URL", url),
        ("TFLEET_PROVIDER_EC2", r#"{"fleet": "fleet"}"#),
        ("TFLEET_PROVIDER_MICROVM", r#"{"ingress_connector": "none"}"#),
    ]);
    let started = Instant::now();
    let mut function = command.spawn().unwrap();
    let ready = readiness.recv_timeout(Duration::from_secs(30));
    function.kill().unwrap();
    // A function that cannot load its config also becomes ready, and sooner, so check for errors.
    assert_eq!(String::from_utf8_lossy(&function.wait_with_output().unwrap().stdout), "");
    ready.unwrap() - started
}
