//! Runs the hooks from the server's config in a root.

use std::collections::VecDeque;
use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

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

    /// `facts` become environment variables, so no user-chosen name is pasted into a script.
    pub async fn run(&self, hook: &HookCall, facts: &[(&str, &str)]) -> Result<()> {
        let (name, timeout) = (&hook.name, Duration::from_millis(hook.timeout_ms));
        self.log.info(&format!("Hook: {name}"));
        let mut command = self.shell.command("sh");
        command.args(["-e", "-c", &hook.run]).envs(facts.iter().copied()).current_dir(&self.dir);

        let (mut cut, mut last_lines) = (SplitSecret::default(), VecDeque::new());
        let running = self.shell.run(command, None, |line| {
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
        Err(Problem::new(code, format!("hook `{name}` {fault}{}", said.trim_end())).hint(
            "the hook is defined in the server's config; the job's log has all that it printed",
        ))
    }
}
