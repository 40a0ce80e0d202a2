//! Takes a Terragrunt unit through the stages.
//!
//! Parse starts `terragrunt run -- plan`, or `apply` for a saved plan, and pauses it when it calls
//! `init`. By then Terragrunt has assembled the module, and the unit is like any other root.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tfleet_files::remove_tree;
use tfleet_hcl::backend::Initialized;
use tfleet_hcl::{Module, Unparsed};
use tfleet_log::Log;
use tfleet_process::Shell;
use tfleet_releases as engine;
use tfleet_releases::{Engine, Requirement};
use tfleet_terragrunt::arguments::{Arguments, check_flag};
use tfleet_terragrunt::cache::Snapshot;
use tfleet_terragrunt::dependencies::Dependencies;
use tfleet_terragrunt::session::{Launcher, Session};
use tfleet_terragrunt::stand_in::Call;
use tfleet_terragrunt::{CACHE_DIR, PROGRAM, check_no_stray_state, disk};
use tfleet_types::{CliWorkspace, EngineKind, Inputs, PlanMode, Problem, Result, VariableKind};

use crate::init::automate;
use crate::parse::{Request, VARIABLE_PREFIX};
use crate::review::SavedPlan;
use crate::variables::Variables;
use crate::{CredentialGuard, hide_credentials, plugin_cache, repository_top as repository};

pub(crate) type Environment = BTreeMap<OsString, OsString>;

pub(crate) struct Unit {
    pub(crate) engine: Engine,
    pub(crate) launcher: Launcher,
    pub(crate) init: Arguments,
    /// The variables that Terragrunt added to init's environment. Its later calls may differ.
    pub env: Environment,
    /// The Terragrunt run, paused at its `init` call until the plan or the apply resumes it.
    pub(crate) session: Mutex<Option<Session>>,
    /// A copy of the Terragrunt cache that came with a saved plan.
    pub(crate) snapshot: Option<Snapshot>,
    pub(crate) record: Mutex<UnitRecord>,
}

/// What a unit's apply needs to know about its plan.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct UnitRecord {
    /// Where the engine runs.
    pub dir: PathBuf,
    repository: PathBuf,
    destroys: bool,
    pub(crate) dependencies: Dependencies,
    /// The variables from `extra_arguments`, without the ephemeral ones.
    pub variables: Variables,
}

impl UnitRecord {
    /// The exact command matters: Terragrunt picks hooks and mocks by it, and checks
    /// `prevent_destroy`.
    pub(crate) fn plan_command(&self) -> &'static [&'static str] {
        if self.destroys { &["plan", "-destroy"] } else { &["plan"] }
    }

    pub(crate) fn apply_command(&self) -> &'static [&'static str] {
        if self.destroys { &["destroy"] } else { &["apply"] }
    }
}

impl Unit {
    /// Has Terragrunt prepare the unit in `home`, and adds its inputs to `shell`.
    pub(crate) async fn open(
        home: &Path,
        request: &Request<'_>,
        review: Option<&SavedPlan>,
        shell: &mut Shell,
        log: &Log,
    ) -> Result<Self> {
        let program = tfleet_process::program_on_path(PROGRAM, shell).ok_or_else(|| {
            Problem::failed("the directory is a Terragrunt unit, and `terragrunt` is not on PATH")
                .hint("put Terragrunt 1.0 or later on the runner's PATH")
        })?;
        let (tree, saved) = (request.work.tree(), review.and_then(|it| it.unit.as_ref()));
        let mut record = saved.cloned().unwrap_or_else(|| UnitRecord {
            dir: PathBuf::new(),
            repository: repository::top_around(home, &tree),
            destroys: request.mode == PlanMode::Destroy,
            dependencies: Dependencies::default(),
            variables: Variables::default(),
        });
        let snapshot = saved.map(|_| Snapshot::take(home, &shell.scratch)).transpose()?;
        if saved.is_none() {
            let shown_as = request.work.root_in_tree().as_ref();
            check_no_stray_state((home, shown_as), request.workspace, &request.known_states())?;
            remove_tree(&home.join(CACHE_DIR))?;
        }
        repository::make(&record.repository)?;

        let engine_request = EngineRequest::new(home, &record.repository, request, review, shell);
        let find =
            async |more| Engine::find(&engine_request.with(more)?, request.tools, shell, log).await;
        let mut engine = find(Vec::new()).await?;
        let mut launcher = Launcher {
            program,
            engine: engine.path.clone(),
            unit: home.to_owned(),
            tree: tree.clone(),
            shell: shell_of_terragrunt(shell, home, request, review)?,
            log: log.clone(),
            planned_outputs: request.dependency_outputs.clone(),
        };
        // Terragrunt needs credentials to fetch the sources of the unit and its dependencies. It
        // has fetched them by the time that it calls `init`.
        let credential_guard = CredentialGuard::new(request.kept, &launcher.shell)?;
        let command = if saved.is_some() { record.apply_command() } else { record.plan_command() };
        let start = |it: &Launcher| {
            Launcher { shell: credential_guard.shell.clone(), ..it.clone() }.start(command)
        };
        let mut session = start(&launcher)?;
        let mut call = session.until("init").await?;
        if saved.is_none() {
            // The module's version constraints can be read only now that it is assembled.
            let constraints = constraints_of(&call.dir, &engine, shell).await?;
            let fitting = find(constraints).await?;
            if fitting.path != engine.path {
                launcher.engine.clone_from(&fitting.path);
                (engine, session) = (fitting, start(&launcher)?);
                call = session.until("init").await?;
            }
            record.dir.clone_from(&call.dir);
        }
        snapshot.as_ref().map(Snapshot::restore).transpose()?;
        let mut init = Arguments::read(&call.args, &[], &call.dir)?;
        let added = checked_additions(&call, session.env(), &record.dir, request.cli_workspace)?;
        match saved {
            Some(saved) => {
                init.forbid_upgrade();
                session.dependencies.check_same_as(&saved.dependencies)?;
            }
            None => record.dependencies = session.dependencies.clone(),
        }
        shell.env.extend(added.clone());
        hide_credentials(shell, log);
        let (session, record) = (Mutex::new(Some(session)), Mutex::new(record));
        Ok(Self { engine, launcher, init, env: added, session, snapshot, record })
    }

    pub(crate) fn dir(&self) -> PathBuf {
        self.record.lock().dir.clone()
    }

    /// Returns the job's inputs, with the backend settings from `remote_state` placed first.
    pub(crate) fn complete<'a>(unit: Option<&Self>, inputs: &'a Inputs) -> Cow<'a, Inputs> {
        let Some(unit) = unit else { return Cow::Borrowed(inputs) };
        let backend_config = [&*unit.init.backend_config, &inputs.backend_config].concat();
        Cow::Owned(Inputs { backend_config, ..inputs.clone() })
    }
}

/// The version constraints of the module in `dir`. A syntax error is reported by `engine`.
async fn constraints_of(dir: &Path, engine: &Engine, shell: &Shell) -> Result<Vec<String>> {
    let kind = engine.version.kind;
    let problem = match Module::load_root(dir, kind).and_then(|it| it.constraints(dir, kind)) {
        Ok(constraints) => return Ok(constraints),
        Err(problem) => problem,
    };
    Err(match Unparsed::behind(&problem, dir, &Inputs::default()) {
        Some(file) => file.diagnose(problem, shell.command(&engine.path), &shell.scratch).await,
        None => problem,
    })
}

/// What is known about the required engine before Terragrunt has assembled the module.
struct EngineRequest<'a> {
    kind: EngineKind,
    constraint: Option<String>,
    home: &'a Path,
    request: &'a Request<'a>,
    review: Option<&'a SavedPlan>,
}

impl<'a> EngineRequest<'a> {
    fn new(
        home: &'a Path,
        repository: &Path,
        request: &'a Request<'a>,
        review: Option<&'a SavedPlan>,
        shell: &Shell,
    ) -> Self {
        let (tree, references) = (request.work.tree(), disk::references(home, repository));
        let named = shell.var("TG_TF_PATH").map(|path| path.to_string_lossy().into_owned());
        let named = named.or(references.terraform_binary);
        let kind = review.map(|it| it.engine.kind).or(request.engine).unwrap_or_else(|| {
            engine::default_kind_of_unit(home, &tree, named.as_deref(), request.last_engine, shell)
        });
        Self { kind, constraint: references.version_constraint, home, request, review }
    }

    fn with(&self, mut constraints: Vec<String>) -> Result<Requirement> {
        if let Some(review) = self.review {
            return Ok(Requirement::same_as(&review.engine));
        }
        constraints.extend(self.constraint.clone());
        Requirement::new(self.kind, &constraints, self.request.pin(self.kind, self.home)?)
    }
}

/// Terragrunt's shell. As in a run by hand, it has the job's `TF_VAR_` values and CLI workspace.
fn shell_of_terragrunt(
    shell: &Shell,
    home: &Path,
    request: &Request<'_>,
    review: Option<&SavedPlan>,
) -> Result<Shell> {
    let mut shell = shell.clone();
    automate(&mut shell);
    plugin_cache::make_private(&mut shell, home, "plugin-cache-of-dependencies")?;
    let kept = request.kept.iter().filter(|it| it.id.kind == VariableKind::Terraform);
    let planned = review.into_iter().flat_map(|review| &review.variables.environment);
    let values = kept.map(|it| (&it.id.name, &it.value));
    for (name, value) in values.chain(&request.inputs.environment_variables).chain(planned) {
        shell.env.insert(format!("{VARIABLE_PREFIX}{name}").into(), value.expose().into());
    }
    if !request.cli_workspace.is_default() {
        shell.env.insert("TF_WORKSPACE".into(), request.cli_workspace.as_str().into());
    }
    Ok(shell)
}

/// Returns the variables that `call` adds to Terragrunt's `own` environment. Refuses a call that
/// would point the engine away from `dir` or from the job's state.
pub(crate) fn checked_additions(
    call: &Call,
    own: &Environment,
    dir: &Path,
    cli_workspace: &CliWorkspace,
) -> Result<Environment> {
    if call.dir != dir {
        return Err(Problem::conflict("the unit's `source` is not the one that was planned").hint(
            "plan again, and make sure that `source` does not depend on the command or the runner",
        ));
    }
    let added = call.additions_to(own);
    let mut chosen = Initialized::read(&dir.join(".terraform"))?.cli_workspace;
    for (name, value) in added.iter().map(|(k, v)| (k.to_string_lossy(), v.to_string_lossy())) {
        if name == "TF_WORKSPACE" {
            chosen = Some(value.into_owned());
        } else if name == "TF_DATA_DIR" {
            return Err(Problem::invalid("the unit sets TF_DATA_DIR, which tfleet cannot pass on")
                .hint("remove it from `env_vars`"));
        } else if name.starts_with("TF_CLI_ARGS") {
            let words = shlex::split(&value).unwrap_or_default();
            words.iter().filter(|it| it.starts_with('-')).try_for_each(|it| check_flag(it))?;
        }
    }
    match chosen.filter(|chosen| chosen != cli_workspace.as_str()) {
        Some(chosen) => Err(Problem::invalid(format!(
            "the unit selects the CLI workspace `{chosen}`, and the job is for `{cli_workspace}`"
        ))
        .hint(format!("give the job --cli-workspace {chosen}"))),
        None => Ok(added),
    }
}
