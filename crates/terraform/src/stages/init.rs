//! The init stage: an engine, providers, modules, the backend and the state.

use std::fs::{self, File};
use std::path::Path;

use tfleet_model::{Problem, StateHeader, WorkspaceName, limits};

use super::parse::VARIABLE_PREFIX;
use super::{Parsed, Root, flag, plugin_cache};
use crate::engine::{Engine, Feature, Supply};
use crate::files::{read_bytes, relative};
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
        let mut root =
            Root { dir, work, engine, module, backend, variables, var_files, shell, log };

        for stray in root.backend.stale_state_files(&root.dir) {
            remove_tree(&stray)?;
        }
        root.run_init(self.reviewed).await?;
        root.select_cli_workspace().await?;
        match root.state_file() {
            Some(file) => root.place_state(state, &file)?,
            None => root.check_moved(self.moving_from).await?,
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

    /// A root that has just gained a backend must not start there from nothing.
    async fn check_moved(&self, from: Option<WorkspaceName>) -> Result<()> {
        let Some(workspace) = from else { return Ok(()) };
        let pull = self.command_with(Feature::BackendVariables, &["state", "pull"]);
        let pulled = self.ask(pull, "pulled.tfstate").await?;
        let state = read_bytes(&pulled, limits::STATE_BYTES)?;
        if StateHeader::parse(&state).is_ok_and(|state| state.may_hold_resources()) {
            return Ok(());
        }
        Err(Problem::conflict(format!(
            "the root's backend is empty, and workspace `{workspace}` has resources in its managed state"
        ))
        .hint(format!("move them: `tfleet state pull --workspace {workspace} | terraform state push -`")))
    }
}
