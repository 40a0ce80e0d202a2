//! Runs a job's commands, streams their output, and stops them on request.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill, killpg};
use nix::unistd::Pid;
use tempfile::NamedTempFile;
use tokio::process::Command;
use tokio::sync::watch;
use tokio::time::Instant;

use crate::{Lines, orphans};

const OUTPUT_POLL: Duration = Duration::from_millis(25);

/// How to stop a running command.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stop {
    /// Sends one SIGINT, then SIGKILL if the command outlasts the grace period.
    Interrupt,
    Kill,
}

/// How a command ended.
#[derive(Debug, Clone, Copy)]
pub struct Exit {
    /// `None` if the job was stopped before the command started.
    pub status: Option<ExitStatus>,
}

impl Exit {
    /// Returns `None` if a signal ended the command, or it never started.
    pub fn code(self) -> Option<i32> {
        self.status?.code()
    }

    pub fn success(self) -> bool {
        self.code() == Some(0)
    }
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.status {
            Some(status) => status.fmt(f),
            None => f.write_str("stopped before it began"),
        }
    }
}

/// Runs one job's commands, with the job's environment and stop signal.
#[derive(Clone)]
pub struct Shell {
    /// The whole environment; nothing else is inherited.
    pub env: BTreeMap<OsString, OsString>,
    pub stop: watch::Receiver<Option<Stop>>,
    /// How long an interrupted command has before it is killed.
    pub grace: Duration,
    /// Where output is kept while a command runs.
    pub scratch: PathBuf,
    /// A path at which to hard-link the output, so that it survives if this process dies.
    pub transcript: Option<PathBuf>,
}

/// A process group that is killed when this is dropped.
pub(crate) struct Group(pub(crate) Pid);

impl Drop for Group {
    fn drop(&mut self) {
        // It fails only when the group is empty already.
        let _ = killpg(self.0, Signal::SIGKILL);
    }
}

impl Shell {
    pub fn var(&self, name: &str) -> Option<&OsStr> {
        self.env.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env);
        command
    }

    /// Resolves once the job is told to stop.
    pub async fn stopped(&self) {
        if self.stop.clone().wait_for(Option::is_some).await.is_err() {
            std::future::pending().await
        }
    }

    /// Runs `command` to completion, calling `on_line` for each line of output. If `stdout` is
    /// given, only stderr goes to `on_line`.
    pub async fn run(
        &self,
        mut command: Command,
        stdout: Option<File>,
        mut on_line: impl FnMut(&str),
    ) -> io::Result<Exit> {
        let mut stop = self.stop.clone();
        if stop.borrow_and_update().is_some() {
            return Ok(Exit { status: None });
        }
        // A file, never a pipe: if we died, a broken pipe would kill the engine mid-resource.
        let output = NamedTempFile::new_in(&self.scratch)?;
        if let Some(transcript) = &self.transcript {
            // The transcript is only a fallback, so a failure here is ignored.
            let _ = std::fs::hard_link(output.path(), transcript);
        }
        let errors = File::options().append(true).open(output.path())?;
        let stdout = stdout.map_or_else(|| errors.try_clone(), Ok)?;
        let mut lines = Lines::new(output.reopen()?);
        command.stdin(Stdio::null()).stdout(stdout).stderr(errors).process_group(0);
        let (mut child, _awaited) = orphans::spawn(&mut command)?;
        let leader = child.id().and_then(crate::family::pid).ok_or(io::ErrorKind::NotFound)?;
        let group = Group(leader);

        let mut kill_at = None;
        let status = loop {
            let pause = if lines.read_some(&mut on_line)? { Duration::ZERO } else { OUTPUT_POLL };
            tokio::select! {
                status = child.wait() => break status?,
                Ok(()) = stop.changed() => {}
                () = tokio::time::sleep(pause) => {}
            }
            orphans::reap();
            let order = *stop.borrow_and_update();
            if order == Some(Stop::Kill) || kill_at.is_some_and(|at| at <= Instant::now()) {
                let _ = killpg(group.0, Signal::SIGKILL);
            } else if order.is_some() && kill_at.is_none() {
                // Signal only the command, which stops its own children, and only once: a second
                // interrupt would make an engine exit without saving its state.
                let _ = kill(leader, Signal::SIGINT);
                kill_at =
                    Some(Instant::now() + self.grace.min(Duration::from_secs(u32::MAX.into())));
            }
        };
        drop(group);
        lines.finish(&mut on_line).await?;
        Ok(Exit { status: Some(status) })
    }
}
