//! The plan stage.

mod outputs;
mod preview;
pub(crate) mod reads;
pub(crate) mod remote_state;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use tfleet_files::read_text;
use tfleet_types::PlannedOutput;
use tfleet_types::limits;

use tfleet_files::{Context, read_json};
use tfleet_process::Lines;
use tfleet_releases::Capability;
use tfleet_types::{
    ANY_RESOURCE, LogKind, Output, PlanMode, PlanOptions, PlanSummary, PlannedChange, Replacement,
    Resource, Result, fit_addresses,
};

use crate::engine_call::EngineCall;
use crate::show::without_secrets;
use crate::{Root, flag, show, var_file_flags};
use tfleet_cache::copy_command;

/// The exit code of `-detailed-exitcode` when there are changes, even to outputs alone.
const HAS_CHANGES: i32 = 2;
const PLAN_JSON: &str = "plan.json";

/// The result of the plan stage.
pub struct Planned {
    pub summary: PlanSummary,
    pub replacements: Vec<Replacement>,
    pub changes: Vec<PlannedChange>,
    /// A description of each replacement that could lose data, not yet masked.
    pub losses: Vec<String>,
    pub outputs: BTreeMap<String, Output>,
    /// The outputs that change, with their secrets.
    pub changed_outputs: BTreeMap<String, PlannedOutput>,
    /// The engine's plan JSON, which holds secrets in clear.
    pub json: PathBuf,
    /// The engine's human-readable diff, masked.
    pub diff: PathBuf,
    pub resources: Vec<Resource>,
    /// The plan removes addresses from the state, and so from the engine's graph.
    pub(crate) drops_addresses: bool,
    pub(crate) secrets: Vec<serde_json::Value>,
}

impl Root {
    /// Makes a plan. It waits for the backend's lock if `locks`, and otherwise takes none.
    pub async fn plan(&self, options: &PlanOptions, locks: bool) -> Result<Planned> {
        if !options.excludes.is_empty() {
            self.require(
                Capability::Exclude,
                "-exclude",
                "use --target, or OpenTofu 1.9 or later",
            )?;
        }
        let engine_call = self.begin_plan_call().await?;
        let planned = self.plan_in(&engine_call, options, locks).await;
        engine_call.end(planned).await
    }

    async fn plan_in(
        &self,
        engine_call: &EngineCall,
        options: &PlanOptions,
        locks: bool,
    ) -> Result<Planned> {
        let plan_file = self.work.plan_file();
        let mut command = engine_call.command(self, "plan");
        command.args(["-json", "-input=false", "-detailed-exitcode"]);
        command.args(var_file_flags(&engine_call.variables.write(&self.work.scratch(), "unit")?));
        command.arg(if locks { self.lock_timeout_flag() } else { "-lock=false".into() });
        command.args(
            options
                .generate_config
                .then(|| flag("-generate-config-out", &self.generated_config_file())),
        );
        command.arg(flag("-out", &plan_file)).args(var_file_flags(&self.var_files));
        command.args(plan_flags(options)).envs(&self.plan_environment);
        let attempt = || {
            // The engine refuses to overwrite what an earlier attempt has generated.
            let _ = std::fs::remove_file(self.generated_config_file());
            copy_command(&command)
        };
        let ran = self.run_plan(attempt).await?;
        self.speed_ups.plan_ended.notify_one();
        let has_changes = ran.exit.code() == Some(HAS_CHANGES)
            && ran.command_output.errors.is_empty()
            && plan_file.exists();
        if !has_changes {
            ran.check()?;
        }

        let (json, text) =
            tokio::join!(self.show_plan_json(), self.show_plan("-no-color", "plan.txt"));
        let json = json?;
        let plan: show::Plan = read_json(&json)?;
        self.log.mask_marked(plan.secrets());

        let mut summary = plan.summary(has_changes);
        summary.daily_cost = summary.daily_cost.saturating_add(plan.declared_cost()?);
        summary.ephemeral_variables =
            self.variables.ephemeral_names(&self.module)?.into_iter().collect();
        let changed_outputs =
            if plan.changes_outputs() { outputs::changed(&json)? } else { BTreeMap::new() };
        summary.changed_outputs = changed_outputs.keys().cloned().collect();
        summary.unknown_outputs = changed_outputs
            .iter()
            .filter(|(_, it)| !it.is_known())
            .map(|(name, _)| name.clone())
            .collect();
        if self.is_template {
            let (mut listed, is_all) =
                fit_addresses(plan.destroyed().map(|address| self.log.clean_address(address)));
            listed.extend((!is_all).then(|| ANY_RESOURCE.to_owned()));
            summary.destroyed = listed;
        }
        let values = match options.mode {
            PlanMode::RefreshOnly => &plan.prior_state.values,
            _ => &plan.planned_values,
        };
        Ok(Planned {
            summary,
            changed_outputs,
            replacements: plan.replacements(),
            changes: plan.changes(),
            losses: plan.losses(),
            outputs: without_secrets(plan.planned_values.outputs.clone()),
            resources: values.resources(),
            drops_addresses: plan.drops_addresses(),
            secrets: plan.secrets().cloned().collect(),
            diff: self.publish_diff(&text?).await?,
            json,
        })
    }

    fn generated_config_file(&self) -> PathBuf {
        self.work.scratch().join("generated.tf")
    }

    /// The configuration that the plan generated, masked. The engine writes it even if the plan fails.
    pub fn generated_config(&self) -> Result<Option<String>> {
        let file = self.generated_config_file();
        let text =
            file.exists().then(|| read_text(&file, limits::CONFIG_FILE_BYTES)).transpose()?;
        Ok(text.map(|text| text.lines().map(|line| self.log.clean(line) + "\n").collect()))
    }

    pub async fn show_plan_json(&self) -> Result<PathBuf> {
        self.show_plan("-json", PLAN_JSON).await
    }

    /// The file exists once [`Root::show_plan_json`] has run.
    pub(crate) fn plan_json_file(&self) -> PathBuf {
        self.work.scratch().join(PLAN_JSON)
    }

    pub(crate) async fn show_plan(&self, format: &str, file_name: &str) -> Result<PathBuf> {
        let mut command = self.command_with(Capability::EarlyVariables, &["show", format]);
        command.arg(self.work.plan_file());
        self.capture_by_proxy(command, file_name).await
    }

    /// Copies the engine's diff, masked, to the log and to a file.
    pub(crate) async fn publish_diff(&self, shown: &Path) -> Result<PathBuf> {
        let path = self.work.scratch().join("plan.diff");
        let mut file = BufWriter::new(File::create(&path).doing("write", &path)?);
        let mut written = Ok(());
        let mut publish = |line: &str| {
            let (public, rest) = if is_heading(line) { (line, "") } else { ("", line) };
            let line = self.log.clean_after(public, rest);
            self.log.write_clean(LogKind::Diff, &line);
            if written.is_ok() {
                written = writeln!(file, "{line}");
            }
        };
        Lines::new(File::open(shown).doing("read", shown)?)
            .finish(&mut publish)
            .await
            .doing("read", shown)?;
        written.and_then(|()| file.flush()).doing("write", &path)?;
        Ok(path)
    }
}

/// Whether a line of the diff names a resource and its action. Values are indented further.
pub(crate) fn is_heading(line: &str) -> bool {
    let block = line.get(4..).filter(|_| !line.contains(" = ")).unwrap_or_default();
    line.starts_with("  # ") && !line.starts_with("  # (")
        || line.starts_with("Plan: ")
        || ["resource \"", "data \""].iter().any(|start| block.starts_with(start))
}

/// Has `log` mask the values that a plan's JSON marks as sensitive.
pub fn mask_secrets_of_plan(json: &str, log: &tfleet_log::Log) -> Result<()> {
    // Serde's own message could quote a secret.
    let plan: show::Plan = serde_json::from_str(json)
        .map_err(|_| tfleet_types::Problem::invalid("that is not the JSON of a plan"))?;
    log.mask_marked(plan.secrets());
    Ok(())
}

fn plan_flags(options: &PlanOptions) -> Vec<String> {
    let switches = [
        (options.mode == PlanMode::Destroy, "-destroy"),
        (options.mode == PlanMode::RefreshOnly, "-refresh-only"),
        (options.skip_refresh, "-refresh=false"),
    ];
    let switches = switches.into_iter().filter(|(on, _)| *on).map(|(_, flag)| flag.to_owned());
    switches
        .chain(options.targets.iter().map(|address| format!("-target={address}")))
        .chain(options.excludes.iter().map(|address| format!("-exclude={address}")))
        .chain(options.replace.iter().map(|address| format!("-replace={address}")))
        .chain(parallelism_flag(options))
        .collect()
}

pub(crate) fn parallelism_flag(options: &PlanOptions) -> Option<String> {
    options.parallelism.map(|limit| format!("-parallelism={limit}"))
}
