//! Where a root's state is stored: managed by tfleet, or in the user's own backend.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tfleet_files::{Context, read_bytes, read_text};
use tfleet_types::{
    BackendInput, CliWorkspace, Digest, Inputs, Problem, Result, Secret, StateHeader,
    WorkspaceName, decode_text, limits, shell_word,
};

use crate::{Document, Module, is_expression, text};

pub const STATE_FILE: &str = "terraform.tfstate";
pub const ERRORED_STATE_FILE: &str = "errored.tfstate";
pub const WORKSPACE_DIR: &str = "terraform.tfstate.d";
/// The engine reads override files in the order of their names, and the last backend wins.
const LOCAL_BACKEND_FILE: &str = "zz_tfleet_override.tf";
const LOCAL_BACKEND: &str = "terraform {\n  backend \"local\" {}\n}\n";
const CREDENTIAL_WORDS: [&str; 6] =
    ["password", "secret", "token", "credentials", "_key", "conn_str"];

pub fn is_named_like_a_credential(name: &str) -> bool {
    // These settings locate a state, and are not secret.
    let is_a_place = name.ends_with("_prefix") || name == "secret_suffix";
    !is_a_place && CREDENTIAL_WORDS.iter().any(|word| name.contains(word))
}

/// The backend and CLI workspace that `init` recorded in the user's `.terraform`. tfleet never
/// writes to that directory.
#[derive(Debug, Default)]
pub struct Initialized {
    pub backend: Option<Secret>,
    pub cli_workspace: Option<String>,
}

impl Initialized {
    pub fn read(data_dir: &Path) -> Result<Self> {
        let read = |name| {
            let path = data_dir.join(name);
            path.is_file().then(|| read_text(&path, limits::INPUTS_BYTES)).transpose()
        };
        let backend = read(STATE_FILE)?.map(Secret::from).filter(|file| recorded(file).is_some());
        let cli_workspace = read("environment")?.map(|name| name.trim().to_owned());
        Ok(Self { backend, cli_workspace: cli_workspace.filter(|name| !name.is_empty()) })
    }

    pub fn has_own_backend(&self) -> bool {
        self.backend.as_ref().and_then(recorded).is_some_and(|backend| backend.kind != "local")
    }
}

#[derive(Deserialize)]
struct Recorded {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    config: BTreeMap<String, Value>,
}

fn recorded(file: &Secret) -> Option<Recorded> {
    let mut file: Value = serde_json::from_str(file.expose()).ok()?;
    serde_json::from_value(file.get_mut("backend")?.take()).ok()
}

pub(crate) fn recorded_settings(file: &Secret) -> BTreeMap<String, Value> {
    let settings = recorded(file).into_iter().flat_map(|was| was.config);
    settings.filter(|(_, value)| !value.is_null()).collect()
}

/// A root's backend with the settings that were given for it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Backend {
    kind: Option<String>,
    cli_workspace: CliWorkspace,
    given: Vec<BackendInput>,
    /// The backend record from an earlier `init`. Used only when `given` is empty.
    initialized: Option<Secret>,
    /// Where managed state is kept, if not in the root.
    #[serde(default)]
    state_dir: Option<PathBuf>,
    /// The root has a backend block that managed state takes the place of.
    #[serde(default)]
    is_overridden: bool,
}

impl Backend {
    /// Managed state, whatever block the root has.
    pub fn overridden(cli_workspace: &CliWorkspace) -> Self {
        let cli_workspace = cli_workspace.clone();
        Self {
            kind: None,
            cli_workspace,
            given: Vec::new(),
            initialized: None,
            state_dir: None,
            is_overridden: true,
        }
    }

    pub fn new(module: &Module, inputs: &Inputs, cli_workspace: &CliWorkspace) -> Result<Self> {
        if module.has_cloud_block() {
            return Ok(Self::overridden(cli_workspace));
        }
        let initialized =
            inputs.initialized_backend.clone().filter(|_| inputs.backend_config.is_empty());
        let (kind, given) = (module.backend.clone(), inputs.backend_config.clone());
        let backend = Self {
            kind,
            cli_workspace: cli_workspace.clone(),
            given,
            initialized,
            state_dir: None,
            is_overridden: false,
        };

        let was = inputs.initialized_backend.as_ref().and_then(recorded).map(|was| was.kind);
        if let Some(was) = was.filter(|was| was != "local" && backend.remote().is_none()) {
            return Err(Problem::conflict(format!(
                "the directory was initialised with the {was} backend, which the root no longer names"
            ))
            .hint("fetch its state with `terraform init -migrate-state`, then `tfleet state push` it"));
        }
        if backend.kind.is_none() && !backend.given.is_empty() {
            return Err(Problem::invalid(
                "backend settings were given, but the root has no backend block",
            )
            .hint("add one, or leave out --backend-config to use managed state"));
        }
        backend.settings(module)?;
        Ok(backend)
    }

    /// Keeps managed state outside the root. Terragrunt needs this: it overwrites and clears the
    /// cache directory in which the engine runs.
    pub fn keep_managed_state_in(&mut self, dir: PathBuf) {
        self.state_dir = self.remote().is_none().then_some(dir);
    }

    /// The type of the user's own backend, or `None` for managed state.
    pub fn remote(&self) -> Option<&str> {
        self.kind.as_deref().filter(|kind| *kind != "local")
    }

    /// Whether the engine will see a `local` backend block, either the root's or tfleet's override.
    fn is_local(&self) -> bool {
        self.kind.as_deref() == Some("local") || self.state_dir.is_some() || self.is_overridden
    }

    /// Whether `init` in `root` will find no backend block, setting or record of an earlier backend.
    pub fn is_absent(&self, root: &Path) -> bool {
        self.kind.is_none()
            && !self.is_local()
            && self.given.is_empty()
            && !root.join(".terraform").join(STATE_FILE).exists()
    }

    /// Sets what `terraform.workspace` is. With managed state, that does not choose the state.
    pub fn set_cli_workspace(&mut self, name: CliWorkspace) {
        self.cli_workspace = name;
    }

    pub fn cli_workspace(&self) -> &CliWorkspace {
        &self.cli_workspace
    }

    pub fn settings(&self, module: &Module) -> Result<BTreeMap<String, Value>> {
        let mut settings = module.backend_settings.clone();
        settings.extend(self.initialized.iter().flat_map(recorded_settings));
        for input in &self.given {
            match input {
                BackendInput::Text { name, value } => {
                    drop(settings.insert(name.clone(), value.expose().into()))
                }
                BackendInput::File { name, content } => {
                    let attributes = Document::values(name, content.expose())?.body.attributes;
                    settings.extend(attributes.into_iter().map(|(name, a)| (name, a.value)));
                }
            }
        }
        Ok(settings)
    }

    /// The values of the settings that are named like credentials or are listed in `sensitive`.
    pub fn secrets(&self, module: &Module, sensitive: &BTreeSet<String>) -> Result<Vec<Value>> {
        Ok(self
            .settings(module)?
            .into_iter()
            .filter(|(name, _)| is_named_like_a_credential(name) || sensitive.contains(name))
            .map(|s| s.1)
            .collect())
    }

    fn state_file(&self, root: &Path, path: &str, workspace_dir: &str) -> PathBuf {
        match self.cli_workspace.is_default() {
            true => root.join(path),
            false => root.join(workspace_dir).join(self.cli_workspace.as_str()).join(STATE_FILE),
        }
    }

    /// Where a runner keeps managed state, whatever path the root's `local` backend names.
    pub fn managed_state_file(&self, root: &Path) -> Option<PathBuf> {
        let dir = self.state_dir.as_deref().unwrap_or(root);
        self.remote().is_none().then(|| self.state_file(dir, STATE_FILE, WORKSPACE_DIR))
    }

    /// The paths to remove from a job's source: files that the engine would mistake for this run's
    /// state, and symlinks that it would write the state through.
    pub fn stale_state_files(&self, root: &Path) -> Vec<PathBuf> {
        let state = self.state_file(root, STATE_FILE, WORKSPACE_DIR);
        let links =
            state.ancestors().take_while(|path| *path != root).filter(|path| path.is_symlink());
        let mut files: Vec<_> = links.map(Path::to_owned).collect();
        // The outermost link goes first, so that nothing is removed through it.
        files.reverse();
        files.extend([state, root.join(STATE_FILE), root.join(ERRORED_STATE_FILE)]);
        if self.is_local() {
            // Otherwise the first `init` would offer to migrate the other CLI workspaces' states.
            files.push(root.join(WORKSPACE_DIR));
        }
        files
    }

    /// Where the engine, run by hand, would look for a local state.
    pub fn local_state_file(&self, root: &Path, module: &Module) -> Result<PathBuf> {
        let path = self.local_setting(module, "path", STATE_FILE)?;
        Ok(self.state_file(
            root,
            &path,
            &self.local_setting(module, "workspace_dir", WORKSPACE_DIR)?,
        ))
    }

    /// Where the engine, run by hand, would keep the local states of other CLI workspaces.
    pub fn local_workspace_dir(&self, root: &Path, module: &Module) -> Result<PathBuf> {
        Ok(root.join(self.local_setting(module, "workspace_dir", WORKSPACE_DIR)?))
    }

    fn local_setting(&self, module: &Module, name: &str, default: &str) -> Result<String> {
        let settings =
            (self.kind.as_deref() == Some("local")).then(|| self.settings(module)).transpose()?;
        Ok(settings.and_then(|it| text(it.get(name)?)).unwrap_or_else(|| default.into()))
    }

    /// Whether backend settings from outside the root change the local state file's path, as when
    /// one root serves several environments.
    pub fn chooses_local_file(&self, module: &Module) -> Result<bool> {
        let as_written = Self { given: Vec::new(), initialized: None, ..self.clone() };
        let file = |backend: &Self| backend.local_state_file(Path::new(""), module);
        Ok(file(self)? != file(&as_written)?)
    }

    /// The root's own state files, which stay out of a bundle.
    pub fn local_state_files(&self, root: &Path, module: &Module) -> Result<Vec<PathBuf>> {
        let state: PathBuf = self.local_state_file(root, module)?.components().collect();
        let backup = PathBuf::from(format!("{}.backup", state.display()));
        Ok(vec![state, backup])
    }

    /// Fails if the root has a local state file that the engine would read but tfleet would ignore,
    /// unless its digest is `known` to `workspace`. Errors show the root's path as `shown_as`.
    pub fn check_no_stray_state(
        &self,
        (root, shown_as): (&Path, &Path),
        module: &Module,
        workspace: &WorkspaceName,
        known: &[Digest],
    ) -> Result<()> {
        let path = self.local_state_file(root, module)?;
        if !path.is_file() {
            return Ok(());
        }
        let state =
            decode_text(&read_bytes(&path, limits::STATE_BYTES)?).unwrap_or_else(|| "?".into());
        if state.trim().is_empty() || known.contains(&Digest::of(&state)) {
            return Ok(());
        }
        let path = self.local_state_file(shown_as, module)?;
        let file = path.display();
        let (why, hint) = match self.remote() {
            None => (
                format!(
                    "it was never pushed to workspace `{workspace}` and differs from that workspace's state"
                ),
                format!(
                    "hand it over with `tfleet state push {} --workspace {workspace}`, or remove it if it is an old copy",
                    shell_quote_path(&path)
                ),
            ),
            Some(_)
                if StateHeader::parse(state.as_bytes()).is_ok_and(|s| !s.may_hold_resources()) =>
            {
                return Ok(());
            }
            Some(kind) => (
                format!("the root uses the {kind} backend"),
                "move it there with `terraform init -migrate-state`, or remove the file".to_owned(),
            ),
        };
        Err(Problem::conflict(format!("there is a state in {file}, and {why}")).hint(hint))
    }

    /// Prepares `root` for init, and returns the values of init's `-backend-config` flags.
    /// `scratch` is relative to the root: a path in that flag must not contain `=`, and an absolute
    /// one could.
    pub fn prepare_init(&self, root: &Path, scratch: &Path) -> Result<Vec<PathBuf>> {
        if self.is_local() {
            if self.kind.is_none() {
                fs::write(root.join(LOCAL_BACKEND_FILE), LOCAL_BACKEND).doing("write in", root)?;
            }
            let dir = self.state_dir.clone().unwrap_or_default();
            return Ok(vec![
                format!("path={}", dir.join(STATE_FILE).display()).into(),
                format!("workspace_dir={}", dir.join(WORKSPACE_DIR).display()).into(),
            ]);
        }
        // With its earlier record, the engine can detect that the backend block has changed.
        if let Some(initialized) = self.initialized.as_ref().filter(|_| self.remote().is_some()) {
            let data_dir = root.join(".terraform");
            fs::create_dir_all(&data_dir).doing("make", &data_dir)?;
            fs::write(data_dir.join(STATE_FILE), initialized.expose())
                .doing("write in", &data_dir)?;
        }
        let write = |(number, input): (usize, &BackendInput)| {
            let (is_json, content) = match input {
                BackendInput::File { name, content } => {
                    (name.ends_with(".json"), content.expose().to_owned())
                }
                BackendInput::Text { name, value } if is_collection(name, value.expose()) => {
                    (false, format!("{name} = (\n{}\n)\n", value.expose()))
                }
                BackendInput::Text { name, value } => {
                    (true, serde_json::json!({ name: value }).to_string())
                }
            };
            let path =
                scratch.join(format!("backend-{number}.{}", if is_json { "json" } else { "hcl" }));
            fs::write(root.join(&path), content).doing("write", &path)?;
            Ok(path)
        };
        self.given.iter().enumerate().map(write).collect()
    }
}

/// Whether `value` is a list or map in HCL. The engine decides this from the backend's schema,
/// which we lack. `credentials` is the only string setting whose value looks like a collection.
fn is_collection(name: &str, value: &str) -> bool {
    value.starts_with(['[', '{'])
        && name != "credentials"
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && is_expression(value)
}

/// Quotes a path so that it can be pasted into a shell.
pub fn shell_quote_path(path: &Path) -> String {
    shell_word(&path.to_string_lossy())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_that_place_a_state_are_not_taken_for_credentials() {
        let names = ["secret_suffix", "workspace_key_prefix", "key", "secret_key", "password"];
        assert_eq!(names.map(is_named_like_a_credential), [false, false, false, true, true]);
    }
}
