//! The parse stage: reads and validates what it can before the engine runs in the root.

use std::collections::BTreeMap;
use std::path::Path;
use std::path::PathBuf;
use tfleet_hcl::version_files::Pin;
use tfleet_types::PlannedOutput;
use tfleet_types::VariableInput;

use tfleet_cache::ToolSources;
use tfleet_hcl::Module;
use tfleet_hcl::backend::{Backend, is_named_like_a_credential};
use tfleet_hcl::version_files::pinned;
use tfleet_log::Log;
use tfleet_process::Shell;
use tfleet_releases as engine;
use tfleet_releases::Requirement;
use tfleet_terragrunt::is_unit;
use tfleet_terragrunt::output::from_top;
use tfleet_types::{
    CliWorkspace, Digest, EngineKind, Inputs, PlanMode, Problem, Result, Secret, StateContext,
    Variable, VariableKind, WorkspaceName,
};

use crate::WorkDir;
use crate::review::SavedPlan;
use crate::unit::Unit;
use crate::variables::Variables;

pub(crate) const VARIABLE_PREFIX: &str = "TF_VAR_";

/// What the server says about a job that HCP Terraform could have run.
#[derive(Clone, Copy, Default)]
pub struct CloudMode {
    /// The job follows HCP Terraform's conventions, even if the root has no `cloud` block.
    pub is_cloud_workspace: bool,
    pub is_local_execution: bool,
    /// The user's engine has chosen the workspace, so the root's backend is ignored.
    pub is_remote_run: bool,
}

/// The input of the parse stage.
pub struct Request<'a> {
    pub work: WorkDir,
    /// The work directory holds a saved plan, rather than a source.
    pub reviewed: bool,
    pub workspace: &'a WorkspaceName,
    pub cli_workspace: &'a CliWorkspace,
    pub state: &'a StateContext,
    pub inputs: &'a Inputs,
    /// From the team's variable sets. Their environment variables are already in the shell.
    pub kept: &'a [Variable],
    pub engine: Option<EngineKind>,
    pub engine_version: Option<&'a str>,
    pub cloud: CloudMode,
    /// For a preview, the planned outputs of other roots, by their paths from this one.
    pub dependency_outputs: BTreeMap<PathBuf, BTreeMap<String, PlannedOutput>>,
    /// The engine of the workspace's last apply.
    pub last_engine: Option<EngineKind>,
    pub mode: PlanMode,
    /// Needed this early because Terragrunt calls an engine to prepare a unit.
    pub tools: &'a ToolSources,
}

impl Request<'_> {
    /// The version that the job asks for, or else that of the root's version files.
    pub(crate) fn pin(&self, kind: EngineKind, dir: &Path) -> Result<Option<Pin>> {
        match self.engine_version {
            Some(version) => Ok(Some(Pin {
                file: "the engine version setting".into(),
                versions: vec![version.into()],
            })),
            None => pinned(kind, dir, &self.work.tree()),
        }
    }

    /// The hashes of states that the workspace knows, whose files are allowed to stay in the root.
    pub(crate) fn known_states(&self) -> Vec<Digest> {
        let current = self.state.managed.iter().map(|state| state.digest.clone());
        self.state.pushed.iter().cloned().chain(current).collect()
    }
}

/// A root that has been parsed, and is ready for init.
pub struct Parsed {
    pub dir: PathBuf,
    pub(crate) work: WorkDir,
    pub(crate) reviewed: bool,
    pub(crate) requirement: Requirement,
    pub module: Module,
    pub backend: Backend,
    pub variables: Variables,
    pub(crate) unit: Option<Unit>,
    pub(crate) early_variables: Variables,
    pub shell: Shell,
    pub log: Log,
}

impl Parsed {
    pub async fn new(request: Request<'_>, mut shell: Shell, log: Log) -> Result<Self> {
        let (home, tree) = (request.work.find_root()?, request.work.tree());
        let review = request.reviewed.then(|| SavedPlan::read(&request.work, &home)).transpose()?;
        if !review.as_ref().map_or_else(|| is_unit(&home), |review| Ok(review.unit.is_some()))? {
            return Self::read(request, home, review, None, shell, log);
        }
        let unit = Unit::open(&home, &request, review.as_ref(), &mut shell, &log).await;
        unit.and_then(|unit| Self::read(request, unit.dir(), review, Some(unit), shell, log))
            .map_err(|problem| problem.map_text(|text| from_top(text, &tree)))
    }

    /// `dir` is where the engine is to run.
    fn read(
        request: Request<'_>,
        dir: PathBuf,
        review: Option<SavedPlan>,
        unit: Option<Unit>,
        mut shell: Shell,
        log: Log,
    ) -> Result<Self> {
        let known = request.known_states();
        let Request { reviewed, workspace, state, cloud, .. } = request;
        let work = request.work.clone();
        let (tree, inputs) = (work.tree(), Unit::complete(unit.as_ref(), request.inputs));
        let settled = unit.as_ref().map(|unit| unit.engine.version.clone());
        let settled = settled.or_else(|| review.as_ref().map(|review| review.engine.clone()));
        let kind = settled.map(|engine| engine.kind).or(request.engine);
        let kind =
            kind.unwrap_or_else(|| engine::default_kind(&dir, &tree, request.last_engine, &shell));
        let mut module = Module::load_root(&dir, kind)?;

        let is_cloud = cloud.is_cloud_workspace || module.has_cloud_block();
        let mut environment = take_inherited_variables(&mut shell, &module);
        let mut files = add_kept_variables(&request, is_cloud, &mut module, &mut environment);
        environment.extend(inputs.environment_variables.clone());
        files.extend(inputs.variables.iter().cloned());
        let mut given = Variables::new(&files, environment, &module)?;
        given.sensitive.clone_from(&inputs.sensitive);
        let (requirement, backend, variables) = match review {
            Some(review) => {
                log.mask_marked(&review.secrets);
                review.check_ephemeral(&given, &module)?;
                let variables = review.variables.with_ephemeral(&given, &dir, &module)?;
                (Requirement::same_as(&review.engine), review.backend, variables)
            }
            None => {
                let pin = request.pin(kind, &dir)?;
                let requirement = Requirement::new(kind, &module.constraints(&dir, kind)?, pin)?;
                let mut backend = match cloud.is_remote_run {
                    true => Backend::overridden(request.cli_workspace),
                    false => Backend::new(&module, &inputs, request.cli_workspace)?,
                };
                if unit.is_some() {
                    backend.keep_managed_state_in(work.scratch().join("state"));
                }
                // The engine that started a remote run has already offered to migrate a local state.
                if !cloud.is_remote_run {
                    backend.check_no_stray_state(
                        (&dir, work.root_in_tree().as_ref()),
                        &module,
                        workspace,
                        &known,
                    )?;
                }
                // On a user's machine, the `remote` backend leaves its prefix out of the name.
                let has_short_name =
                    cloud.is_local_execution && module.backend.as_deref() == Some("remote");
                if is_cloud && !has_short_name && backend.remote().is_none() {
                    backend.set_cli_workspace(workspace.into());
                }
                (requirement, backend, given)
            }
        };
        for (name, declared) in &mut module.variables {
            declared.sensitive |= variables.sensitive.contains(name);
        }
        let settings = backend.secrets(&module, &variables.sensitive)?;
        log.mask(variables.secrets(&dir, &module)?.iter().chain(&settings));
        log.exempt(variables.public_text(&dir, &module)?);
        let early = unit.as_ref().map_or(&[][..], |unit| &unit.init.variables);
        let early_variables = Variables::new(early, BTreeMap::new(), &module)?;
        if !early.is_empty() {
            log.mask(&early_variables.secrets(&dir, &module)?);
        }
        log.info(&describe_state(&backend, workspace, state)?);

        Ok(Self {
            dir,
            work,
            reviewed,
            requirement,
            module,
            backend,
            variables,
            unit,
            early_variables,
            shell,
            log,
        })
    }

    pub fn module(&self) -> &Module {
        &self.module
    }

    /// The type of the root's own backend, or `None` for managed state.
    pub fn backend(&self) -> Option<&str> {
        self.backend.remote()
    }
}

/// Puts the stored Terraform variables into `environment`, which the root's own var files outrank.
/// Returns those that must outrank these files instead, as they do on HCP Terraform, or that the
/// environment cannot hold.
fn add_kept_variables(
    request: &Request<'_>,
    is_cloud: bool,
    module: &mut Module,
    environment: &mut BTreeMap<String, Secret>,
) -> Vec<VariableInput> {
    let mut files = Vec::new();
    for Variable { id, value, secret, hcl, .. } in request.kept {
        let declared =
            module.variables.get_mut(&id.name).filter(|_| id.kind == VariableKind::Terraform);
        let Some(declared) = declared else { continue };
        // Mark the variable as sensitive, so each part of a list or an object is masked too.
        declared.sensitive |= secret;
        let (name, value) = (id.name.clone(), value.clone());
        // A saved plan holds its values, and only lacks the ephemeral ones.
        let is_wanted = !request.reviewed || declared.ephemeral;
        let is_given = !is_cloud && request.inputs.environment_variables.contains_key(&name);
        match (is_wanted && !is_given, hcl, is_cloud) {
            (true, true, _) => files.push(VariableInput::expression(&name, &value)),
            (true, _, true) => files.push(VariableInput::Text { name, value }),
            _ => drop(environment.insert(name, value)),
        }
    }
    files
}

/// Takes the root's `TF_VAR_` values out of the environment, so that they are masked and saved
/// with a plan like any other.
fn take_inherited_variables(shell: &mut Shell, module: &Module) -> BTreeMap<String, Secret> {
    let take = |name: &String| {
        let value = shell.env.remove(std::ffi::OsStr::new(&format!("{VARIABLE_PREFIX}{name}")))?;
        Some((name.clone(), value.to_string_lossy().as_ref().into()))
    };
    module.variables.keys().filter_map(take).collect()
}

/// Masks environment variables that are named like credentials, unless they hold a path or a URL.
pub fn hide_credentials(shell: &Shell, log: &Log) {
    let pairs =
        shell.env.iter().filter_map(|(name, value)| Some((name.to_str()?, value.to_str()?)));
    let is_credential = |(name, value): &(&str, &str)| {
        let name = name.to_ascii_lowercase();
        let is_place = ["_url", "_uri", "_file", "_path"].iter().any(|end| name.ends_with(end))
            || value.starts_with('/') && std::path::Path::new(value).exists();
        is_named_like_a_credential(&name) && value.len() >= 8 && !is_place
    };
    log.mask(&pairs.filter(is_credential).map(|(_, value)| value.into()).collect::<Vec<_>>());
}

/// Describes the state that the job uses. Refuses a root whose backend block was removed, which
/// would start from an empty state.
fn describe_state(
    backend: &Backend,
    workspace: &WorkspaceName,
    state: &StateContext,
) -> Result<String> {
    let mut text = match (backend.remote(), &state.backend, &state.managed) {
        (Some(kind), ..) => format!("State: the root's own {kind} backend"),
        (None, Some(was), _) => {
            return Err(Problem::conflict(format!(
                "workspace `{workspace}` keeps its state in the {was} backend, which the root no longer names"
            ))
            .hint(format!("to switch to managed state, push a copy with `tfleet state push FILE --workspace {workspace}`")));
        }
        (None, None, Some(state)) => {
            format!("State: managed, version {} of workspace {workspace}", state.version)
        }
        (None, None, None) => format!("State: managed, and workspace {workspace} has none yet"),
    };
    if !backend.cli_workspace().is_default() && *backend.cli_workspace() != workspace.into() {
        text += &format!(" (CLI workspace {})", backend.cli_workspace());
    }
    Ok(text)
}
