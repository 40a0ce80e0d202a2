//! A job's five stages. [`Parsed::new`] runs parse, and [`Parsed::init`] returns the [`Root`] that
//! runs plan, apply and graph.

#[cfg(any(test, feature = "properties"))]
pub mod properties;
pub mod recovery;

mod apply;
mod cli_config;
mod commands;
mod disk;
mod edit;
mod encryption;
mod engine_call;
pub(crate) mod events;
mod fingerprint;
mod git_credentials;
mod graph;
mod hooks;
mod importable;
mod init;
mod lock;
mod parse;
mod plan;
mod plugin_cache;
mod rehearsal;
mod repository_top;
mod review;
pub(crate) mod show;
mod speed_ups;
mod state_file;
mod stop;
mod summaries;
mod unit;
mod variables;
mod verification;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use tfleet_cache::copy_command;
use tfleet_types::Diagnostic;

pub use apply::Applied;
pub use edit::Edit;
pub use fingerprint::fingerprint;
pub use fingerprint::portable_fingerprint;
pub use git_credentials::CredentialGuard;
pub use graph::Graph;
pub use hooks::HookContext;
pub use parse::{CloudMode, Parsed, Request, hide_credentials};
pub use plan::reads::{Place, RemoteState};
pub use plan::{Planned, mask_secrets_of_plan};
pub use rehearsal::prepare_rehearsal;
use tfleet_files::{Context, WorkDir};
use tfleet_hcl::backend::Backend;
use tfleet_hcl::{Module, Variable};
use tfleet_log::Log;
use tfleet_process::{Exit, Shell};
use tfleet_releases::{Capability, Engine};
use tfleet_types::{Problem, ProblemCode, Result, VariableInput};
use tokio::process::Command;

use crate::events::Events;
use crate::speed_ups::SpeedUps;
use crate::unit::Unit;
use crate::variables::{Variables, WrittenVarFile};

/// An initialised root.
pub struct Root {
    pub dir: PathBuf,
    work: WorkDir,
    engine: Engine,
    module: Module,
    backend: Backend,
    variables: Variables,
    var_files: Vec<WrittenVarFile>,
    unit: Option<Unit>,
    /// The variables that a Terragrunt unit passes to init, for expressions evaluated early.
    early_var_files: Vec<WrittenVarFile>,
    pub shell: Shell,
    /// Environment variables that only `plan` gets.
    pub plan_environment: BTreeMap<OsString, OsString>,
    pub is_template: bool,
    /// How long a change waits for the lock of the user's own backend.
    pub lock_timeout: Duration,
    pub log: Log,
    /// An engine command ended without a chance to release the backend's lock.
    cut_off: AtomicBool,
    speed_ups: SpeedUps,
}

impl Root {
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// The file in which the engine keeps managed state, or `None` if the root has its own backend.
    pub fn state_file(&self) -> Option<PathBuf> {
        self.backend.managed_state_file(&self.dir)
    }

    /// Whether the backend may have been left locked.
    pub fn was_cut_off(&self) -> bool {
        self.cut_off.load(Ordering::Relaxed)
    }

    pub fn has_own_backend(&self) -> bool {
        self.backend.remote().is_some()
    }

    /// Sets variables for later plans, overriding all other values.
    pub fn override_variables(&mut self, values: &[VariableInput]) -> Result<()> {
        let variables = Variables::new(values, BTreeMap::new(), &self.module)?;
        self.var_files.extend(variables.write(&self.work.scratch(), "overruling")?);
        Ok(())
    }

    fn lock_timeout_flag(&self) -> String {
        format!("-lock-timeout={}ms", self.lock_timeout.as_millis())
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.shell.command(&self.engine.path);
        command.args(args).current_dir(&self.dir);
        command
    }

    /// Builds a command, and adds the var files if the engine has `feature`.
    fn command_with(&self, feature: Capability, args: &[&str]) -> Command {
        let mut command = self.command(args);
        if self.engine.has(feature) {
            command.args(var_file_flags(&self.early_var_files));
            command.args(var_file_flags(&self.var_files));
        }
        command
    }

    /// Runs a command, and logs what it prints. With `answer`, its standard output goes there.
    async fn run(&self, command: Command, answer: Option<&Path>) -> Result<FinishedCommand> {
        self.run_in(&self.shell, command, answer).await
    }

    async fn run_in(
        &self,
        shell: &Shell,
        command: Command,
        answer: Option<&Path>,
    ) -> Result<FinishedCommand> {
        let stdout = answer.map(|path| File::create(path).doing("write", path)).transpose()?;
        let name =
            command.as_std().get_args().next().unwrap_or_default().to_string_lossy().into_owned();
        let has_secrets = self.module.variables.values().any(Variable::is_secret);
        let mut events = Events::new(&self.log, &self.var_files, has_secrets);
        let exit = shell.run(command, stdout, |line| events.read(line)).await;
        let command_output = events.finish();
        let exited = exit.as_ref().is_ok_and(|exit| exit.code().is_some() || exit.status.is_none());
        self.cut_off.fetch_or(!exited || !command_output.unfinished.is_empty(), Ordering::Relaxed);
        let exit = exit.doing("run", &self.engine.path)?;
        let name = format!("{} {name}", self.engine.version.kind.binary());
        // A plan with changes exits with 2.
        let has_failed = exit.status.is_some() && !matches!(exit.code(), Some(0 | 2));
        let is_disk_full = has_failed && disk::is_full(&shell.scratch, &command_output.errors);
        Ok(FinishedCommand { name, exit, command_output, is_disk_full })
    }

    /// As [`Root::ask`], through the provider proxy, for a command that needs only
    /// provider schemas.
    async fn capture_by_proxy(&self, command: Command, file_name: &str) -> Result<PathBuf> {
        let answer = self.work.scratch().join(file_name);
        self.run_by_proxy(|| copy_command(&command), Some(&answer), 0).await?.check()?;
        Ok(answer)
    }

    /// Runs a command that must succeed, and returns the file with its standard output.
    async fn ask(&self, command: Command, file_name: &str) -> Result<PathBuf> {
        let answer = self.work.scratch().join(file_name);
        self.run(command, Some(&answer)).await?.check()?;
        Ok(answer)
    }
}

fn flag(name: &str, path: &Path) -> OsString {
    OsString::from_iter([name.as_ref(), "=".as_ref(), path.as_os_str()])
}

fn var_file_flags(files: &[WrittenVarFile]) -> impl Iterator<Item = OsString> {
    files.iter().map(|file| flag("-var-file", &file.path))
}

/// A command that has ended.
struct FinishedCommand {
    name: String,
    exit: Exit,
    command_output: events::CommandOutput,
    is_disk_full: bool,
}

impl FinishedCommand {
    /// The errors that have one of these phrases. Both are in lower case.
    fn errors_with(&self, phrases: &[&str]) -> impl Iterator<Item = String> {
        let text = |it: &Diagnostic| {
            format!("{} {}", it.summary, it.detail).replace('\n', " ").to_lowercase()
        };
        self.command_output
            .errors
            .iter()
            .map(text)
            .filter(|text| phrases.iter().any(|it| text.contains(it)))
    }

    fn check(&self) -> Result<()> {
        if self.exit.success() {
            return Ok(());
        }
        if self.is_disk_full {
            return Err(disk::full(&self.name));
        }
        let mut errors = self.command_output.errors.clone();
        if errors.len() > 1 {
            // Init adds an error that only announces the other errors.
            errors.retain(|error| !error.summary.contains("encountered problems during init"));
        }
        if errors.is_empty() {
            let last_words = self
                .command_output
                .last_line
                .as_ref()
                .map(|line| format!(": {line}"))
                .unwrap_or_default();
            return Err(Problem::failed(format!(
                "`{}` failed ({}){last_words}",
                self.name, self.exit
            ))
            .hint("the job's log has all that it printed"));
        }
        let hint = events::hint(&errors);
        Err(Problem::diagnosed(ProblemCode::Failed, errors).hint(hint))
    }
}
