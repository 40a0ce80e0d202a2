//! The init stage: an engine, providers, modules, the backend and the state.

use std::fs::{self, File};
use std::path::Path;

use tfleet_model::StateHeader;

use super::parse::VARIABLE_PREFIX;
use super::{Parsed, Root, flag, plugin_cache};
use crate::engine::{Engine, Feature, Supply};
use crate::files::relative;
use crate::mask::sensitive_in_state;
use crate::{Context, Result, remove_tree};

/// They would send the engine to another state or directory than the job's.
const OVERRIDDEN: [&str; 2] = ["TF_WORKSPACE", "TF_DATA_DIR"];

impl Parsed {
    /// `state` is a copy of the managed state, if there is one; it is moved into place.
    pub async fn init(self, supply: &Supply, state: Option<&Path>) -> Result<Root> {
        let Self { dir, work, requirement, module, backend, variables, mut shell, log, .. } = self;
        shell.env.retain(|name, _| !OVERRIDDEN.iter().any(|overridden| name == overridden));
        shell.env.extend(
            [("TF_IN_AUTOMATION", "1"), ("TF_INPUT", "0")].map(|(k, v)| (k.into(), v.into())),
        );
        let engine = Engine::find(&requirement, supply, &shell, &log).await?;
        log.info(&format!("Engine: {}", engine.version));

        for (name, value) in &variables.environment {
            shell.env.insert(format!("{VARIABLE_PREFIX}{name}").into(), value.expose().into());
        }
        plugin_cache::make_private(&mut shell, &dir)?;
        let var_files = variables.write(&work.scratch(), "given")?;
        let mut root = Root {
            dir,
            work,
            engine,
            module,
            backend,
            variables,
            var_files,
            shell,
            log,
            cut_off: false.into(),
        };

        for stray in root.backend.stale_state_files(&root.dir) {
            remove_tree(&stray)?;
        }
        root.run_init(self.reviewed).await?;
        root.select_cli_workspace().await?;
        if let Some(file) = root.state_file() {
            root.place_state(state, &file)?;
        }
        if let Some(refusal) = self.if_empty
            && !root.backend_has_resources().await?
        {
            return Err(refusal);
        }
        Ok(root)
    }
}

impl Root {
    async fn run_init(&self, reviewed: bool) -> Result<()> {
        let mut command =
            self.command_with(Feature::EarlyVariables, &["init", "-input=false", "-no-color"]);
        if self.engine.has(Feature::InitJson) {
            command.arg("-json");
        }
        if reviewed {
            // The modules came with the plan, and the lock file pins its providers.
            command.args(["-get=false", "-lockfile=readonly"]);
        }
        let settings =
            self.backend.prepare_init(&self.dir, &relative(&self.dir, &self.work.scratch()))?;
        command.args(settings.iter().map(|setting| flag("-backend-config", setting)));
        self.run(command, None).await?.check()
    }

    /// After init, which fails on a remote backend when `TF_WORKSPACE` names a new workspace.
    async fn select_cli_workspace(&mut self) -> Result<()> {
        let name = self.backend.cli_workspace().clone();
        if name.is_default() {
            return Ok(());
        }
        if self.backend.remote().is_some() {
            let args = ["workspace", "select", "-no-color", "-or-create"];
            let mut command = self.command_with(Feature::BackendVariables, &args);
            command.arg(name.as_str());
            self.run(command, None).await?.check()?;
        }
        self.shell.env.insert("TF_WORKSPACE".into(), name.as_str().into());
        Ok(())
    }

    fn place_state(&self, state: Option<&Path>, file: &Path) -> Result<()> {
        let dir = file.parent().unwrap_or(&self.dir);
        fs::create_dir_all(dir).doing("make", dir)?;
        if let Some(state) = state {
            self.log.mask(&sensitive_in_state(File::open(state).doing("read", state)?));
            fs::rename(state, file).doing("write", file)?;
        }
        Ok(())
    }

    async fn backend_has_resources(&self) -> Result<bool> {
        let state = self.pull_state().await?;
        Ok(StateHeader::parse(&state).is_ok_and(|state| state.may_hold_resources()))
    }
}
