//! Runs the boot script in a temporary directory. Its `PATH` holds a few harmless programs. Those
//! that would change the machine are replaced by stubs that record their arguments.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use axum::response::Redirect;
use axum::{Router, routing};
use parking_lot::Mutex;
use serde_json::json;
use tempfile::TempDir;
use tfleet_types::Digest;
use tokio::process::Command;

use super::*;

const AGENT: &str = "the agent's bytes";
/// A launch token of the maximum length, with shell metacharacters.
fn token() -> String {
    format!("it's $(false) {}", "x".repeat(400))
}

/// The token followed by the identity document `{ }` and its signature.
fn proven_token() -> String {
    format!("{}~eyB9~sign/ature=", token())
}

struct Boot {
    dir: TempDir,
    /// The boot failure that the script reported to the control plane.
    failure: Option<String>,
}

fn pool(agent: &str, setup_script: &str) -> PoolSettings {
    let settings = json!({
        "launch_template": {"id": "lt-1", "version": "1"}, "instance_types": [], "subnet_ids": [],
        "agent_sha256": Digest::of(agent), "setup_script": setup_script,
    });
    serde_json::from_value(settings).unwrap()
}

fn launch_data(api_url: &str) -> LaunchData {
    LaunchData {
        api_url: format!("{api_url}/"),
        runner: "r".parse().unwrap(),
        launch_token: token().into(),
    }
}

/// Serves fakes of the control plane, the bucket and the metadata service.
async fn services(failure: Arc<Mutex<Option<String>>>) -> String {
    let has_token =
        |headers: &HeaderMap| headers["authorization"] == format!("Bearer {}", proven_token());
    let program = async move |headers: HeaderMap| {
        has_token(&headers).then(|| Redirect::temporary("/bucket")).ok_or(StatusCode::UNAUTHORIZED)
    };
    let report = async move |headers: HeaderMap, cause: String| {
        *failure.lock() = has_token(&headers).then_some(cause);
    };
    let instance_id = async |headers: HeaderMap| {
        (headers["x-aws-ec2-metadata-token"] == "session")
            .then_some("i-123")
            .ok_or(StatusCode::UNAUTHORIZED)
    };
    let routes = Router::new()
        .route("/api/v1/agent/program/{sha256}", routing::get(program))
        .route("/api/v1/agent/boot-failure", routing::post(report))
        .route("/bucket", routing::get(async || AGENT))
        .route("/latest/api/token", routing::put(async || "session"))
        .route("/latest/dynamic/instance-identity/document", routing::get(async || "{ }"))
        .route(
            "/latest/dynamic/instance-identity/signature",
            routing::get(async || "sign/\nature="),
        )
        .route("/latest/meta-data/instance-id", routing::get(instance_id));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    url
}

fn fill_path(bin: &Path) {
    let path = std::env::var_os("PATH").unwrap();
    for name in ["bash", "base64", "cat", "chmod", "curl", "mkdir", "sha256sum", "tail"] {
        let real =
            std::env::split_paths(&path).map(|dir| dir.join(name)).find(|file| file.exists());
        symlink(real.unwrap_or_else(|| panic!("{name} is not on PATH")), bin.join(name)).unwrap();
    }
    for name in ["dnf", "systemctl", "systemd-run", "useradd"] {
        symlink(
            Path::new(env!("CARGO_MANIFEST_DIR")).join("src/user_data/stand-in.sh"),
            bin.join(name),
        )
        .unwrap();
    }
}

impl Boot {
    async fn run(pool: &PoolSettings) -> Self {
        let (dir, failure) = (tempfile::tempdir().unwrap(), Arc::default());
        let url = services(Arc::clone(&failure)).await;
        let variables =
            variables(pool, &launch_data(&url), Duration::from_secs(600)).map(|(name, value)| {
                match name {
                    "home" => (name, dir.path().join("home").display().to_string()),
                    "metadata_url" => (name, url.clone()),
                    _ => (name, value),
                }
            });
        let script = script(&variables).unwrap();
        assert!(!script.contains("169.254.") && !script.contains("/opt/"));
        fill_path(dir.path());
        let mut bash = Command::new(dir.path().join("bash"));
        bash.args(["-c", &script]).current_dir(&dir).env_clear().env("PATH", dir.path());
        let succeeded = bash.output().await.unwrap().status.success();

        let failure = failure.lock().clone();
        assert_eq!(succeeded, failure.is_none(), "{failure:?}");
        Self { dir, failure }
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.dir.path().join(file)).unwrap()
    }

    fn assert_gave_up(&self, cause: &str) {
        assert!(self.failure.as_ref().unwrap().starts_with(cause), "{:?}", self.failure);
        let calls = self.read("calls");
        assert!(calls.ends_with("\nsystemctl poweroff\n") && !calls.contains("--uid"), "{calls}");
    }
}

#[tokio::test]
async fn stock_machine_gets_a_deadline_tools_its_set_up_and_an_unprivileged_agent() {
    let boot =
        Boot::run(&pool(AGENT, "\u{feff}#!/usr/bin/env bash\r\necho 'set up' >> calls\r\n")).await;
    let calls = boot.read("calls");
    let calls: Vec<_> = calls.lines().collect();
    let [deadline, reboot, tools, user, "set up", agent] = calls[..] else { panic!("{calls:#?}") };
    assert!(deadline.ends_with("--on-active 600 systemctl poweroff"));
    assert!(reboot.starts_with("systemctl enable") && !reboot.contains("--now"));
    assert!(tools.ends_with("git-core openssh-clients") && user.starts_with("useradd"));
    for part in [
        "--uid tfleet",
        "SuccessAction=poweroff",
        "FailureAction=poweroff",
        "run --machine i-123 --shield",
    ] {
        assert!(agent.contains(part), "{agent} lacks {part}");
    }
    assert!(!agent.contains(&token()));

    assert_eq!(boot.read("home/tfleet-agent"), AGENT);
    let handed: LaunchData = serde_json::from_str(&boot.read("home/launch.json")).unwrap();
    assert_eq!(handed.launch_token.expose(), proven_token());
    let mode = fs::metadata(boot.dir.path().join("home/launch.json")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
}

#[tokio::test]
async fn agent_with_another_hash_is_never_run() {
    Boot::run(&pool("other bytes", "")).await.assert_gave_up("could not fetch the agent");
}

#[tokio::test]
async fn failed_set_up_script_is_reported_in_its_last_words() {
    let boot = Boot::run(&pool(AGENT, "echo 'no such package' >&2\nexit 3")).await;
    boot.assert_gave_up("could not run the pool's set-up script (exit status 3): no such package");
}

#[test]
fn longest_set_up_script_fits_the_user_data() {
    let data = launch_data(&format!("https://{}.example.com", "x".repeat(100)));
    let user_data =
        |size| script(&variables(&pool(AGENT, &"x".repeat(size)), &data, Duration::MAX));
    assert!(user_data(8192).is_ok());
    assert!(
        matches!(user_data(12_000), Err(LaunchError::Invalid(cause)) if cause.contains("setup_script"))
    );
}
