//! From flags and a directory to a job request.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;
use tfleet_client::{Client, Payload};
use tfleet_model::wire::{JobRequest, UploadKind, WorkspaceView};
use tfleet_model::{
    BackendInput, CliWorkspace, Digest, GitSource, Inputs, InvalidText, Operation, PlanMode,
    PlanOptions, Problem, ProblemCode, Secret, Source, VariableInput, WorkspaceName, millis,
};
use tfleet_terraform::Context;
use tfleet_terraform::backend::{Backend, Initialized};
use tfleet_terraform::config::{Module, likely_engine, read_values_file};
use tfleet_terraform::source::{LocalRoot, Packed};

use crate::args::{RunArgs, VariableArg};
use crate::connection::{home_path, server_url, setting};
use crate::failure::Failure;
use crate::ui;

fn invalid(error: InvalidText) -> Problem {
    Problem::invalid(error.to_string())
}

impl RunArgs {
    fn dir(&self) -> &Path {
        self.dir.as_deref().unwrap_or(Path::new("."))
    }

    /// A request with what a saved plan also takes.
    pub(crate) fn base_request(
        &self,
        operation: Operation,
        source: Source,
    ) -> Result<JobRequest, Failure> {
        let mut request = JobRequest::new(operation, source);
        request.workspace.clone_from(&self.workspace);
        request.timeout_ms = self.timeout.map(millis);
        for variable in &self.variables {
            request.inputs.variables.push(match variable {
                VariableArg::File(path) => {
                    let (name, content) = self.read_file(path)?;
                    VariableInput::File { name, content }
                }
                VariableArg::Assignment(text) => {
                    let (name, value) = text.split_once('=').ok_or_else(|| {
                        Failure::usage("a --var has no `=`", "write it as --var NAME=VALUE")
                    })?;
                    VariableInput::Text { name: name.trim().to_owned(), value: value.into() }
                }
            });
        }
        Ok(request)
    }

    /// A file that a flag names: from here as a shell would find it, else from the root.
    fn read_file(&self, path: &Path) -> Result<(String, Secret), Problem> {
        let in_root = self.dir().join(path);
        let found = if !path.exists() && in_root.exists() { &in_root } else { path };
        Ok((path.display().to_string(), read_values_file(found)?.into()))
    }

    fn planning_request(
        &self,
        operation: Operation,
        source: Source,
    ) -> Result<JobRequest, Failure> {
        let planning = &self.planning;
        let mut request = self.base_request(operation, source)?;
        request.tags = self.tag.iter().cloned().collect();
        request.options = PlanOptions {
            mode: match (planning.destroy, planning.refresh_only) {
                (true, _) => PlanMode::Destroy,
                (_, true) => PlanMode::RefreshOnly,
                _ => PlanMode::Normal,
            },
            targets: planning.target.clone(),
            replace: planning.replace.clone(),
            skip_refresh: planning.refresh == Some(false),
            parallelism: planning.parallelism,
            engine: planning.engine,
        };
        for text in &planning.backend_config {
            request.inputs.backend_config.push(match text.split_once('=') {
                Some((name, value)) => {
                    BackendInput::Text { name: name.trim().to_owned(), value: value.into() }
                }
                None => {
                    let (name, content) = self.read_file(Path::new(text))?;
                    BackendInput::File { name, content }
                }
            });
        }
        Ok(request)
    }

    /// Checks what can be checked here, uploads the root if it is local, and gives the request.
    pub(crate) async fn request(
        &self,
        operation: Operation,
        client: &Client,
    ) -> Result<JobRequest, Failure> {
        let Some(url) = &self.source.git else { return self.upload(operation, client).await };
        let source = Source::Git(GitSource {
            url: url.parse().map_err(invalid)?,
            reference: self.source.reference.clone(),
            commit: self.source.commit.clone(),
            dir: self.dir().to_string_lossy().parse().map_err(invalid)?,
        });
        let mut request = self.planning_request(operation, source)?;
        request.cli_workspace = Some(cli_workspace(self.planning.cli_workspace.clone(), None)?);
        // Only the runner will know which of them the root declares.
        request.inputs.environment_variables = environment_variables(|_| true);
        Ok(request)
    }

    async fn upload(&self, operation: Operation, client: &Client) -> Result<JobRequest, Failure> {
        let dir = self.dir();
        let module =
            Module::load_root(dir, self.planning.engine.unwrap_or_else(|| likely_engine(dir)))?;
        let root = LocalRoot::open(dir).await?;
        let data_dir = data_dir(&root);
        let initialized = Initialized::read(&data_dir)?;
        let cli_workspace =
            cli_workspace(self.planning.cli_workspace.clone(), initialized.cli_workspace)?;
        let workspace =
            workspace_name(self.workspace.clone(), &root, &cli_workspace, client).await?;

        // The inputs decide what is packed, so the real source comes last.
        let (dir, location) = Default::default();
        let mut request = self.planning_request(
            operation,
            Source::Upload { bundle: Digest::of(""), dir, location },
        )?;
        request.inputs = Inputs {
            environment_variables: environment_variables(|name| {
                module.variables.contains_key(name)
            }),
            initialized_backend: initialized.backend,
            ..request.inputs
        };
        let backend = Backend::new(&module, &request.inputs, &cli_workspace)?;
        if self.workspace.is_none() && backend.chooses_local_file(&module)? {
            let message =
                "the backend's settings choose a state file, but managed state goes by workspace";
            return Err(Problem::invalid(message)
                .hint("give each of those states its own --workspace")
                .into());
        }
        let known = find_workspace(client, &workspace).await?.map(|found| {
            found
                .pushed
                .into_iter()
                .chain(found.state.map(|state| state.digest))
                .collect::<Vec<_>>()
        });
        backend.check_no_stray_state(
            (root.path(), self.dir()),
            &module,
            &workspace,
            &known.unwrap_or_default(),
        )?;

        let mut excluded = backend.local_state_files(root.path(), &module)?;
        let temporary = std::env::temp_dir();
        let bundle = NamedTempFile::new().doing("write in", &temporary)?;
        let ours = [Ok(data_dir), home_path(), Ok(bundle.path().to_owned())];
        excluded.extend(ours.into_iter().flatten().filter_map(|path| path.canonicalize().ok()));
        let Packed { layout, left_out } =
            root.pack(&request.inputs, excluded, bundle.path()).await?;
        for file in left_out {
            ui::warn(&format!(
                ".terraformignore leaves out {}, which the engine would read",
                file.display()
            ));
        }
        let bundle =
            client.put(UploadKind::Bundle, &Payload::File(bundle.path().to_owned())).await?;

        request.source = Source::Upload { bundle, dir: layout.dir, location: layout.tree };
        (request.workspace, request.cli_workspace) = (Some(workspace), Some(cli_workspace));
        Ok(request)
    }
}

/// The `TF_VAR_` values of the variables that `wanted` accepts.
pub(crate) fn environment_variables(wanted: impl Fn(&str) -> bool) -> BTreeMap<String, Secret> {
    let variables = std::env::vars_os().filter_map(|(name, value)| {
        let name = name.to_str()?.strip_prefix("TF_VAR_").filter(|name| wanted(name))?;
        Some((name.to_owned(), value.to_string_lossy().as_ref().into()))
    });
    variables.collect()
}

fn data_dir(root: &LocalRoot) -> PathBuf {
    root.path().join(setting("TF_DATA_DIR").unwrap_or_else(|| ".terraform".into()))
}

fn cli_workspace(
    flag: Option<CliWorkspace>,
    selected: Option<String>,
) -> Result<CliWorkspace, Problem> {
    match (flag, setting("TF_WORKSPACE").or(selected)) {
        (Some(name), _) => Ok(name),
        (None, Some(name)) => name.parse().map_err(invalid),
        (None, None) => Ok(CliWorkspace::default()),
    }
}

pub(crate) async fn find_workspace(
    client: &Client,
    name: &WorkspaceName,
) -> Result<Option<WorkspaceView>, Problem> {
    match client.workspace(name).await {
        Err(problem) if problem.code == ProblemCode::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// The workspace that a job in the current directory would use.
pub(crate) async fn current_workspace(client: &Client) -> Result<WorkspaceName, Problem> {
    let here = Path::new(".");
    Module::load_root(here, likely_engine(here))
        .map_err(|problem| problem.hint("name the --workspace"))?;
    let root = LocalRoot::open(here).await?;
    let cli_workspace = cli_workspace(None, Initialized::read(&data_dir(&root))?.cli_workspace)?;
    workspace_name(None, &root, &cli_workspace, client).await
}

/// The default name changes with `git init` or a new origin. That must not quietly start the root
/// from an empty state, so each directory's last default is remembered.
async fn workspace_name(
    named: Option<WorkspaceName>,
    root: &LocalRoot,
    cli_workspace: &CliWorkspace,
    client: &Client,
) -> Result<WorkspaceName, Problem> {
    let default = root.default_workspace(cli_workspace)?;
    if let Some(named) = named.clone().filter(|named| *named != default) {
        return Ok(named);
    }
    let key = Digest::of(format!("{:?} {:?} {cli_workspace}", server_url(), root.path()));
    let Ok(memory) = home_path().map(|home| home.join("directories")) else { return Ok(default) };
    let file = memory.join(key.as_str());
    let last = fs::read_to_string(&file).ok().and_then(|name| name.parse::<WorkspaceName>().ok());
    if let Some(last) = last.filter(|last| named.is_none() && *last != default)
        && let Some(state) = find_workspace(client, &last).await?.and_then(|found| found.state)
        && state.header.may_hold_resources()
    {
        return Err(Problem::conflict(format!(
            "this directory's resources are in workspace `{last}`, but its repository has changed, \
             and its default workspace is now `{default}`"
        ))
        .hint(format!(
            "go on with --workspace {last}, or start afresh with --workspace {default}"
        )));
    }
    // With a server there may be no home to write in, and then no memory.
    let made = fs::DirBuilder::new().recursive(true).mode(0o700).create(&memory);
    let _ = made.and_then(|()| fs::write(file, default.as_str()));
    Ok(default)
}
