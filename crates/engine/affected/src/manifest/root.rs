//! A root and its settings from the repository's config.

use serde_saphyr::Location;
use std::collections::BTreeMap;
use tfleet_types::CustomStep;
use tfleet_types::{CliWorkspace, EngineKind, FoundRoot, RelativePath, quoted};

use crate::pattern::Pattern;
use crate::root_scan::RootScan;
use crate::tree::{NOT_UTF8, Tree, shown, upwards};

pub(crate) const MAX_AFTER: usize = 500;
/// The limit on each of a root's lists of var files, backend files and tags.
const MOST_ITEMS: usize = 50;
const NAME_BYTES: usize = 200;

/// A directory with one state. Paths are relative to the top of the repository.
#[derive(Clone, Default)]
pub(crate) struct Root {
    pub(crate) name: String,
    pub(crate) dir: String,
    pub(crate) workspace: CliWorkspace,
    pub(crate) backend_files: Vec<String>,
    /// These override `backend_files`.
    pub(crate) backend_settings: BTreeMap<String, String>,
    pub(crate) settings: Settings,
    /// Whether the config declares this state, rather than only adjusting a root that was found.
    pub(crate) is_listed: bool,
    /// A var file that the root would use if it existed. Deleting it affects only this root.
    pub(super) absent_var_file: Option<String>,
    /// The location of the last config entry for this root, for error messages.
    pub(super) origin: Option<Location>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Settings {
    pub(super) name: Option<String>,
    /// Replaces the directory in the generated names of the directory's states.
    pub(super) stem: Option<String>,
    pub(super) var_files: Vec<String>,
    pub(super) engine: Option<EngineKind>,
    pub(super) engine_version: Option<String>,
    pub(super) steps: Vec<CustomStep>,
    pub(super) tags: Vec<String>,
    pub(super) refusal: Option<String>,
    pub(crate) manual: bool,
    pub(crate) group: i32,
    /// The roots to apply first, by name, directory or glob.
    pub(crate) after: Vec<String>,
    pub(crate) reads: Vec<Read>,
}

/// A pattern for files that affect a root although its `.tf` files do not mention them.
#[derive(Clone, PartialEq)]
pub(crate) struct Read {
    pub(crate) pattern: Pattern,
    /// A `!` pattern, which excludes files that earlier patterns matched.
    pub(crate) is_exception: bool,
}

/// Why `text` cannot be a name or a tag.
pub(super) fn name_fault(text: &str) -> Option<String> {
    let is_fit = (1..=NAME_BYTES).contains(&text.trim().len())
        && text.trim() == text
        && !text.contains(char::is_control);
    (!is_fit)
        .then(|| format!("use 1 to {NAME_BYTES} bytes on one line, with no space at either end"))
}

pub(super) fn is_a_setting_key(key: &str) -> bool {
    !key.is_empty() && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl Root {
    pub(crate) fn new(dir: &str) -> Self {
        Self { name: shown(dir).into(), dir: dir.into(), ..Self::default() }
    }

    /// Identifies the root's state: two roots with equal values would share one.
    pub(crate) fn state(&self) -> (&str, &CliWorkspace, &[String], &BTreeMap<String, String>) {
        (&self.dir, &self.workspace, &self.backend_files, &self.backend_settings)
    }

    pub(crate) fn given_files(&self) -> impl Iterator<Item = &String> {
        self.needed_files().chain(&self.absent_var_file)
    }

    fn needed_files(&self) -> impl Iterator<Item = &String> {
        self.settings.var_files.iter().chain(&self.backend_files)
    }

    /// What this root adds to the [`super::Expansion`] count.
    pub(super) fn size(&self) -> usize {
        let Settings { tags, after, reads, steps, .. } = &self.settings;
        1 + self.backend_settings.len()
            + steps.len()
            + self.needed_files().count()
            + tags.len()
            + after.len()
            + reads.len()
    }

    pub(super) fn limit_fault(&self) -> Option<String> {
        let Settings { var_files, tags, after, .. } = &self.settings;
        let lists = [
            ("var files", var_files, MOST_ITEMS),
            ("backend files", &self.backend_files, MOST_ITEMS),
            ("tags", tags, MOST_ITEMS),
            ("roots to wait for", after, MAX_AFTER),
        ];
        let (things, _, most) = lists.into_iter().find(|(_, list, most)| list.len() > *most)?;
        Some(format!("{} is over the limit of {most} {things}", quoted(shown(&self.dir))))
    }

    /// Marks the root as unable to run. Only the first cause is kept.
    pub(super) fn refuse(&mut self, cause: String) {
        self.settings.refusal.get_or_insert(cause);
    }

    /// Refuses the root if a path is invalid, or its configuration or a file it needs is missing.
    pub(super) fn check(&mut self, tree: &Tree, root_scan: &RootScan) {
        let is_unfit =
            |path: &&String| path.contains(NOT_UTF8) || path.parse::<RelativePath>().is_err();
        let cause = if let Some(path) = self.needed_files().chain([&self.dir]).find(is_unfit) {
            format!("the path {} is over 1000 bytes long or not UTF-8; rename it", quoted(path))
        } else if !root_scan.has(&self.dir) {
            let dir = quoted(shown(&self.dir));
            format!(
                "{dir} holds no configuration; commit some, or take it out of the repository's config"
            )
        } else if let Some(file) = self.needed_files().find(|file| !tree.has(file)) {
            format!("{} is not in the repository; commit it, or stop naming it", quoted(file))
        } else {
            return;
        };
        self.refuse(cause);
    }

    /// Invalid paths and those over the limit are left out. The root's refusal reports them.
    pub(crate) fn found(&self) -> FoundRoot {
        let Settings { var_files, engine, tags, refusal, manual, group, .. } = &self.settings;
        let paths =
            |files: &[String]| files.iter().take(MOST_ITEMS).flat_map(|it| it.parse()).collect();
        FoundRoot {
            name: self.name.clone(),
            dir: upwards(&self.dir).find_map(|dir| dir.parse().ok()).unwrap_or_default(),
            cli_workspace: self.workspace.clone(),
            var_files: paths(var_files),
            backend_files: paths(&self.backend_files),
            backend_settings: self.backend_settings.clone(),
            engine: *engine,
            engine_version: self.settings.engine_version.clone(),
            steps: self.settings.steps.clone(),
            tags: tags.clone(),
            manual: *manual,
            group: *group,
            refusal: refusal.clone(),
            ..FoundRoot::default()
        }
    }
}
