//! Helpers that the whole-system tests share.

mod aws;
mod cloud;
mod cluster;
mod front;
mod hcp;
mod layers;
mod policies;
mod pools;
mod process;
mod provisioners;
mod recovery;
mod registry;
mod sandbox;
mod server;
#[allow(dead_code, reason = "for the tests of several servers")]
mod services;

use std::path::PathBuf;
use std::time::{Duration, Instant};

pub(crate) use aws::aws_provider;
pub(crate) use cloud::Block;
pub(crate) use cluster::Cluster;
pub(crate) use front::Front;
pub(crate) use hcp::Hcp;
pub(crate) use layers::{NETWORK, cloud_state, local_state, passing_on, reading};
pub(crate) use policies::{conftest_messages, corpus_policies, mock_plans};
pub(crate) use pools::Isolation;
pub(crate) use process::{Ran, Running};
pub(crate) use provisioners::provisioners_said;
pub(crate) use recovery::{Victim, instances};
pub(crate) use registry::Registry;
pub(crate) use sandbox::Sandbox;
use serde_json::Value;
pub(crate) use server::{Server, block_on, serve_locally};
#[allow(unused_imports, reason = "for the tests of several servers")]
pub(crate) use services::{ObjectStore, Postgres};

/// One installed engine.
#[derive(Clone, Copy)]
pub(crate) struct Engine {
    pub(crate) binary: &'static str,
    tool_set: &'static str,
}

pub(crate) const TERRAFORM: Engine = Engine { binary: "terraform", tool_set: "engines" };
pub(crate) const TOFU: Engine = Engine { binary: "tofu", tool_set: "engines" };
pub(crate) const OLD_TERRAFORM: Engine = Engine { binary: "terraform", tool_set: "oldest-engines" };
pub(crate) const OLD_TOFU: Engine = Engine { binary: "tofu", tool_set: "oldest-engines" };

impl Engine {
    pub(crate) fn path(self) -> PathBuf {
        tool(&format!("{}/bin/{}", self.tool_set, self.binary))
    }
}

/// Makes a test of `fn name(Engine)` for the current Terraform and OpenTofu.
macro_rules! on_both_engines {
    ($($name:ident),+ $(,)?) => { $(on_engines!($name: terraform = TERRAFORM, tofu = TOFU);)+ };
}

/// Like [`on_both_engines`], but also for the oldest tested version of each engine.
macro_rules! on_all_engines {
    ($($name:ident),+ $(,)?) => {
        $(on_engines!($name: terraform = TERRAFORM, tofu = TOFU,
            #[ignore = "`make test-all` runs it"] old_terraform = OLD_TERRAFORM,
            #[ignore = "`make test-all` runs it"] old_tofu = OLD_TOFU);)+
    };
}

/// Like [`on_all_engines`], but `make test` runs the old versions too, since their protocols differ.
macro_rules! on_all_engines_in_ci {
    ($($name:ident),+ $(,)?) => {
        $(on_engines!($name: terraform = TERRAFORM, tofu = TOFU,
            old_terraform = OLD_TERRAFORM, old_tofu = OLD_TOFU);)+
    };
}

macro_rules! on_engines {
    ($name:ident: $($(#[$attribute:meta])* $test:ident = $engine:ident),+) => {
        mod $name {
            $(
                #[test]
                $(#[$attribute])*
                fn $test() {
                    super::$name(crate::support::$engine);
                }
            )+
        }
    };
}

pub(crate) fn tool(path: &str) -> PathBuf {
    let default = || std::env::home_dir().unwrap().join(".cache/tfleet/tools");
    let path = std::env::var_os("TFLEET_TOOLS").map_or_else(default, PathBuf::from).join(path);
    assert!(path.exists(), "{} is missing; `make tools` installs it", path.display());
    path
}

pub(crate) fn on_path(name: &str) -> PathBuf {
    let path = std::env::var_os("PATH").unwrap();
    let found = std::env::split_paths(&path).map(|dir| dir.join(name)).find(|file| file.is_file());
    found.unwrap_or_else(|| panic!("the tests need `{name}` on PATH"))
}

/// This only turns a hang into a failure. A job on an emulator takes minutes on a slow core.
const PATIENCE: Duration = Duration::from_secs(600);

/// Polls until `found` gives something.
#[track_caller]
pub(crate) fn wait_for<T>(what: &str, mut found: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = found() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub(crate) fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

#[track_caller]
pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("not a string: {value}"))
}

#[track_caller]
pub(crate) fn items(value: &Value) -> &[Value] {
    value.as_array().unwrap_or_else(|| panic!("not an array: {value}"))
}

/// The string `field` of each item.
#[track_caller]
pub(crate) fn column<'a>(list: &'a Value, field: &str) -> Vec<&'a str> {
    items(list).iter().map(|item| text(&item[field])).collect()
}

/// A job's (add, change, destroy).
pub(crate) fn changes(job: &Value) -> [u64; 3] {
    ["add", "change", "destroy"].map(|kind| job["changes"][kind].as_u64().unwrap())
}

#[track_caller]
pub(crate) fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// A resource that runs `command` when it is made.
pub(crate) fn provisioned(name: &str, command: &str, extra: &str) -> String {
    let command = Value::from(command);
    format!(
        "resource \"terraform_data\" \"{name}\" {{\n{extra}\nprovisioner \"local-exec\" {{ command = {command} }}\n}}\n"
    )
}

/// A root with one resource, whose input is the variable `value` and is also its output.
pub(crate) const ECHO: &str = r#"
variable "value" { default = "first" }
resource "terraform_data" "echo" { input = var.value }
output "value" { value = terraform_data.echo.output }
"#;
