//! The apply stage.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;

use tfleet_files::read_json;
use tfleet_hcl::backend::ERRORED_STATE_FILE;
use tfleet_process::Shell;
use tfleet_releases::Capability;
use tfleet_types::{Changes, EngineKind, LogKind, Output, PlanOptions, Problem, Result};
use tokio::process::Command;
use tokio::sync::watch;

use crate::disk::is_lost_state;
use crate::engine_call::EngineCall;
use crate::plan::parallelism_flag;
use crate::show::without_secrets;
use crate::stop::interrupt_first;
use crate::{FinishedCommand, Root, var_file_flags};

/// How an apply ended. Whatever the result, the state may have changed.
pub struct Applied {
    pub outputs: Result<BTreeMap<String, Output>>,
    /// The engine ended without saving every change that it had begun.
    pub cut_off: bool,
    pub finished: Changes,
}

impl Applied {
    fn failed(problem: Problem, cut_off: bool) -> Self {
        Self { outputs: Err(problem), cut_off, finished: Changes::default() }
    }
}

impl Root {
    /// The file where the engine writes a state that it could not save to its backend.
    pub fn errored_state_file(&self) -> PathBuf {
        self.dir.join(ERRORED_STATE_FILE)
    }

    /// Applies the plan that [`Root::plan`] made, in this job or an earlier one. The engine's
    /// output is also written to `transcript`, unmasked.
    pub async fn apply(&self, options: &PlanOptions, transcript: PathBuf) -> Applied {
        let engine_call = match self.begin_apply_call().await {
            Ok(engine_call) => engine_call,
            Err(problem) => return Applied::failed(problem, false),
        };
        let Applied { mut outputs, cut_off, finished } =
            self.apply_in(&engine_call, options, transcript).await;
        // The unit's Terragrunt hooks may print secrets that the apply has just created.
        if self.unit.is_some() && outputs.is_ok() {
            outputs = self.hide_secrets_of_state().await.and(outputs);
        }
        Applied { outputs: engine_call.end(outputs).await, cut_off, finished }
    }

    async fn apply_in(
        &self,
        engine_call: &EngineCall,
        options: &PlanOptions,
        transcript: PathBuf,
    ) -> Applied {
        let command = match self.apply_command(engine_call, options) {
            Ok(command) => command,
            Err(problem) => return Applied::failed(problem, false),
        };
        let (proxy, command) = self
            .proxy_for_apply(&command)
            .await
            .map_or((None, command), |(proxy, it)| (Some(proxy), it));
        let ran = self.run_apply(command, transcript).await;
        if let Some(proxy) = proxy
            && !proxy.end().await
        {
            self.log.write(
                LogKind::Warning,
                "A provider ended unexpectedly; set TF_LOG=error to see what it prints",
            );
        }
        let ran = match ran {
            Ok(ran) => ran,
            Err(problem) => return Applied::failed(problem, true),
        };
        let killed = ran.command_output.began_a_resource && !matches!(ran.exit.code(), Some(0 | 1));
        // After a second interrupt the engine exits with 1, and abandons unfinished resources.
        let abandoned = !ran.exit.success() && !ran.command_output.unfinished.is_empty();
        for address in ran.command_output.unfinished.iter().filter(|_| abandoned) {
            self.log
                .write(LogKind::Warning, &format!("{address} may exist: its creation was cut off"));
        }
        // An error or an output may hold a secret that this apply has just created.
        if let Some(state) = self.state_file().and_then(|file| File::open(file).ok()) {
            self.log.mask_state(state);
        }
        // On a full disk the engine may have no room to report a lost state. With managed state,
        // the caller sees the damage in the state file.
        let unsaved = ran.command_output.errors.iter().any(is_lost_state)
            || ran.is_disk_full && self.has_own_backend();
        let cut_off = killed || abandoned || unsaved;
        Applied {
            finished: ran.command_output.finished,
            outputs: self.outputs_after(ran).await,
            cut_off,
        }
    }

    async fn run_apply(&self, command: Command, transcript: PathBuf) -> Result<FinishedCommand> {
        let mut shell = Shell { transcript: Some(transcript), ..self.shell.clone() };
        if self.engine.version.kind == EngineKind::Terraform && !self.has_own_backend() {
            return self.run_in(&shell, command, None).await;
        }
        let to_engine = watch::Sender::new(*shell.stop.borrow());
        let orders = std::mem::replace(&mut shell.stop, to_engine.subscribe());
        tokio::select! {
            ran = self.run_in(&shell, command, None) => ran,
            never = interrupt_first(orders, to_engine) => match never {},
        }
    }

    /// Collects the outputs. The apply is already done, so a failure to read them fails nothing;
    /// the outputs are left out or hidden instead.
    async fn outputs_after(&self, ran: FinishedCommand) -> Result<BTreeMap<String, Output>> {
        ran.check()?;
        let mut outputs = ran.command_output.outputs;
        if ran.command_output.missed_outputs {
            let file = self.outputs_in_clear().await;
            outputs = file.and_then(|file| read_json(&file)).unwrap_or_default();
        }
        if outputs.values().any(|output| !output.sensitive)
            && (self.has_own_backend() || self.may_encrypt())
            && let Err(problem) = self.hide_secrets_of_state().await
        {
            let warning = format!("Outputs are hidden, since the state was not read: {problem}");
            self.log.write(LogKind::Warning, &warning);
            outputs.values_mut().for_each(|output| output.sensitive = true);
        }
        Ok(without_secrets(outputs))
    }

    /// Returns a file with the result of `output -json`, including sensitive values.
    pub async fn outputs_in_clear(&self) -> Result<PathBuf> {
        let command = self.command_with(Capability::EarlyVariables, &["output", "-json"]);
        self.capture_by_proxy(command, "outputs.json").await
    }

    fn apply_command(&self, engine_call: &EngineCall, options: &PlanOptions) -> Result<Command> {
        let mut command = engine_call.command(self, "apply");
        command
            .args(["-json", "-input=false", &self.lock_timeout_flag()])
            .args(parallelism_flag(options));
        if self.engine.has(Capability::ApplyVariables) {
            for (variables, name) in [(&engine_call.variables, "unit"), (&self.variables, "given")]
            {
                let variables = match self.engine.version.kind {
                    // OpenTofu rereads the root's var files, and fails unless ours override them.
                    EngineKind::Tofu => variables,
                    EngineKind::Terraform => &variables.where_ephemeral(true, &self.module)?,
                };
                command.args(var_file_flags(&variables.write(&self.work.scratch(), name)?));
            }
        }
        command.arg(self.work.plan_file());
        Ok(command)
    }
}
