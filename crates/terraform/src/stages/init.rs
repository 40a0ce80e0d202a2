//! The init stage: an engine, providers, modules, the backend and the state.

mod backend_state;

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::Path;

use tfleet_model::Variable;
use tfleet_process::Shell;
use tokio::process::Command;

use super::parse::VARIABLE_PREFIX;
use super::{Parsed, Root, flag, plugin_cache};
use crate::engine::{Engine, Feature};
use crate::files::relative;
use crate::{Context, Loan, Result, Supply, remove_tree};

/// They would send the engine to another state or directory than the job's.
const OVERRIDDEN: [&str; 2] = ["TF_WORKSPACE", "TF_DATA_DIR"];

pub(super) fn automate(shell: &mut Shell) {
    shell.env.retain(|name, _| !OVERRIDDEN.iter().any(|overridden| name == overridden));
    let settings = [("TF_IN_AUTOMATION", "1"), ("TF_INPUT", "0")];
    shell.env.extend(settings.map(|(name, value)| (name.into(), value.into())));
}

impl Parsed {
    /// `state` is a copy of the managed state, if there is one; it is moved into place. Only the
    /// engine's `init` gets the keys and tokens among `kept`.
    pub async fn init(
        self,
        supply: &Supply,
        state: Option<&Path>,
        kept: &[Variable],
    ) -> Result<Root> {
        let Self { dir, work, requirement, module, backend, variables, mut shell, log, .. } = self;
        automate(&mut shell);
        let engine = match &self.unit {
            Some(unit) => unit.engine.clone(),
            None => Engine::find(&requirement, supply, &shell, &log).await?,
        };
        log.info(&format!("Engine: {}", engine.version));

        for (name, value) in &variables.environment {
            shell.env.insert(format!("{VARIABLE_PREFIX}{name}").into(), value.expose().into());
        }
        plugin_cache::make_private(&mut shell, &dir, "plugin-cache")?;
        let var_files = variables.write(&work.scratch(), "given")?;
        let early_var_files = self.early_variables.write(&work.scratch(), "early")?;
        let mut root = Root {
            dir,
            work,
            engine,
            module,
            backend,
            variables,
            var_files,
            unit: self.unit,
            early_var_files,
            shell,
            plan_environment: BTreeMap::new(),
            is_template: false,
            log,
            cut_off: false.into(),
            shortcuts: Default::default(),
        };

        for stray in root.backend.stale_state_files(&root.dir) {
            remove_tree(&stray)?;
        }
        let loan = Loan::new(kept, &root.shell)?;
        let mut command = root.init_command(self.reviewed)?;
        command.envs(&loan.shell.env);
        root.init_with_shortcuts(command, supply, &loan.shell, self.reviewed).await?;
        drop(loan);
        root.select_cli_workspace().await?;
        if let Some(file) = root.state_file() {
            root.place_state(state, &file)?;
        }
        Ok(root)
    }
}

impl Root {
    fn init_command(&self, reviewed: bool) -> Result<Command> {
        let mut command = self.command_with(Feature::EarlyVariables, &["init"]);
        command.args(self.unit.iter().flat_map(|unit| &unit.init.flags));
        command.args(["-input=false", "-no-color"]);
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
        Ok(command)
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
            self.log.mask_state(File::open(state).doing("read", state)?);
            fs::rename(state, file).doing("write", file)?;
        }
        Ok(())
    }
}
