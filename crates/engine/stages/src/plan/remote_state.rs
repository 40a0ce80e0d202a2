//! Supports `terraform_remote_state` with the `local` backend. Another root's managed state is not
//! on disk, so its outputs are written to the path where the engine expects that state file.

use super::reads::{Place, REMOTE_STATE, RemoteState, ShownState};
use std::collections::BTreeSet;
use std::fs;
use std::fs::File;
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tfleet_files::{Context, read_json, relative, remove_tree};
use tfleet_hcl::backend::{Backend, STATE_FILE, WORKSPACE_DIR};
use tfleet_hcl::{Document, Module, file_name, text};
use tfleet_log::mask::sensitive_in_state;
use tfleet_types::{Inputs, Problem, Result, RootId};

use crate::{Planned, Root};

/// A state file that the configuration may read.
enum Wanted {
    Exact(PathBuf),
    /// The path has expressions, so only its literal start and end are known.
    Computed {
        start: PathBuf,
        end: String,
    },
}

/// The local state files that a root reads.
pub struct LocalReads<'a> {
    root: &'a Root,
    id: &'a RootId,
    wanted: Vec<Wanted>,
}

/// A root whose state file is read, or may be.
pub struct ReadRoot {
    pub id: RootId,
    pub file: PathBuf,
    /// The configuration names this exact file, rather than a computed path that could match it.
    pub is_certain: bool,
}

/// Resolves `.` and `..` without reading the disk, since the path need not exist yet.
pub(crate) fn normal(path: &Path) -> PathBuf {
    let mut normal = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(normal.pop()),
            Component::CurDir => {}
            other => normal.push(other),
        }
    }
    normal
}

/// Reads an attribute as a string template. Any other expression becomes the placeholder `${}`.
fn template(value: Option<&Value>) -> Option<String> {
    let written = text(value?).unwrap_or_else(|| "${}".into());
    let quoted = written.strip_prefix('"').and_then(|rest| rest.strip_suffix('"'));
    let is_expression = written.contains(['(', '[', '?', '$'])
        || ["var.", "local.", "each.", "data.", "module.", "terraform.workspace"]
            .iter()
            .any(|start| written.starts_with(start));
    Some(match quoted {
        Some(template) => template.to_owned(),
        None if is_expression => "${}".into(),
        None => written,
    })
}

impl Wanted {
    /// `path` is a template in the module in `module_dir`, and the engine runs in `cwd`.
    fn new(path: &str, cwd: &Path, module_dir: &str) -> Self {
        let path = path.replace("${path.module}", module_dir);
        let path = path.replace("${path.root}", ".").replace("${path.cwd}", ".");
        let Some((start, _)) = path.split_once("${") else {
            return Self::Exact(normal(&cwd.join(path)));
        };
        let start = start.rsplit_once('/').map_or("/".into(), |(dir, _)| normal(&cwd.join(dir)));
        let end = path.rsplit(['}']).next().unwrap_or_default();
        Self::Computed { start, end: end.rsplit("./").next().unwrap_or_default().to_owned() }
    }

    fn matches(&self, file: &Path) -> bool {
        match self {
            Self::Exact(path) => path == file,
            Self::Computed { start, end } => {
                file.starts_with(start) && file.to_string_lossy().ends_with(end)
            }
        }
    }
}

impl Root {
    /// Returns `None` if the root and its modules read no local state. Call this after init.
    pub fn local_reads<'a>(&'a self, id: &'a RootId) -> Result<Option<LocalReads<'a>>> {
        let mut wanted = Vec::new();
        for dir in &BTreeSet::from_iter(self.module_dirs()?.into_values()) {
            for (file, source) in self.config_texts(dir)? {
                if source.contains(REMOTE_STATE) {
                    let paths = paths_in(&Document::config(&file_name(&file), &source)?);
                    wanted.extend(paths.iter().map(|path| Wanted::new(path, &self.dir, dir)));
                }
            }
        }
        Ok((!wanted.is_empty()).then_some(LocalReads { root: self, id, wanted }))
    }
}

/// The paths that a file's `terraform_remote_state` blocks may read, as string templates.
fn paths_in(Document { body, .. }: &Document) -> Vec<String> {
    let mut paths = Vec::new();
    for data in
        body.blocks("data").filter(|it| it.labels.first().is_some_and(|it| it == REMOTE_STATE))
    {
        let may_be_local = |backend: String| backend == "local" || backend.contains("${");
        if !template(data.body.value("backend")).is_none_or(may_be_local) {
            continue;
        }
        let Some(config) = data.body.value("config").and_then(Value::as_object) else {
            paths.push("${}".to_owned());
            continue;
        };
        paths.extend(template(config.get("path")));
        let workspace = template(data.body.value("workspace"));
        if let Some((dir, workspace)) = template(config.get("workspace_dir")).zip(workspace) {
            paths.push(format!("{dir}/{workspace}/{STATE_FILE}"));
        }
    }
    paths
}

impl LocalReads<'_> {
    /// The root's source directory. For a Terragrunt unit, the engine runs in a directory below it.
    fn home(&self) -> &Path {
        self.root.unit.as_ref().map_or(&self.root.dir, |unit| &unit.launcher.unit)
    }

    /// The roots whose state may be read, among `known` and the roots that literal paths point to.
    pub fn roots_among(&self, mut known: Vec<RootId>) -> Vec<ReadRoot> {
        for wanted in &self.wanted {
            if let Wanted::Exact(file) = wanted {
                known.extend(self.root_around(file).filter(|root| !known.contains(root)));
            }
        }
        let read = |id: RootId| {
            let file = self.state_file_of(&id)?;
            let matching: Vec<_> = self.wanted.iter().filter(|it| it.matches(&file)).collect();
            let is_certain = matching.iter().any(|it| matches!(it, Wanted::Exact(_)));
            let is_its_own = id.has_dir_of(self.id) && id.cli_workspace == self.id.cli_workspace;
            (!matching.is_empty() && !is_its_own).then_some(ReadRoot { id, file, is_certain })
        };
        known.into_iter().filter_map(read).collect()
    }

    /// The root whose default state path is `file`.
    fn root_around(&self, file: &Path) -> Option<RootId> {
        let (mut dir, mut cli_workspace) = (file.parent()?, Default::default());
        if dir.parent()?.ends_with(WORKSPACE_DIR) {
            cli_workspace = dir.file_name()?.to_str()?.parse().ok()?;
            dir = dir.parent()?.parent()?;
        }
        let way = Path::new(self.id.dir.as_str()).join(relative(self.home(), dir));
        // `normal` would drop a `..` that leaves the repository.
        let inside = normal(&Path::new("/top").join(way));
        let dir = inside.strip_prefix("/top").ok()?.to_str()?.parse().ok()?;
        let repository = self.id.repository.clone();
        Some(RootId { repository, dir, cli_workspace, ..RootId::default() })
    }

    /// Where the engine would keep the state of `other` if it were run there by hand.
    fn state_file_of(&self, other: &RootId) -> Option<PathBuf> {
        let from_top = |root: &RootId| Path::new("/").join(&root.dir);
        let dir = normal(&self.home().join(relative(&from_top(self.id), &from_top(other))));
        // Outside a repository, the bundle may not hold that root.
        let module = Module::load_root(&dir, self.root.engine.version.kind).unwrap_or_default();
        let backend = Backend::new(&module, &Inputs::default(), &other.cli_workspace).ok()?;
        Some(normal(&backend.local_state_file(&dir, &module).ok()?))
    }

    /// Writes a state with `outputs` and no resources to `file`. Without `outputs`, only removes
    /// the existing file, which may be an old copy.
    pub fn place(&self, file: &Path, outputs: Option<&RawValue>) -> Result<()> {
        let (dir, base) = (file.parent().unwrap_or(file), self.root.work.base());
        let existing = dir.ancestors().find_map(|dir| dir.canonicalize().ok());
        if !existing.is_some_and(|dir| dir.starts_with(base)) {
            let file = file.display();
            return Err(Problem::invalid(format!("the state {file} is outside the job's files"))
                .hint("give `terraform_remote_state` a relative path without symlinks"));
        }
        remove_tree(file)?;
        let Some(outputs) = outputs else { return Ok(()) };
        let state = format!(
            r#"{{"version":4,"serial":1,"lineage":"outputs","outputs":{outputs},"resources":[]}}"#
        );
        fs::create_dir_all(dir).and_then(|()| fs::write(file, state)).doing("write", file)?;
        self.root.log.mask_state(File::open(file).doing("read", file)?);
        Ok(())
    }
}

impl Planned {
    /// Makes the saved plan's apply mask the sensitive outputs in `file`, which was written by
    /// `LocalReads::place`. The plan does not mark them as sensitive.
    pub fn mask_outputs_in(&mut self, file: &Path) -> Result<()> {
        self.secrets.extend(sensitive_in_state(File::open(file).doing("read", file)?));
        Ok(())
    }
}

impl Root {
    /// The local state files that `planned` has read. Returns `None` if a read is deferred to the
    /// apply, since that read could be of any file.
    pub fn local_states_read_by(&self, planned: &Planned) -> Result<Option<Vec<PathBuf>>> {
        let Plan { prior_state, resource_changes } = read_json(&planned.json)?;
        let is_deferred = |it: &Change| it.kind == REMOTE_STATE && it.change.actions == ["read"];
        if resource_changes.iter().any(is_deferred) {
            return Ok(None);
        }
        let file = |state: RemoteState| match state.place(self)? {
            Place::File(file) => Some(file),
            _ => None,
        };
        Ok(Some(prior_state.remote_states().into_iter().filter_map(file).collect()))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Plan {
    prior_state: ShownState,
    resource_changes: Vec<Change>,
}

#[derive(Deserialize)]
struct Change {
    #[serde(rename = "type")]
    kind: String,
    change: Actions,
}

#[derive(Deserialize)]
struct Actions {
    actions: Vec<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn reads(config: &str, file: &str) -> bool {
        let source = format!("data \"{REMOTE_STATE}\" \"it\" {{\n{config}\n}}\n");
        let paths = paths_in(&Document::config("main.tf", &source).unwrap());
        let mut wanted = paths.iter().map(|it| Wanted::new(it, Path::new("/r/dev/app"), "../../m"));
        wanted.any(|wanted| wanted.matches(Path::new(file)))
    }

    #[test]
    fn every_way_to_write_a_path_reaches_its_file() {
        let (net, other) = ("/r/dev/net/terraform.tfstate", "/r/dev/db/terraform.tfstate");
        for (path, reads_other) in [
            (r#""../net/terraform.tfstate""#, false),
            (r#""${path.root}/../net/terraform.tfstate""#, false),
            (r#""${path.module}/../dev/net/terraform.tfstate""#, false),
            (r#""../../${var.env}/net/terraform.tfstate""#, false),
            (r#""${abspath(path.root)}/../net/terraform.tfstate""#, false),
            (r#""../${each.key}/terraform.tfstate""#, true),
            (r#"abspath("${path.root}/../net/terraform.tfstate")"#, true),
            ("var.path", true),
        ] {
            let config = format!("backend = \"local\"\nconfig = {{ path = {path} }}");
            assert!(reads(&config, net), "{path}");
            assert_eq!(reads(&config, other), reads_other, "{path}");
        }
        assert!(!reads("backend = \"consul\"\nconfig = { path = var.path }", net));
        let by_workspace = "backend = \"local\"\nworkspace = terraform.workspace\n\
                            config = { workspace_dir = \"../net/terraform.tfstate.d\" }";
        assert!(reads(by_workspace, "/r/dev/net/terraform.tfstate.d/eu/terraform.tfstate"));
    }
}
