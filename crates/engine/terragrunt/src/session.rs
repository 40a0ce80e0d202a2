//! Drives one run of Terragrunt, from one engine call to the next.

use crate::dependencies::replace_outputs;
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use tfleet_types::PlannedOutput;

use tfleet_files::Context;
use tfleet_log::Log;
use tfleet_process::{Exit, Lines, Shell};
use tfleet_types::{Problem, Result, shorten};
use tokio::task::JoinSet;

use crate::dependencies::Dependencies;
use crate::output::Output;
use crate::stand_in::{Call, Mailbox, POLL};
use crate::{CACHE_DIR, has_unit_file};

/// This flag is new in Terragrunt 1.0, so it serves as a version check. Some builds do not report
/// their version, and versions before 1.0 create state buckets without asking.
const FLAG_OF_1_0: &str = "--no-tips";
const FLAGS: [&str; 6] = [
    FLAG_OF_1_0,
    "--tf-forward-stdout",
    "--log-format=json",
    "--log-level=warn",
    "--no-auto-retry",
    "--no-auto-provider-cache-dir",
];
/// `TG_` or `TERRAGRUNT_` variables that would make Terragrunt run other units, bypass the
/// stand-in, answer yes to prompts, or write outside the job's directory.
const DROPPED_SETTINGS: [&str; 20] = [
    "ALL",
    "AUTO_INIT",
    "BACKEND_BOOTSTRAP",
    "CONFIG",
    "CTX_HOOK_NAME",
    "DEPENDENCY_FETCH_OUTPUT_FROM_STATE",
    "DOWNLOAD",
    "DOWNLOAD_DIR",
    "EXPERIMENT",
    "EXPERIMENTAL_ENGINE",
    "EXPERIMENT_MODE",
    "FETCH_DEPENDENCY_OUTPUT_FROM_STATE",
    "FILTER",
    "FILTER_AFFECTED",
    "GRAPH",
    "NON_INTERACTIVE",
    "NO_AUTO_INIT",
    "PROVIDER_CACHE",
    "SOURCE_UPDATE",
    "WORKING_DIR",
];
const STDERR_BYTES: usize = 16 * 1024;

fn is_dropped(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    let setting = name.strip_prefix("TG_").or_else(|| name.strip_prefix("TERRAGRUNT_"));
    setting.is_some_and(|it| DROPPED_SETTINGS.contains(&it) || it.starts_with("LOG_"))
}

/// Everything needed to start Terragrunt in a unit.
#[derive(Clone)]
pub struct Launcher {
    pub program: PathBuf,
    pub engine: PathBuf,
    pub unit: PathBuf,
    pub tree: PathBuf,
    pub shell: Shell,
    pub log: Log,
    /// For a preview, the planned outputs of dependencies, by their paths from the unit.
    pub planned_outputs: BTreeMap<PathBuf, BTreeMap<String, PlannedOutput>>,
}

/// A running Terragrunt. Dropping the session kills Terragrunt and its hooks.
pub struct Session {
    running: JoinSet<io::Result<Exit>>,
    launcher: Launcher,
    mailbox: Mailbox,
    /// The unit's own engine call, whose answer Terragrunt is waiting for.
    waiting: Option<Call>,
    transcript: Option<Lines>,
    output: Output,
    /// False until the unit's module is read, since only the module says which inputs are secret.
    are_secrets_masked: bool,
    pub dependencies: Dependencies,
}

impl Launcher {
    /// Starts `terragrunt run -- ARGS`. It has no standard input, so any prompt fails.
    pub fn start(mut self, args: &[&str]) -> Result<Session> {
        self.shell.env.retain(|name, _| !is_dropped(name));
        let mailbox = Mailbox::new(&self.shell.scratch, &self.engine)?;
        let mut command = self.shell.command(&self.program);
        command.arg("run").args(FLAGS).arg("--tf-path").arg(mailbox.stand_in());
        command.arg("--").args(args).current_dir(&self.unit);

        let shell = Shell { transcript: Some(transcript_file(&mailbox)), ..self.shell.clone() };
        let mut running = JoinSet::new();
        running.spawn(async move { shell.run(command, None, |_| {}).await });
        Ok(Session {
            running,
            mailbox,
            waiting: None,
            transcript: None,
            output: Output::new(self.log.clone(), self.tree.clone()),
            are_secrets_masked: false,
            dependencies: Dependencies::default(),
            launcher: self,
        })
    }

    async fn is_too_old(&self) -> bool {
        let (mut command, mut is_new) = (self.shell.command(&self.program), false);
        command.arg("--help").current_dir(&self.shell.scratch);
        let exit = self.shell.run(command, None, |line| is_new |= line.contains(FLAG_OF_1_0)).await;
        exit.is_ok_and(Exit::success) && !is_new
    }

    /// The unit in whose cache `dir` lies.
    fn unit_of<'a>(&self, dir: &'a Path) -> Option<&'a Path> {
        let caches = dir.ancestors().filter(|it| it.ends_with(CACHE_DIR));
        let units = caches.filter_map(Path::parent).filter(|it| it.starts_with(&self.tree));
        units.last().filter(|unit| has_unit_file(unit))
    }
}

fn transcript_file(mailbox: &Mailbox) -> PathBuf {
    mailbox.dir().join("transcript")
}

impl Session {
    /// Lets Terragrunt continue until it calls `verb` in the unit, and returns that call. Any call
    /// that is still waiting is answered as a success.
    pub async fn until(&mut self, verb: &str) -> Result<Call> {
        loop {
            self.waiting.take().map_or(Ok(()), |call| call.answer(true, String::new()))?;
            match self.next_call().await? {
                Some(call) if call.verb() == verb => return Ok(self.waiting.insert(call).clone()),
                // Terragrunt cannot tell that a root without providers is
                // initialised, and asks again.
                Some(call) if call.verb() == "init" => self.waiting = Some(call),
                _ => {
                    let message = format!("Terragrunt did not run `{verb}`");
                    return Err(Problem::failed(message).hint("see if the unit is `exclude`d"));
                }
            }
        }
    }

    /// Starts logging hook output. Call this once the unit's secrets are masked.
    pub fn log_hooks(&mut self) {
        self.are_secrets_masked = true;
    }

    /// The environment that Terragrunt itself was given.
    pub fn env(&self) -> &BTreeMap<OsString, OsString> {
        &self.launcher.shell.env
    }

    /// Answers the waiting call, and lets Terragrunt run its last hooks. Another engine call would
    /// be a retry, so it ends the session.
    pub async fn finish(mut self, failure: Option<&Problem>) -> Result<()> {
        self.output.echo = failure.map(|problem| {
            let details = problem.diagnostics.iter().map(|it| format!("{it}\n"));
            std::iter::once(format!("{}\n", problem.message)).chain(details.skip(1)).collect()
        });
        let said = self.output.echo.clone().unwrap_or_default();
        self.waiting.take().map_or(Ok(()), |call| call.answer(failure.is_none(), said))?;
        self.next_call().await.map(drop)
    }

    /// Waits for the next engine call in the unit itself. Returns `None` if Terragrunt succeeds.
    async fn next_call(&mut self) -> Result<Option<Call>> {
        loop {
            if let Some(ended) = self.running.try_join_next() {
                let exit = ended.map_err(io::Error::other).flatten();
                return self.end(exit.doing("run", &self.launcher.program)?).await.map(|()| None);
            }
            let call = self.mailbox.take()?;
            if self.are_secrets_masked {
                self.read_output()?;
            }
            let Some(call) = call else {
                tokio::time::sleep(POLL).await;
                continue;
            };
            match (call.verb(), self.launcher.unit_of(&call.dir)) {
                ("-version" | "--version" | "version", _) => self.run(call, None).await?,
                (_, Some(unit)) if unit == self.launcher.unit => return Ok(Some(call)),
                ("init", Some(_)) => self.run(call, None).await?,
                ("output", Some(unit)) => {
                    let name = tfleet_files::relative(&self.launcher.unit, unit);
                    self.run(call, Some(&name)).await?;
                }
                _ => {
                    return Err(Problem::invalid(format!(
                        "Terragrunt works in {}, which is not the cache of a unit in the source",
                        call.dir.display()
                    ))
                    .hint("remove `download_dir`; each job has a cache of its own"));
                }
            }
        }
    }

    /// Runs a call unchanged. Calls run one at a time, since they share a provider cache.
    async fn run(&mut self, call: Call, outputs_of: Option<&Path>) -> Result<()> {
        let Launcher { engine, shell, log, .. } = &self.launcher;
        let mut command = tokio::process::Command::new(engine);
        command.args(&call.args).current_dir(&call.dir).env_clear().envs(call.env.clone());
        // Otherwise `version` waits for an online update check.
        command.env("CHECKPOINT_DISABLE", "1");
        let (answer, mut stderr) = (call.stdout_file(), String::new());
        let stdout = File::create(&answer).doing("write", &answer)?;
        let keep = |line: &str| {
            if stderr.len() < STDERR_BYTES {
                stderr += &shorten(&log.clean(line), STDERR_BYTES);
                stderr.push('\n');
            }
        };
        let success = shell.run(command, Some(stdout), keep).await.doing("run", engine)?.success();
        if let Some(name) = outputs_of.filter(|_| success) {
            if let Some(planned) = self.launcher.planned_outputs.get(name) {
                replace_outputs(&answer, planned)?;
            }
            self.dependencies.admit(name, &call.dir, &answer, log)?;
        }
        call.answer(success, stderr)
    }

    fn read_output(&mut self) -> Result<()> {
        let path = transcript_file(&self.mailbox);
        if self.transcript.is_none() {
            self.transcript = File::open(&path).ok().map(Lines::new);
        }
        let Some(lines) = &mut self.transcript else { return Ok(()) };
        let mut read = |line: &str| self.output.read(line, self.are_secrets_masked);
        // Read a bounded amount, or a hook that never stops printing could not be canceled.
        for _ in 0..256 {
            if !lines.read_some(&mut read).doing("read", &path)? {
                break;
            }
        }
        Ok(())
    }

    async fn end(&mut self, exit: Exit) -> Result<()> {
        self.read_output()?;
        if let Some(lines) = self.transcript.take() {
            let mut read = |line: &str| self.output.read(line, self.are_secrets_masked);
            lines.finish(&mut read).await.doing("read", self.mailbox.dir())?;
        }
        if exit.success() {
            return Ok(());
        }
        if !self.are_secrets_masked && self.launcher.is_too_old().await {
            let message = format!("{} is older than 1.0", self.launcher.program.display());
            return Err(Problem::failed(message).hint("put Terragrunt 1.0 or later on PATH"));
        }
        let words = self.output.last_words().map(|it| format!(": {it}")).unwrap_or_default();
        Err(Problem::failed(format!("`terragrunt` failed ({exit}){words}"))
            .hint("the job's log has its errors in full"))
    }
}
