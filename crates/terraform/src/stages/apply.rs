//! The apply stage.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;

use tfleet_model::{EngineKind, LogKind, Output, PlanOptions};
use tfleet_process::Shell;

use super::plan::{LOCK_TIMEOUT, parallelism_flag};
use super::show::without_secrets;
use super::{Root, var_file_flags};
use crate::Result;
use crate::backend::ERRORED_STATE_FILE;
use crate::engine::Feature;
use crate::mask::sensitive_in_state;

/// How an apply ended. Whatever the result, the state may have changed.
pub struct Applied {
    pub outputs: Result<BTreeMap<String, Output>>,
    /// The engine ended without saving all that it had begun.
    pub cut_off: bool,
}

impl Root {
    /// Where the engine leaves a state that its backend would not take.
    pub fn errored_state_file(&self) -> PathBuf {
        self.dir.join(ERRORED_STATE_FILE)
    }

    /// Applies the plan that [`Root::plan`] made, here or in the job that saved it. All that the
    /// engine prints is also in `transcript`, unmasked.
    pub async fn apply(&self, options: &PlanOptions, transcript: PathBuf) -> Applied {
        let command = match self.apply_command(options) {
            Ok(command) => command,
            Err(problem) => return Applied { outputs: Err(problem), cut_off: false },
        };
        let shell = Shell { transcript: Some(transcript), ..self.shell.clone() };
        let ran = match self.run_in(&shell, command, None).await {
            Ok(ran) => ran,
            Err(problem) => return Applied { outputs: Err(problem), cut_off: true },
        };
        let killed = ran.heard.began_a_resource && !matches!(ran.exit.code(), Some(0 | 1));
        // After a second interrupt it exits with 1, and abandons what it was making.
        let abandoned = !ran.exit.success() && !ran.heard.unfinished.is_empty();
        for address in ran.heard.unfinished.iter().filter(|_| abandoned) {
            self.log
                .write(LogKind::Warning, &format!("{address} may exist: its creation was cut off"));
        }
        // An error may quote a secret that this very apply has made.
        if let Some(state) =
            self.state_file().filter(|_| !ran.exit.success()).and_then(|file| File::open(file).ok())
        {
            self.log.mask(&sensitive_in_state(state));
        }
        let outputs = ran.check().map(|()| without_secrets(ran.heard.outputs));
        Applied { outputs, cut_off: killed || abandoned }
    }

    fn apply_command(&self, options: &PlanOptions) -> Result<tokio::process::Command> {
        let mut command = self.command(&["apply", "-json", "-input=false", LOCK_TIMEOUT]);
        command.args(parallelism_flag(options));
        if self.engine.has(Feature::ApplyVariables) {
            match self.engine.version.kind {
                // It reads the root's own var files again, and objects unless ours overrule them again.
                EngineKind::Tofu => command.args(var_file_flags(&self.var_files)),
                EngineKind::Terraform => {
                    let ephemeral = self.variables.where_ephemeral(true, &self.module)?;
                    command
                        .args(var_file_flags(&ephemeral.write(&self.work.scratch(), "ephemeral")?))
                }
            };
        }
        command.arg(self.work.plan_file());
        Ok(command)
    }
}
