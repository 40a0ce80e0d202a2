//! The five stages. [`Parsed::new`] is parse, and [`Parsed::init`] gives the [`Root`] that can
//! plan, apply and graph.

mod apply;
mod disk;
mod edit;
mod encryption;
pub(crate) mod events;
mod graph;
mod hooks;
mod init;
mod lock;
mod parse;
mod plan;
mod plugin_cache;
mod review;
mod shortcuts;
pub(crate) mod show;
mod state_file;
mod stop;
pub(crate) mod timing;
mod turn;
mod unit;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};

pub use apply::Applied;
pub use edit::Edit;
pub use graph::Graph;
pub use hooks::Site;
pub use parse::{Parsed, Request, hide_credentials};
pub use plan::Planned;
use tfleet_model::{Layout, Problem, ProblemCode, RelativePath, VariableInput};
use tfleet_process::{Exit, Shell};
use tokio::process::Command;

use self::events::Events;
use self::shortcuts::Shortcuts;
use self::unit::Unit;
use crate::backend::Backend;
use crate::config::{Module, Variable};
use crate::engine::{Engine, Feature};
use crate::variables::{Variables, Written};
use crate::{Context, Log, Result};

/// The directory that one job has to itself. A saved plan must come back to the same path.
#[derive(Debug, Clone)]
pub struct WorkDir {
    base: PathBuf,
    layout: Layout,
}

impl WorkDir {
    /// `base` is absolute and free of links.
    pub fn new(base: PathBuf, layout: Layout) -> Self {
        Self { base, layout }
    }

    pub fn base(&self) -> &Path {
        &self.base
    }

    /// Where the bundle or the checkout goes.
    pub fn tree(&self) -> PathBuf {
        self.above_tree().join(&self.layout.tree).components().collect()
    }

    /// It holds the tree, under the names of the directories that were above that.
    pub(crate) fn above_tree(&self) -> PathBuf {
        self.base.join("tree")
    }

    pub(crate) fn root_in_tree(&self) -> &RelativePath {
        &self.layout.dir
    }

    /// The bundle or the saved plan. It stays, to tell what a changed file was before.
    pub fn source_archive(&self) -> PathBuf {
        self.scratch().join("source.tar.zst")
    }

    /// Where that was unpacked. Only a saved plan brings a review.
    pub(crate) fn top_of_archive(&self) -> PathBuf {
        if self.review_file().exists() { self.base.clone() } else { self.tree() }
    }

    /// What a job writes for itself, apart from the user's files and never saved.
    pub fn scratch(&self) -> PathBuf {
        self.base.join("scratch")
    }

    fn plan_file(&self) -> PathBuf {
        self.base.join("plan.tfplan")
    }

    fn review_file(&self) -> PathBuf {
        self.base.join("review.json")
    }

    pub(crate) fn find_root(&self) -> Result<PathBuf> {
        let (tree, dir) = (self.tree(), &self.layout.dir);
        let root = tree
            .join(dir)
            .canonicalize()
            .ok()
            .filter(|root| root.is_dir() && root.starts_with(&tree));
        root.ok_or_else(|| Problem::invalid(format!("the source has no directory `{dir}`")))
    }
}

/// An initialised root.
pub struct Root {
    pub(crate) dir: PathBuf,
    work: WorkDir,
    engine: Engine,
    module: Module,
    backend: Backend,
    variables: Variables,
    var_files: Vec<Written>,
    unit: Option<Unit>,
    /// What a unit gives to init, for whatever is evaluated early.
    early_var_files: Vec<Written>,
    pub(crate) shell: Shell,
    /// What only `plan` has in its environment.
    pub(crate) plan_environment: BTreeMap<OsString, OsString>,
    pub(crate) is_template: bool,
    pub(crate) log: Log,
    /// One of its commands ended with no chance to release a lock.
    cut_off: AtomicBool,
    shortcuts: Shortcuts,
}

impl Root {
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// The file that the engine keeps managed state in; none with the user's own backend.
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

    /// Gives later plans these values, over all others.
    pub(crate) fn overrule(&mut self, values: &[VariableInput]) -> Result<()> {
        let variables = Variables::new(values, BTreeMap::new(), &self.module)?;
        self.var_files.extend(variables.write(&self.work.scratch(), "overruling")?);
        Ok(())
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.shell.command(&self.engine.path);
        command.args(args).current_dir(&self.dir);
        command
    }

    /// A command that takes the variables where the engine has `feature`.
    fn command_with(&self, feature: Feature, args: &[&str]) -> Command {
        let mut command = self.command(args);
        if self.engine.has(feature) {
            command.args(var_file_flags(&self.early_var_files));
            command.args(var_file_flags(&self.var_files));
        }
        command
    }

    /// Runs a command, and logs what it prints. With `answer`, its standard output goes there.
    async fn run(&self, command: Command, answer: Option<&Path>) -> Result<Ran> {
        self.run_in(&self.shell, command, answer).await
    }

    async fn run_in(&self, shell: &Shell, command: Command, answer: Option<&Path>) -> Result<Ran> {
        let stdout = answer.map(|path| File::create(path).doing("write", path)).transpose()?;
        let name =
            command.as_std().get_args().next().unwrap_or_default().to_string_lossy().into_owned();
        let has_secrets = self.module.variables.values().any(Variable::is_secret);
        let mut events = Events::new(&self.log, &self.var_files, has_secrets);
        let exit = shell.run(command, stdout, |line| events.read(line)).await;
        let heard = events.finish();
        let exited = exit.as_ref().is_ok_and(|exit| exit.code().is_some() || exit.status.is_none());
        self.cut_off.fetch_or(!exited || !heard.unfinished.is_empty(), Ordering::Relaxed);
        let exit = exit.doing("run", &self.engine.path)?;
        let name = format!("{} {name}", self.engine.version.kind.binary());
        // A plan with changes exits with 2.
        let has_failed = exit.status.is_some() && !matches!(exit.code(), Some(0 | 2));
        let is_disk_full = has_failed && disk::is_full(&shell.scratch, &heard.errors);
        Ok(Ran { name, exit, heard, is_disk_full })
    }

    /// As [`Root::ask`], for a command that wants only schemas of its providers.
    async fn ask_by_proxy(&self, command: Command, file_name: &str) -> Result<PathBuf> {
        let answer = self.work.scratch().join(file_name);
        self.run_by_proxy(command, Some(&answer), 0).await?.check()?;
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

fn var_file_flags(files: &[Written]) -> impl Iterator<Item = OsString> {
    files.iter().map(|file| flag("-var-file", &file.path))
}

/// A command that has ended.
struct Ran {
    name: String,
    exit: Exit,
    heard: events::Heard,
    is_disk_full: bool,
}

impl Ran {
    fn check(&self) -> Result<()> {
        if self.exit.success() {
            return Ok(());
        }
        if self.is_disk_full {
            return Err(disk::full(&self.name));
        }
        let mut errors = self.heard.errors.clone();
        if errors.len() > 1 {
            // One of init's errors only announces the others.
            errors.retain(|error| !error.summary.contains("encountered problems during init"));
        }
        if errors.is_empty() {
            let last_words =
                self.heard.last_line.as_ref().map(|line| format!(": {line}")).unwrap_or_default();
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
