//! Reads `atlantis.yaml`, following Atlantis's behaviour where tfleet can reproduce it.

use crate::dir::values_in;
use crate::tree::shown;
use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_saphyr::Spanned;
use tfleet_files::yaml::{List, Source};
use tfleet_types::{EngineKind, Result, list_first_few, quoted};

use super::root::name_fault;
use super::workflow::{Unsupported, Workflow};
use super::{Expansion, Layout, Read, Root, advice, names};
use crate::pattern::{BadPattern, Globs};
use crate::root_scan::RootScan;
use crate::tree::{Tree, join, locate};

const DEFAULT_WORKFLOW: &str = "default";
const MOST_KEY_WARNINGS: usize = 30;

type Text = Spanned<String>;
/// The keys that tfleet ignores, with a warning.
type Others = BTreeMap<String, IgnoredAny>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct File {
    #[serde(rename = "version")]
    _version: IgnoredAny,
    automerge: Option<bool>,
    autodiscover: Option<Autodiscover>,
    projects: List<Project>,
    workflows: Option<BTreeMap<String, Value>>,
    #[serde(flatten)]
    others: Others,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Autodiscover {
    mode: Option<Mode>,
    ignore_paths: List<Text>,
    #[serde(flatten)]
    others: Others,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Mode {
    Auto,
    Enabled,
    Disabled,
}

#[derive(Deserialize)]
struct Project {
    dir: Text,
    name: Option<String>,
    workspace: Option<String>,
    autoplan: Option<Autoplan>,
    execution_order_group: Option<i32>,
    #[serde(default)]
    depends_on: List<String>,
    terraform_distribution: Option<EngineKind>,
    terraform_version: Option<String>,
    workflow: Option<String>,
    #[serde(flatten)]
    others: Others,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Autoplan {
    enabled: Option<bool>,
    when_modified: List<Text>,
    #[serde(flatten)]
    others: Others,
}

impl File {
    pub(super) fn layout(
        &self,
        source: &Source,
        tree: &Tree,
        root_scan: &RootScan,
    ) -> Result<Layout> {
        let workflows = self.workflows.iter().flatten();
        let workflows = workflows.map(|(name, it)| (name.as_str(), Workflow::read(it))).collect();
        let mut reader = Reader { source, tree, root_scan, workflows, globs: Globs::default() };
        let (mut roots, mut unmatched, mut expansion) =
            (Vec::new(), Vec::new(), Expansion::default());
        for project in self.projects.iter() {
            let (dirs, is_glob) = reader.dirs_of(project)?;
            unmatched.extend(dirs.is_empty().then_some(&project.dir.value));
            for dir in dirs {
                let root = reader.root(project, &dir, is_glob)?;
                expansion.add(root.size(), source)?;
                roots.push(root);
            }
        }
        let listed: BTreeSet<_> = roots.iter().map(|root| root.dir.clone()).collect();
        for dir in self.discovered(&mut reader)?.into_iter().filter(|dir| !listed.contains(*dir)) {
            let mut root = Root::new(dir);
            reader.follow_workflow(&mut root, None);
            roots.push(root);
        }

        for clash in names::settle(&mut roots) {
            roots[clash.place].refuse(format!("{}; {}", clash.cause, clash.way_out));
        }
        let mut warnings = self.key_warnings(source.file);
        let warning =
            |dirs| format!("{} has projects that match no directory: {dirs}", source.file);
        warnings.extend(list_first_few(unmatched).map(warning));
        Ok(Layout {
            is_of_atlantis: true,
            automerge: self.automerge == Some(true),
            roots,
            warnings,
            ..Layout::default()
        })
    }

    fn discovered<'a>(&self, reader: &mut Reader<'a>) -> Result<Vec<&'a String>> {
        let discovers = match self.autodiscover.as_ref().and_then(|it| it.mode) {
            None | Some(Mode::Auto) => self.projects.is_empty(),
            Some(Mode::Enabled) => true,
            Some(Mode::Disabled) => false,
        };
        let mut ignored = Vec::new();
        for text in self.autodiscover.iter().flat_map(|it| it.ignore_paths.iter()) {
            let pattern = reader.globs.pattern("", &text.value);
            ignored.push(pattern.map_err(|cause| reader.source.refuse(text, cause))?);
        }
        let is_found = |dir: &&String| discovers && !ignored.iter().any(|it| it.matches(dir));
        Ok(reader.root_scan.roots.iter().filter(is_found).collect())
    }

    /// Returns one warning for each unsupported key, however many projects have it.
    fn key_warnings(&self, file: &str) -> Vec<String> {
        let mut keys: BTreeSet<_> = self.others.keys().cloned().collect();
        let below = |parent: &str, others: &Others| -> Vec<_> {
            others.keys().map(|key| format!("{parent}.{key}")).collect()
        };
        keys.extend(self.autodiscover.iter().flat_map(|it| below("autodiscover", &it.others)));
        for project in self.projects.iter() {
            keys.extend(project.others.keys().cloned());
            keys.extend(project.autoplan.iter().flat_map(|it| below("autoplan", &it.others)));
        }
        keys.extend(self.workflows.iter().flatten().flat_map(|(_, it)| Workflow::other_keys(it)));

        let mut keys = keys.iter();
        let warning = |key: &String| {
            format!("{file}: {} is not honoured; {}", quoted(key), advice::for_atlantis_key(key))
        };
        let mut warnings: Vec<_> = keys.by_ref().take(MOST_KEY_WARNINGS).map(warning).collect();
        warnings.extend(
            list_first_few(keys)
                .map(|keys| format!("{file}: these keys are not honoured either: {keys}")),
        );
        warnings
    }
}

struct Reader<'a> {
    source: &'a Source,
    tree: &'a Tree,
    root_scan: &'a RootScan,
    /// Each workflow by name, or the reason why tfleet cannot run it.
    workflows: BTreeMap<&'a str, std::result::Result<Workflow, Unsupported>>,
    globs: Globs,
}

impl Reader<'_> {
    /// Returns the project's directories, and whether its `dir` is a glob.
    fn dirs_of(&mut self, project: &Project) -> Result<(Vec<String>, bool)> {
        let pattern = self.globs.pattern("", &project.dir.value);
        let pattern = pattern.map_err(|cause| self.source.refuse(&project.dir, cause))?;
        if !pattern.is_glob() {
            // Keep a symlink or a submodule too, so that it is refused and not silently skipped.
            let is_there =
                self.tree.has_dir(&pattern.base) || self.tree.files.contains(&pattern.base);
            return Ok((Vec::from_iter(is_there.then_some(pattern.base)), false));
        }
        let dirs = pattern.matching(&self.root_scan.paths).into_iter();
        Ok((dirs.filter(|dir| !self.root_scan.parts.contains(*dir)).cloned().collect(), true))
    }

    fn root(&mut self, project: &Project, dir: &str, is_glob: bool) -> Result<Root> {
        let mut root = Root { is_listed: true, ..Root::new(dir) };
        self.follow_workflow(&mut root, Some(project));
        // Atlantis also ignores `name` when `dir` is a glob.
        if let Some(name) = project.name.as_ref().filter(|_| !is_glob) {
            match name_fault(name) {
                Some(rule) => root.refuse(format!("cannot use the name {}: {rule}", quoted(name))),
                None => root.settings.name = Some(name.clone()),
            }
        }
        let settings = &mut root.settings;
        settings.engine = project.terraform_distribution.or(settings.engine);
        settings.engine_version =
            project.terraform_version.as_ref().map(|it| it.trim_start_matches('v').to_owned());
        settings.group = project.execution_order_group.unwrap_or_default();
        settings.after = project.depends_on.to_vec();
        settings.manual = project.autoplan.as_ref().is_some_and(|it| it.enabled == Some(false));
        for text in project.autoplan.iter().flat_map(|it| it.when_modified.iter()) {
            let path = text.value.trim();
            let (path, is_exception) =
                path.strip_prefix('!').map_or((path, false), |it| (it, true));
            match self.globs.pattern(dir, path) {
                Ok(pattern) => settings.reads.push(Read { pattern, is_exception }),
                // No changed file can be outside the repository.
                Err(BadPattern::Outside) => {}
                Err(cause) => return Err(self.source.refuse(text, cause)),
            }
        }
        root.limit_fault().into_iter().for_each(|cause| root.refuse(cause));
        Ok(root)
    }

    /// Sets the CLI workspace and files of `root` from its workflow, or refuses the root.
    fn follow_workflow(&self, root: &mut Root, project: Option<&Project>) {
        let name = project.and_then(|it| it.workflow.as_deref());
        let workspace = project.and_then(|it| it.workspace.as_deref());
        let (name, built_in) = (name.unwrap_or(DEFAULT_WORKFLOW), Workflow::default());
        let refuse = |root: &mut Root, cause: &str| {
            root.refuse(format!(
                "its workflow {} {cause}, so tfleet might not make the same plan as Atlantis; use \
                 the steps `init`, `plan` and `apply` for those stages, or describe the roots in .tfleet.yaml",
                quoted(name)
            ));
        };
        let workflow = match self.workflows.get(name) {
            Some(Ok(workflow)) => workflow,
            None if name == DEFAULT_WORKFLOW => &built_in,
            Some(Err(cause)) => {
                refuse(root, &cause.to_string());
                &built_in
            }
            None => {
                refuse(root, &format!("is not defined in {}", self.source.file));
                &built_in
            }
        };
        root.settings.engine = workflow.engine;
        root.settings.steps.clone_from(&workflow.steps);
        let is_unit = self.root_scan.dirs.get(&root.dir).is_some_and(|dir| dir.is_terragrunt());
        let workspace = workspace.filter(|name| !name.is_empty()).unwrap_or("default");
        if workflow.runs_terragrunt {
            // Only Atlantis's built-in `plan` step selects the workspace. With a custom `run` step,
            // `workspace` only names Atlantis's clone of the repository.
            if !is_unit {
                refuse(root, "runs Terragrunt in a directory with no terragrunt.hcl");
            }
        } else {
            match workspace.parse() {
                Ok(workspace) => root.workspace = workspace,
                Err(error) => root.refuse(format!("{error}")),
            }
            if is_unit && !root.workspace.is_default() {
                refuse(root, "does not show whether Terragrunt uses the project's workspace");
            }
        }

        let dir = root.dir.clone();
        let values =
            [workspace, project.and_then(|it| it.name.as_deref()).unwrap_or_default(), shown(&dir)];
        for file in &workflow.var_files {
            match locate(&dir, &Workflow::fill(file, values)) {
                Some(file) => root.settings.var_files.push(file),
                None => refuse(root, "names a file outside the repository"),
            }
        }
        for item in workflow.backend_config.iter().map(|item| Workflow::fill(item, values)) {
            match (item.split_once('='), locate(&dir, &item)) {
                (Some((key, value)), _) => {
                    drop(root.backend_settings.insert(key.into(), value.into()))
                }
                (None, Some(file)) => {
                    // A later file overrides an earlier setting.
                    let own = values_in(self.tree, &file).unwrap_or_default().body.attributes;
                    root.backend_settings.retain(|key, _| !own.contains_key(key));
                    root.backend_files.push(file);
                }
                (None, None) => refuse(root, "names a file outside the repository"),
            }
        }
        if !is_unit {
            let of_workspace = join(&dir, &format!("env/{}.tfvars", root.workspace));
            match self.tree.has(&of_workspace) {
                true if root.settings.var_files.last() == Some(&of_workspace) => {}
                true => root.settings.var_files.push(of_workspace),
                false => root.absent_var_file = Some(of_workspace),
            }
        }
    }
}
