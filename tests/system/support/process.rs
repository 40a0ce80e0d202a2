//! Running commands, and checking their output.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use serde_json::Value;
use tempfile::NamedTempFile;

use super::{assert_has, wait_for, wait_until};

/// A command that has ended.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}", self.all());
        self
    }

    /// Asserts that the command failed and printed `cause` on standard error.
    #[track_caller]
    pub(crate) fn fails(self, cause: &str) -> Self {
        let failed = self.exits(1);
        assert_has(&failed.stderr, cause);
        failed
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}:\n{}", self.all()))
    }

    pub(crate) fn all(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }
}

/// A command in a process group of its own, as a shell would start it.
pub(crate) struct Running {
    child: Child,
    output: [NamedTempFile; 2],
}

impl Running {
    pub(crate) fn start(command: &mut Command) -> Self {
        let output = [(); 2].map(|()| NamedTempFile::new().unwrap());
        command.stdout(output[0].reopen().unwrap()).stderr(output[1].reopen().unwrap());
        Self { child: command.process_group(0).spawn().unwrap(), output }
    }

    fn so_far(&self, code: Option<i32>) -> Ran {
        let read =
            |file: &NamedTempFile| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        Ran { code, stdout: read(&self.output[0]), stderr: read(&self.output[1]) }
    }

    /// Waits until the command has printed `part`, and returns all its output so far.
    #[track_caller]
    pub(crate) fn wait_to_see(&mut self, part: &str) -> String {
        self.wait_for(part, |printed| printed.contains(part))
    }

    #[track_caller]
    pub(crate) fn wait_for(&mut self, what: &str, is_in: impl Fn(&str) -> bool) -> String {
        wait_until(what, || {
            self.child.try_wait().unwrap().is_some() || is_in(&self.so_far(None).all())
        });
        let printed = self.so_far(None).all();
        assert!(is_in(&printed), "{what:?} is not in:\n{printed}");
        printed
    }

    pub(crate) fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    pub(crate) fn press_ctrl_c(&self) {
        killpg(self.pid(), Signal::SIGINT).unwrap();
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    #[track_caller]
    pub(crate) fn finish(mut self) -> Ran {
        let status = wait_for("the command ends", || self.child.try_wait().unwrap());
        self.so_far(status.code())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
        if std::thread::panicking() {
            eprintln!("a command had printed:\n{}", self.so_far(None).all());
        }
    }
}
