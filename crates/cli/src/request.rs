//! Builds a job request from flags and a directory.

use crate::cloud_block;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use tfleet_api_types::Content;
use tfleet_cache::KeyValueCache;
use tfleet_types::RootId;

use tempfile::NamedTempFile;
use tfleet_affected::RepositoryConfig;
use tfleet_api_types::{JobRequest, UploadKind};
use tfleet_client::{Client, Payload, unless_missing};
use tfleet_files::Context;
use tfleet_hcl::backend::{Backend, Initialized};
use tfleet_hcl::{Module, likely_engine, read_values_file};
use tfleet_local::home_path;
use tfleet_sources::{Destination, LocalRoot, Selected};
use tfleet_terragrunt as terragrunt;
use tfleet_types::{
    BackendInput, CliWorkspace, Digest, EngineKind, GitSource, Inputs, InvalidText, Operation,
    PlanMode, PlanOptions, Problem, Secret, Source, VariableInput, WorkspaceName, millis,
};

use crate::args::{GitArgs, RunArgs, VariableArg};
use crate::changed_files::memory;
use crate::choice::{Choice, choose_workspace};
use crate::connection::{server_url, setting};
use crate::failure::Failure;
use crate::ui;

pub(crate) struct Prepared {
    pub(crate) request: JobRequest,
    /// For a local root, where the files that its apply changes belong.
    pub(crate) destination: Option<Destination>,
}

fn invalid(error: InvalidText) -> Problem {
    Problem::invalid(error.to_string())
}

/// Parses the `NAME=VALUE` of a `--var`.
pub(crate) fn assignment(text: &str) -> Result<VariableInput, Failure> {
    let (name, value) = text
        .split_once('=')
        .ok_or_else(|| Failure::usage("a --var has no `=`", "write it as --var NAME=VALUE"))?;
    Ok(VariableInput::Text { name: name.trim().to_owned(), value: value.into() })
}

impl GitArgs {
    /// Returns `None` if `--git` was not given.
    pub(crate) fn source(&self, dir: &Path) -> Result<Option<Source>, Problem> {
        let Some(url) = &self.git else { return Ok(None) };
        Ok(Some(Source::Git(GitSource {
            base: None,
            url: url.parse().map_err(invalid)?,
            reference: self.reference.clone(),
            commit: self.commit.clone(),
            dir: dir.to_string_lossy().parse().map_err(invalid)?,
        })))
    }
}

impl RunArgs {
    fn dir(&self) -> &Path {
        self.dir.as_deref().unwrap_or(Path::new("."))
    }

    /// A request with only the settings that also apply to a saved plan.
    pub(crate) fn base_request(
        &self,
        operation: Operation,
        source: Source,
    ) -> Result<JobRequest, Failure> {
        let mut request = JobRequest::new(operation, source);
        request.workspace.clone_from(&self.workspace);
        request.timeout_ms = self.timeout.map(millis);
        request.lock_timeout_ms = self.lock_timeout.map(millis);
        request.wait_for_approval = self.wait_for_approval
            || self.detach
            || std::io::IsTerminal::is_terminal(&std::io::stdin());
        for variable in &self.variables {
            request.inputs.variables.push(match variable {
                VariableArg::File(path) => {
                    let (name, content) = self.read_file(path)?;
                    VariableInput::File { name, content }
                }
                VariableArg::Assignment(text) => assignment(text)?,
            });
        }
        Ok(request)
    }

    /// Reads a file that a flag names, relative to the working directory or else to the root.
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
        self.shape.iter().try_for_each(|pair| request.shape.set(pair))?;
        request.options = PlanOptions {
            mode: match (planning.destroy, planning.refresh_only) {
                (true, _) => PlanMode::Destroy,
                (_, true) => PlanMode::RefreshOnly,
                _ => PlanMode::Normal,
            },
            targets: planning.target.clone(),
            excludes: planning.exclude.clone(),
            replace: planning.replace.clone(),
            skip_refresh: planning.refresh == Some(false),
            parallelism: planning.parallelism,
            engine: planning.engine,
            ..PlanOptions::default()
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

    /// Runs the local checks, uploads the root if it is local, and returns the request.
    pub(crate) async fn request(
        &self,
        operation: Operation,
        client: &Client,
    ) -> Result<Prepared, Failure> {
        let Some(source) = self.source.source(self.dir())? else {
            return match self.upload(operation, client).await {
                Err(failure) => Err(failure.diagnosed(self.dir()).await),
                request => request,
            };
        };
        let mut request = self.planning_request(operation, source)?;
        request.cli_workspace = Some(cli_workspace(self.planning.cli_workspace.clone(), None)?);
        // Send every `TF_VAR_` value: only the runner will know which variables the root declares.
        request.inputs.environment_variables = environment_variables(|_| true);
        Ok(Prepared { request, destination: None })
    }

    async fn upload(&self, operation: Operation, client: &Client) -> Result<Prepared, Failure> {
        let dir = self.dir();
        let module = load_unless_unit(dir, self.planning.engine)?;
        let root = LocalRoot::open(dir).await?;
        let initialized = initialized(&root, module.as_ref())?;
        let mut cli_workspace =
            cli_workspace(self.planning.cli_workspace.clone(), initialized.cli_workspace)?;
        let config = RepositoryConfig::around(root.path(), root.top())?;
        if server_url().is_none() {
            config.check_no_server()?;
        }

        // The inputs decide what is packed, so use a placeholder source until the upload is done.
        let (dir, location) = Default::default();
        let mut request = self.planning_request(
            operation,
            Source::Upload { bundle: Digest::of(""), dir, location },
        )?;
        request.inputs = Inputs {
            environment_variables: environment_variables(|name| {
                module.as_ref().is_none_or(|module| module.variables.contains_key(name))
            }),
            initialized_backend: initialized.backend,
            ..request.inputs
        };
        let block = cloud_block::read(module.as_ref(), &mut request.inputs, client)?;
        let named = match (&self.workspace, &block) {
            (None, Some(block)) => Some(cloud_block::workspace(block, &mut cli_workspace)?),
            (named, _) => named.clone(),
        };
        let id = root.id(&cli_workspace)?;
        let Choice { name: workspace, is_default } =
            choose_workspace(named, (&root, &id, module.as_ref()), client).await?;
        let found = unless_missing(client.workspace(&workspace).await)?;
        if let Some(block) = block.filter(|_| found.is_none()) {
            cloud_block::create(&workspace, block, (&id, self.workspace.is_some()), client).await?;
        }
        let known = found.map(|found| {
            found
                .pushed
                .into_iter()
                .chain(found.state.map(|state| state.digest))
                .collect::<Vec<_>>()
        });
        let (known, place) = (known.unwrap_or_default(), (root.path(), self.dir()));
        let mut excluded = Vec::new();
        if let Some(module) = &module {
            let backend = Backend::new(module, &request.inputs, &cli_workspace)?;
            if self.workspace.is_none() && backend.chooses_local_file(module)? {
                let message = "the backend's settings choose a state file, but managed state goes by workspace";
                return Err(Problem::invalid(message)
                    .hint("give each of those states its own --workspace; or if the backend's `path` has changed since `terraform init`, change it back or delete .terraform")
                    .into());
            }
            backend.check_no_stray_state(place, module, &workspace, &known)?;
            excluded = backend.local_state_files(root.path(), module)?;
        } else {
            // Terragrunt's cache is not uploaded, so check it for a state here. The runner checks
            // the other places.
            terragrunt::check_no_stray_state(place, &workspace, &known)?;
        }

        let delivered = memory::delivered(root.path());
        let root = root.with_delivered(delivered);
        let (source, destination) = upload_root(&root, &request.inputs, excluded, client).await?;
        request.source = source;
        request.workspace = (!is_default).then_some(workspace);
        request.cli_workspace = Some(cli_workspace);
        request.root_name = config.name_of(&id.dir);
        request.root = Some(id);
        Ok(Prepared { request, destination: Some(destination) })
    }
}

pub(crate) async fn upload_root(
    root: &LocalRoot,
    inputs: &Inputs,
    mut excluded: Vec<PathBuf>,
    client: &Client,
) -> Result<(Source, Destination), Problem> {
    let ours = [Ok(data_dir(root)), home_path()];
    excluded.extend(ours.into_iter().flatten().filter_map(|path| path.canonicalize().ok()));
    let selected = root.select(inputs, excluded).await?;
    for file in &selected.left_out {
        let file = file.display();
        ui::warn(&format!(".terraformignore leaves out {file}, which the engine would read"));
    }
    let bundle = upload_bundle(&selected, client).await?;
    let Selected { layout, destination, .. } = selected;
    Ok((Source::Upload { bundle, dir: layout.dir, location: layout.tree }, destination))
}

/// Packs nothing if the files are as they were at an earlier upload, which the server still has.
async fn upload_bundle(selected: &Selected, client: &Client) -> Result<Digest, Problem> {
    let memo = home_path().ok().map(|home| KeyValueCache::new(home.join("engines/memo")));
    let remembered = memo.zip(selected.stamp().map(|stamp| format!("bundle {stamp}")));
    let last = remembered
        .as_ref()
        .and_then(|(memo, key)| serde_json::from_slice::<Content>(&memo.get(key)?).ok());
    if let Some(content) = last
        && client.has(UploadKind::Bundle, content.clone()).await?
    {
        return Ok(content.digest);
    }
    let file = NamedTempFile::new().doing("write in", &std::env::temp_dir())?;
    selected.pack(file.path())?;
    let digest = client.put(UploadKind::Bundle, &Payload::File(file.path().to_owned())).await?;
    if let Some((memo, key)) = remembered {
        let size = file.path().metadata().doing("read", file.path())?.len();
        memo.put(&key, serde_json::json!(Content { digest: digest.clone(), size }).to_string());
    }
    Ok(digest)
}

/// The `TF_VAR_` values of the variables that `wanted` accepts.
pub(crate) fn environment_variables(wanted: impl Fn(&str) -> bool) -> BTreeMap<String, Secret> {
    let variables = std::env::vars_os().filter_map(|(name, value)| {
        let name = name.to_str()?.strip_prefix("TF_VAR_").filter(|name| wanted(name))?;
        Some((name.to_owned(), value.to_string_lossy().as_ref().into()))
    });
    variables.collect()
}

/// Returns `None` for a Terragrunt unit, which has no module until a runner assembles it.
fn load_unless_unit(dir: &Path, engine: Option<EngineKind>) -> Result<Option<Module>, Problem> {
    let load = || Module::load_root(dir, engine.unwrap_or_else(|| likely_engine(dir)));
    (!terragrunt::is_unit(dir)?).then(load).transpose()
}

fn initialized(root: &LocalRoot, module: Option<&Module>) -> Result<Initialized, Problem> {
    if module.is_some() {
        return Initialized::read(&data_dir(root));
    }
    let cli_workspace = terragrunt::selected_cli_workspace(root.path());
    Ok(Initialized { backend: None, cli_workspace })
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

/// The workspace that a job in the current directory would use, and the root that it is the default of.
pub(crate) async fn current_workspace(
    client: &Client,
) -> Result<(WorkspaceName, Option<RootId>), Problem> {
    let here = Path::new(".");
    let module =
        load_unless_unit(here, None).map_err(|problem| problem.hint("name the --workspace"))?;
    let root = LocalRoot::open(here).await?;
    let Initialized { backend, cli_workspace: selected } = initialized(&root, module.as_ref())?;
    let mut cli_workspace = cli_workspace(None, selected)?;
    let mut inputs = Inputs { initialized_backend: backend, ..Inputs::default() };
    if let Some(block) = cloud_block::read(module.as_ref(), &mut inputs, client)? {
        return Ok((cloud_block::workspace(&block, &mut cli_workspace)?, None));
    }
    let id = root.id(&cli_workspace)?;
    Ok((choose_workspace(None, (&root, &id, module.as_ref()), client).await?.name, Some(id)))
}
