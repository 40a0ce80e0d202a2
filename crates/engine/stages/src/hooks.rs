//! Runs the hooks from the server's config, and the custom steps of a repository's workflow.

use crate::hide_credentials;
use std::collections::BTreeMap;
use std::collections::VecDeque;
use std::ffi::OsString;
use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;
use tfleet_files::read_text;
use tfleet_types::CustomWorkflow;
use tfleet_types::StepAction;
use tfleet_types::StepPoint;
use tfleet_types::limits;
use tokio::process::Command;

use tfleet_config::HookCall;
use tfleet_files::Context;
use tfleet_log::Log;
use tfleet_log::mask::SplitSecret;
use tfleet_process::Shell;
use tfleet_types::{LogKind, Problem, ProblemCode, Result, format_duration, shorten};

use crate::{Root, WorkDir};

/// How many of a failed hook's last lines are quoted in the error.
const LAST_LINES: usize = 12;

impl Root {
    /// Masks the state's sensitive values, including those that only became known in the apply.
    pub async fn hide_secrets_of_state(&self) -> Result<()> {
        let state = self.pull_state_file().await?;
        self.log.mask_state(File::open(&state).doing("read", &state)?);
        Ok(())
    }
}

/// Where hooks run, and with what environment.
pub struct HookContext {
    dir: PathBuf,
    shell: Shell,
    log: Log,
}

impl HookContext {
    /// For hooks that run before init.
    pub fn in_source(work: &WorkDir, shell: &Shell, log: &Log) -> Result<Self> {
        Ok(Self { dir: work.find_root()?, shell: shell.clone(), log: log.clone() })
    }

    /// For hooks that run after init. They get the engine's environment, so that they can call it.
    pub fn in_root(root: &Root) -> Self {
        let (mut shell, plan) = (root.shell.clone(), root.plan_json_file());
        shell.env.insert("TFLEET_ENGINE".into(), root.engine.path.clone().into());
        shell.env.extend(plan.exists().then(|| ("TFLEET_PLAN_JSON".into(), plan.into())));
        Self { dir: root.dir.clone(), shell, log: root.log.clone() }
    }

    /// For a workflow's steps after init. They get a copy of the plan, so that none can change what
    /// is applied.
    pub fn for_steps(root: &Root) -> Result<Self> {
        let (mut context, plan) = (Self::in_root(root), root.work.plan_file());
        let copy = root.work.scratch().join("copy.tfplan");
        if plan.exists() {
            std::fs::copy(&plan, &copy).doing("copy", &plan)?;
        }
        let engine = root.engine.path.parent().unwrap_or(&root.dir).as_os_str();
        let path =
            OsString::from_iter([engine, ":".as_ref(), root.shell.var("PATH").unwrap_or_default()]);
        let env = &mut context.shell.env;
        env.insert("PATH".into(), path);
        env.insert("PLANFILE".into(), copy.into());
        env.insert("SHOWFILE".into(), root.plan_json_file().into());
        env.insert(
            "ATLANTIS_TERRAFORM_VERSION".into(),
            root.engine.version.version.to_string().into(),
        );
        Ok(context)
    }

    /// `facts` become environment variables, so no user-chosen name is pasted into a script.
    pub async fn run(&self, hook: &HookCall, facts: &[(&str, &str)]) -> Result<()> {
        let (name, timeout) = (&hook.name, Duration::from_millis(hook.timeout_ms));
        self.log.info(&format!("Hook: {name}"));
        let mut command = self.shell.command("sh");
        command.args(["-e", "-c", &hook.run]).envs(facts.iter().copied());
        self.run_script(&format!("hook `{name}`"), command, None, timeout).await.map_err(|problem| {
            problem.hint("the hook is defined in the server's config; the job's log has all that it printed")
        })
    }

    /// Runs the steps of `workflow` at `point`, or with `only_env` those that set a variable. Returns
    /// the variables, which the later steps and the engine get. The job's timeout bounds each step.
    pub async fn run_steps(
        &self,
        workflow: &CustomWorkflow,
        point: StepPoint,
        only_env: bool,
    ) -> Result<BTreeMap<OsString, OsString>> {
        let mut set = BTreeMap::<OsString, OsString>::new();
        for step in workflow.steps.iter().filter(|step| step.when == point) {
            let run = async |script: &str, stdout| {
                let mut command = self.shell.command("sh");
                command
                    .args(["-c", script])
                    .envs(&workflow.environment)
                    .env("DIR", &self.dir)
                    .envs(&set);
                self.run_script("a step of the workflow", command, stdout, Duration::MAX).await
            };
            let (name, value) = match &step.action {
                StepAction::Run { .. } if only_env => continue,
                StepAction::Run { command } => {
                    self.log.info(&format!(
                        "Step: {}",
                        shorten(command.lines().next().unwrap_or_default(), 100)
                    ));
                    run(command, None).await?;
                    continue;
                }
                StepAction::SetEnv { name, value } => (name, value.clone()),
                StepAction::SetEnvFrom { name, command } => {
                    let path = self.shell.scratch.join("step-output");
                    run(command, Some(File::create(&path).doing("write", &path)?)).await?;
                    (
                        name,
                        read_text(&path, limits::VARIABLE_BYTES)?.trim_end_matches('\n').to_owned(),
                    )
                }
            };
            set.insert(name.into(), value.into());
            hide_credentials(&Shell { env: set.clone(), ..self.shell.clone() }, &self.log);
        }
        Ok(set)
    }

    async fn run_script(
        &self,
        what: &str,
        mut command: Command,
        stdout: Option<File>,
        timeout: Duration,
    ) -> Result<()> {
        command.current_dir(&self.dir);

        let (mut cut, mut last_lines) = (SplitSecret::default(), VecDeque::new());
        let running = self.shell.run(command, stdout, |line| {
            let line = self.log.clean_next(&mut cut, line);
            self.log.write_clean(LogKind::Info, &line);
            if last_lines.len() == LAST_LINES {
                last_lines.pop_front();
            }
            last_lines.push_back(shorten(&line, 200));
        });
        let (code, fault) = match tokio::time::timeout(timeout, running).await {
            Ok(exit) => match exit.doing("run", "sh".as_ref())? {
                exit if exit.success() => return Ok(()),
                exit => (ProblemCode::Failed, format!("failed ({exit})")),
            },
            Err(_) => {
                (ProblemCode::TimedOut, format!("timed out after {}", format_duration(timeout)))
            }
        };
        let said: String = last_lines.iter().flat_map(|line| ["\n", line]).collect();
        Err(Problem::new(code, format!("{what} {fault}{}", said.trim_end())))
    }
}
