//! The one deployed fleet that all the tests share, as its users and its operator see it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

static TURNS: RwLock<()> = RwLock::new(());

enum Turn {
    Shared { _held: RwLockReadGuard<'static, ()> },
    Alone { _held: RwLockWriteGuard<'static, ()> },
}

pub(crate) struct Fleet {
    /// The test's own files, and where its commands run.
    pub(crate) dir: TempDir,
    _turn: Turn,
}

pub(crate) fn setting(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; run `make test-aws`"))
}

/// Like [`wait_for`], but polls slowly enough for an emulator.
#[track_caller]
pub(crate) fn poll<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    wait_for(what, || found().ok_or_else(|| std::thread::sleep(Duration::from_millis(500))).ok())
}

fn run(command: &mut Command) -> Ran {
    Running::start(command).finish().exits(0)
}

fn http(method: &str, url: &str, headers: &[&str], body: &Value) -> Value {
    let mut curl = Command::new("curl");
    curl.args([
        "--silent",
        "--show-error",
        "--fail-with-body",
        "--max-time",
        "120",
        "-X",
        method,
        url,
    ]);
    curl.args(headers.iter().flat_map(|header| ["--header", header]));
    if !body.is_null() {
        curl.args(["--data-raw", &body.to_string()]);
    }
    run(&mut curl).stdout.parse().unwrap_or_default()
}

/// The emulators treat an unsigned call as coming from their own user.
fn as_the_operator(service: &str) -> String {
    let scope = format!("test/20260101/us-east-1/{service}/aws4_request");
    format!("authorization: AWS4-HMAC-SHA256 Credential={scope}, SignedHeaders=host, Signature=0")
}

impl Fleet {
    pub(crate) fn shared() -> Self {
        Self { dir: tempfile::tempdir().unwrap(), _turn: Turn::Shared { _held: TURNS.read() } }
    }

    /// Takes exclusive use of the fleet, for a test that breaks or changes what other tests use.
    pub(crate) fn alone() -> Self {
        let fleet =
            Self { dir: tempfile::tempdir().unwrap(), _turn: Turn::Alone { _held: TURNS.write() } };
        fleet.shim("DELETE", "faults", &Value::Null);
        fleet
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    /// Runs `tfleet` with the arguments in `line`, split at spaces.
    pub(crate) fn tfleet(&self, line: &str) -> Ran {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tfleet"));
        command.args(line.split(' ')).current_dir(&self.dir).env("TFLEET_HOME", self.path(".home"));
        Running::start(&mut command).finish()
    }

    #[track_caller]
    pub(crate) fn json(&self, line: &str) -> Value {
        self.tfleet(&format!("{line} --json")).exits(0).json()
    }

    /// Waits for the job to end, and returns it.
    pub(crate) fn ended(&self, job: &Value) -> Value {
        self.tfleet(&format!("job wait {} --json", text(&job["id"]))).json()
    }

    #[track_caller]
    pub(crate) fn succeeded(&self, job: &Value) -> Value {
        let ended = self.ended(job);
        assert_eq!(ended["status"], "succeeded", "{}\n{}", ended["error"], self.job_log(job));
        ended
    }

    pub(crate) fn job_log(&self, job: &Value) -> String {
        self.tfleet(&format!("job logs {}", text(&job["id"]))).all()
    }

    /// Adds a root to the repository's main branch, and returns the commit.
    pub(crate) fn commit(&self, dir: &str, root: &str) -> String {
        static INDEX: Mutex<()> = Mutex::new(());
        let (_held, repository) = (INDEX.lock(), PathBuf::from(setting("TFLEET_REPOSITORY")));
        fs::create_dir_all(repository.join(dir)).unwrap();
        fs::write(repository.join(dir).join("main.tf"), root).unwrap();
        let author = ["-c", "user.name=test", "-c", "user.email=test@example.com"];
        let git = |arguments: &[&str]| {
            run(Command::new("git").current_dir(&repository).args(author).args(arguments)).stdout
        };
        git(&["add", dir]);
        git(&["commit", "--no-gpg-sign", "--allow-empty", "-m", dir]);
        git(&["rev-parse", "HEAD"]).trim().to_owned()
    }

    /// Sends a signed webhook, and returns its job. The same arguments give the same delivery.
    pub(crate) fn webhook(&self, operation: &str, dir: &str) -> Value {
        self.write("secret", setting("TFLEET_WEBHOOK_SECRET"));
        let body =
            json!({"repository": "infra", "operation": operation, "ref": "main", "dir": dir});
        let sender = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/send-webhook.sh");
        let mut send = Command::new(sender);
        send.arg(setting("TFLEET_WEBHOOK_URL")).arg(self.path("secret"));
        run(send.args([format!("{operation}-{dir}"), body.to_string()])).json()
    }

    pub(crate) fn shim(&self, method: &str, path: &str, body: &Value) -> Value {
        http(method, &format!("{}/_shim/{path}", setting("TFLEET_SHIM_URL")), &[], body)
    }

    /// The shim's record of the machine that ran `job`.
    pub(crate) fn machine(&self, job: &Value) -> Value {
        let machines = self.shim("GET", "machines", &Value::Null);
        items(&machines).iter().find(|machine| machine["runner"] == job["runner"]).unwrap().clone()
    }

    /// Waits until both the provider and the control plane are done with the job's machine.
    pub(crate) fn terminated_machine(&self, job: &Value) -> Value {
        poll("the runner is gone", || {
            let runners = self.json("runner list");
            (!column(&runners, "id").contains(&text(&job["runner"]))).then_some(())
        });
        poll("the machine has ended", || {
            Some(self.machine(job))
                .filter(|m| m["running"] == false && m["terminated_by"].is_string())
        })
    }

    /// Runs the engine in the root that deployed the fleet.
    pub(crate) fn terraform(&self, line: &str) -> Ran {
        self.try_terraform(line).exits(0)
    }

    pub(crate) fn try_terraform(&self, line: &str) -> Ran {
        let mut command = Command::new("terraform");
        Running::start(command.args(line.split(' ')).current_dir(setting("TFLEET_DEPLOYMENT")))
            .finish()
    }

    pub(crate) fn outputs(&self) -> Value {
        self.terraform("output -json").json()
    }

    /// Calls `target` of a service that speaks JSON.
    pub(crate) fn aws(&self, service: &str, target: &str, body: &Value) -> Value {
        let kind = format!("content-type: application/x-amz-json-1.{}", u8::from(service != "sqs"));
        let headers = [&*as_the_operator(service), &format!("x-amz-target: {target}"), &kind];
        http("POST", &setting("AWS_ENDPOINT_URL"), &headers, body)
    }

    /// Gets, puts or deletes one of the fleet's secrets, as an admin would.
    pub(crate) fn secret(&self, method: &str, name: &str, value: &str) -> String {
        let uri = self.outputs()["secrets"]["value"].take();
        let url = format!("{}{}/{name}", setting("AWS_ENDPOINT_URL"), &text(&uri)["s3:/".len()..]);
        let mut curl = Command::new("curl");
        curl.args(["--silent", "--show-error", "--fail-with-body", "-X", method, &url]);
        curl.args(["--header", &as_the_operator("s3"), "--header", "content-type: text/plain"]);
        run(curl.args((method == "PUT").then_some(["--data-raw", value]).into_iter().flatten()))
            .stdout
    }

    /// Runs a function as its timer would, and returns its answer.
    pub(crate) fn invoke(&self, name: &str) -> Value {
        let url =
            format!("{}/2015-03-31/functions/{name}/invocations", setting("AWS_ENDPOINT_URL"));
        http(
            "POST",
            &url,
            &[&as_the_operator("lambda"), "content-type: application/json"],
            &json!({}),
        )
    }

    /// The JSON lines in a function's log group.
    pub(crate) fn function_log(&self, group: &Value) -> Vec<Value> {
        let (mut request, mut lines) = (json!({"logGroupName": group}), Vec::new());
        loop {
            let page = self.aws("logs", "Logs_20140328.FilterLogEvents", &request);
            let messages = column(&page["events"], "message").into_iter().flat_map(str::lines);
            lines.extend(messages.filter_map(|line| line.parse::<Value>().ok()));
            if page["nextToken"].is_null() || page["nextToken"] == request["nextToken"] {
                return lines;
            }
            request["nextToken"] = page["nextToken"].clone();
        }
    }

    /// Applies `dir` by webhook, waits until the job's machine is terminated, and returns that
    /// machine.
    pub(crate) fn apply_by_webhook(&self, dir: &str) -> Value {
        self.commit(dir, ECHO);
        let queued = self.webhook("apply", dir);
        assert_eq!(self.webhook("apply", dir)["id"], queued["id"]);
        let job = self.succeeded(&queued);
        assert_eq!((changes(&job), text(&job["outputs"]["value"]["value"])), ([1, 0, 0], "first"));
        let state = self.tfleet(&format!("state pull --workspace {}", text(&job["workspace"])));
        assert_eq!(state.exits(0).json()["resources"][0]["name"], "echo");
        let machine = self.terminated_machine(&job);

        let groups = &self.outputs()["log_groups"]["value"];
        for (function, field, value) in [
            ("webhook", "message", json!("accepted")),
            ("scale-up", "runner", job["runner"].clone()),
            ("api", "runner", job["runner"].clone()),
            ("scale-down", "runner", job["runner"].clone()),
            ("reporter", "tfleet_jobs_succeeded_total", json!(1)),
        ] {
            let tells = |line: &Value| line["job"] == job["id"] && line[field] == value;
            poll(&format!("{function} logs the job"), || {
                self.function_log(&groups[function]).into_iter().find(tells)
            });
        }
        machine
    }
}

/// A resource whose provisioner creates the file `started`, and then waits for the file `go`.
pub(crate) fn gate(fleet: &Fleet, extra: &str) -> String {
    let [started, go] = ["started", "go"].map(|name| fleet.path(name).display().to_string());
    provisioned("gate", &format!("touch {started}; until [ -e {go} ]; do sleep 0.1; done"), extra)
}
