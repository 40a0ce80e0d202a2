//! The parse stage: all that can be learnt, and refused, without an engine.

use std::collections::BTreeMap;
use std::path::PathBuf;

use tfleet_model::wire::StateContext;
use tfleet_model::{CliWorkspace, EngineKind, Inputs, Problem, Secret, WorkspaceName};
use tfleet_process::Shell;

use super::WorkDir;
use super::review::Review;
use crate::backend::{Backend, is_named_like_a_credential};
use crate::config::Module;
use crate::engine::{self, Requirement};
use crate::variables::Variables;
use crate::{Log, Result};

pub(super) const VARIABLE_PREFIX: &str = "TF_VAR_";

pub struct Request<'a> {
    pub work: WorkDir,
    /// The work directory holds a saved plan, rather than a source.
    pub reviewed: bool,
    pub workspace: &'a WorkspaceName,
    pub cli_workspace: &'a CliWorkspace,
    pub state: &'a StateContext,
    pub inputs: &'a Inputs,
    pub engine: Option<EngineKind>,
    /// The engine of the workspace's last apply.
    pub last_engine: Option<EngineKind>,
}

pub struct Parsed {
    pub(super) dir: PathBuf,
    pub(super) work: WorkDir,
    pub(super) reviewed: bool,
    pub(super) requirement: Requirement,
    pub(super) module: Module,
    pub(super) backend: Backend,
    pub(super) variables: Variables,
    /// Set when the root's backend is new to the workspace, and must already hold its resources.
    pub(super) if_empty: Option<Problem>,
    pub(super) shell: Shell,
    pub(super) log: Log,
}

impl Parsed {
    pub fn new(request: Request<'_>, mut shell: Shell, log: Log) -> Result<Self> {
        let Request { work, reviewed, workspace, state, inputs, .. } = request;
        let (dir, tree) = (work.find_root()?, work.tree());
        let review = reviewed.then(|| Review::read(&work, &dir)).transpose()?;
        let kind = review.as_ref().map(|review| review.engine.kind).or(request.engine);
        let kind =
            kind.unwrap_or_else(|| engine::default_kind(&dir, &tree, request.last_engine, &shell));
        let module = Module::load_root(&dir, kind)?;

        let mut environment = take_inherited_variables(&mut shell, &module);
        environment.extend(inputs.environment_variables.clone());
        let given = Variables::new(&inputs.variables, environment, &module)?;
        let (requirement, backend, variables) = match review {
            Some(review) => {
                log.mask(&review.secrets);
                review.check_ephemeral(&given, &module)?;
                let variables = review.variables.resupply(&given, &dir, &module)?;
                (Requirement::same_as(&review.engine), review.backend, variables)
            }
            None => {
                let pin = engine::pinned(kind, &dir, &tree)?;
                let requirement = Requirement::new(kind, &module.constraints(&dir, kind)?, pin)?;
                let backend = Backend::new(&module, inputs, request.cli_workspace)?;
                let current = state.managed.iter().map(|state| state.digest.clone());
                let known: Vec<_> = state.pushed.iter().cloned().chain(current).collect();
                backend.check_no_stray_state(
                    (&dir, work.layout.dir.as_ref()),
                    &module,
                    workspace,
                    &known,
                )?;
                (requirement, backend, given)
            }
        };
        log.mask(variables.secrets(&dir, &module)?.iter().chain(&backend.secrets(&module)?));
        log.mask(&credentials_in(&shell));
        log.info(&describe_state(&backend, workspace, state)?);

        let if_empty = refusal_of_empty_backend(&backend, workspace, state);
        Ok(Self {
            dir,
            work,
            reviewed,
            requirement,
            module,
            backend,
            variables,
            if_empty,
            shell,
            log,
        })
    }

    /// The type of the user's own backend; none for managed state.
    pub fn backend(&self) -> Option<&str> {
        self.backend.remote()
    }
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

/// The values of the variables that are named like credentials, and are not paths to them.
fn credentials_in(shell: &Shell) -> Vec<serde_json::Value> {
    let pairs =
        shell.env.iter().filter_map(|(name, value)| Some((name.to_str()?, value.to_str()?)));
    let is_credential = |(name, value): &(&str, &str)| {
        let name = name.to_ascii_lowercase();
        let is_place = ["_url", "_uri", "_file", "_path"].iter().any(|end| name.ends_with(end))
            || value.starts_with('/') && std::path::Path::new(value).exists();
        is_named_like_a_credential(&name) && value.len() >= 8 && !is_place
    };
    pairs.filter(is_credential).map(|(_, value)| value.into()).collect()
}

/// Says which state the job uses, or refuses to start a root that had one from none.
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
            .hint(format!("to move it here, `tfleet state push FILE --workspace {workspace}` a copy of it")));
        }
        (None, None, Some(state)) => {
            format!("State: managed, version {} of workspace {workspace}", state.version)
        }
        (None, None, None) => format!("State: managed, and workspace {workspace} has none yet"),
    };
    if !backend.cli_workspace().is_default() {
        text += &format!(" (CLI workspace {})", backend.cli_workspace());
    }
    Ok(text)
}

fn refusal_of_empty_backend(
    backend: &Backend,
    workspace: &WorkspaceName,
    state: &StateContext,
) -> Option<Problem> {
    let kind = backend.remote()?;
    let (earlier, hint) = match (&state.backend, &state.managed) {
        (Some(was), _) if was != kind => (
            format!("was last applied with the {was} backend"),
            "move its state with `terraform init -migrate-state`, or name another --workspace"
                .to_owned(),
        ),
        (None, Some(managed)) if managed.header.may_hold_resources() => (
            "has resources in its managed state".to_owned(),
            format!(
                "move them: `tfleet state pull --workspace {workspace} | terraform state push -`"
            ),
        ),
        _ => return None,
    };
    Some(
        Problem::conflict(format!(
            "the root's backend is empty, and workspace `{workspace}` {earlier}"
        ))
        .hint(hint),
    )
}
