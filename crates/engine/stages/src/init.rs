//! The init stage: an engine, providers, modules, the backend and the state.

pub(crate) mod backend_state;

use crate::FinishedCommand;
use std::collections::BTreeMap;
use std::fs;
use std::fs::File;
use std::path::Path;
use std::path::PathBuf;
use tfleet_cache::copy_command;
use tfleet_types::CliWorkspace;

use tfleet_cache::ToolSources;
use tfleet_files::{Context, relative, remove_tree};
use tfleet_process::Shell;
use tfleet_releases::{Capability, Engine};
use tfleet_types::{Result, Variable};
use tokio::process::Command;

use crate::parse::VARIABLE_PREFIX;
use crate::{CredentialGuard, Parsed, Root, flag, plugin_cache};

/// These variables would point the engine at a state or directory other than the job's.
const OVERRIDDEN: [&str; 2] = ["TF_WORKSPACE", "TF_DATA_DIR"];

pub(crate) fn automate(shell: &mut Shell) {
    shell.env.retain(|name, _| !OVERRIDDEN.iter().any(|overridden| name == overridden));
    let settings = [("TF_IN_AUTOMATION", "1"), ("TF_INPUT", "0")];
    shell.env.extend(settings.map(|(name, value)| (name.into(), value.into())));
}

impl Parsed {
    /// `state` is a copy of the managed state, if there is one; it is moved into place. Only the
    /// engine's `init` gets the keys and tokens among the variables in `kept`.
    pub async fn init(
        self,
        tools: &ToolSources,
        state: Option<&Path>,
        kept: &[Variable],
    ) -> Result<Root> {
        let Self { dir, work, requirement, module, backend, variables, mut shell, log, .. } = self;
        automate(&mut shell);
        let engine = match &self.unit {
            Some(unit) => unit.engine.clone(),
            None => Engine::find(&requirement, tools, &shell, &log).await?,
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
            lock_timeout: std::time::Duration::from_secs(3600),
            log,
            cut_off: false.into(),
            speed_ups: Default::default(),
        };

        for stray in root.backend.stale_state_files(&root.dir) {
            remove_tree(&stray)?;
        }
        if let Some(state) = state {
            root.log.mask_state(File::open(state).doing("read", state)?);
        }
        let for_init = state.filter(|it| !tools.speed_ups || !root.names_every_provider_of(it));
        let shown = root.show_state_to_init(for_init)?;
        let credential_guard = CredentialGuard::new(kept, &root.shell)?;
        let mut command = root.init_command(self.reviewed)?;
        command.envs(&credential_guard.shell.env);
        root.init_with_speed_ups(command, tools, &credential_guard.shell, self.reviewed).await?;
        drop(credential_guard);
        shown.as_deref().map_or(Ok(()), remove_tree)?;
        root.share_schemas(tools).await;
        root.select_cli_workspace().await?;
        if let Some(file) = root.state_file() {
            root.place_state(state, &file)?;
        }
        Ok(root)
    }
}

impl Root {
    fn init_command(&self, reviewed: bool) -> Result<Command> {
        let mut command = self.command_with(Capability::EarlyVariables, &["init"]);
        command.args(self.unit.iter().flat_map(|unit| &unit.init.flags));
        command.args(["-input=false", "-no-color"]);
        if self.engine.has(Capability::InitJson) {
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

    /// Init also installs the providers that only the state still needs, to destroy their resources.
    /// With managed state it runs in the default CLI workspace, so this puts a copy there.
    fn show_state_to_init(&self, state: Option<&Path>) -> Result<Option<PathBuf>> {
        let mut backend = self.backend.clone();
        backend.set_cli_workspace(CliWorkspace::default());
        let Some((state, copy)) = state.zip(backend.managed_state_file(&self.dir)) else {
            return Ok(None);
        };
        fs::create_dir_all(copy.parent().unwrap_or(&self.dir))
            .and_then(|()| fs::copy(state, &copy))
            .doing("write", &copy)?;
        Ok(Some(copy))
    }

    /// With the user's own backend, init runs in the job's CLI workspace, for the same reason. It
    /// fails if that does not exist yet.
    pub(crate) async fn run_init(&self, init: Command) -> Result<FinishedCommand> {
        let name = self.backend.cli_workspace();
        if self.has_own_backend() && !name.is_default() {
            let mut selected = copy_command(&init);
            selected.env("TF_WORKSPACE", name.as_str());
            let ran = self.run(selected, None).await?;
            if !ran.command_output.lacks_workspace {
                return Ok(ran);
            }
        }
        self.run(init, None).await
    }

    async fn select_cli_workspace(&mut self) -> Result<()> {
        let name = self.backend.cli_workspace().clone();
        if name.is_default() {
            return Ok(());
        }
        if self.backend.remote().is_some() {
            let args = ["workspace", "select", "-no-color", "-or-create"];
            let mut command = self.command_with(Capability::BackendVariables, &args);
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
            fs::rename(state, file).doing("write", file)?;
        }
        Ok(())
    }
}
