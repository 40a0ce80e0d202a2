//! A root, with what the repository's config says of it.

use serde_saphyr::Location;
use tfleet_types::{CliWorkspace, EngineKind, FoundRoot, RelativePath, quoted};

use crate::pattern::Pattern;
use crate::root_scan::RootScan;
use crate::tree::{NOT_UTF8, Tree, shown, upwards};

pub(crate) const MOST_AFTER: usize = 500;
/// Of var files, of backend files and of tags.
const MOST_ITEMS: usize = 50;
const NAME_BYTES: usize = 200;

/// A directory with one state. Paths are from the top of the repository.
#[derive(Clone, Default)]
pub(crate) struct Root {
    pub(crate) name: String,
    pub(crate) dir: String,
    pub(crate) workspace: CliWorkspace,
    pub(crate) backend_files: Vec<String>,
    pub(crate) settings: Settings,
    /// The config asks for this very state, rather than adjusting what is found.
    pub(crate) is_listed: bool,
    /// It would be a var file if it were there, so its deletion reaches this root alone.
    pub(super) absent_var_file: Option<String>,
    /// The last entry that says something of it.
    pub(super) origin: Option<Location>,
}

#[derive(Clone, Default, PartialEq)]
pub(crate) struct Settings {
    pub(super) name: Option<String>,
    /// What stands for the directory in the names of its states.
    pub(super) stem: Option<String>,
    pub(super) var_files: Vec<String>,
    pub(super) engine: Option<EngineKind>,
    pub(super) tags: Vec<String>,
    pub(super) refusal: Option<String>,
    pub(crate) manual: bool,
    pub(crate) group: i32,
    /// Names, directories and globs.
    pub(crate) after: Vec<String>,
    pub(crate) reads: Vec<Read>,
}

/// Files that reach a root although its configuration does not show it.
#[derive(Clone, PartialEq)]
pub(crate) struct Read {
    pub(crate) pattern: Pattern,
    /// It takes files away from those before it.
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

impl Root {
    pub(crate) fn new(dir: &str) -> Self {
        Self { name: shown(dir).into(), dir: dir.into(), ..Self::default() }
    }

    /// Two roots that agree in this would share a state.
    pub(crate) fn state(&self) -> (&str, &CliWorkspace, &[String]) {
        (&self.dir, &self.workspace, &self.backend_files)
    }

    pub(crate) fn given_files(&self) -> impl Iterator<Item = &String> {
        self.needed_files().chain(&self.absent_var_file)
    }

    fn needed_files(&self) -> impl Iterator<Item = &String> {
        self.settings.var_files.iter().chain(&self.backend_files)
    }

    /// How much of [`super::Expansion`] it takes.
    pub(super) fn size(&self) -> usize {
        let Settings { tags, after, reads, .. } = &self.settings;
        1 + self.needed_files().count() + tags.len() + after.len() + reads.len()
    }

    pub(super) fn limit_fault(&self) -> Option<String> {
        let Settings { var_files, tags, after, .. } = &self.settings;
        let lists = [
            ("var files", var_files, MOST_ITEMS),
            ("backend files", &self.backend_files, MOST_ITEMS),
            ("tags", tags, MOST_ITEMS),
            ("roots to follow", after, MOST_AFTER),
        ];
        let (things, _, most) = lists.into_iter().find(|(_, list, most)| list.len() > *most)?;
        Some(format!("{} is over the limit of {most} {things}", quoted(shown(&self.dir))))
    }

    /// The first cause stands.
    pub(super) fn refuse(&mut self, cause: String) {
        self.settings.refusal.get_or_insert(cause);
    }

    /// Refuses it if the files that it needs are not to be had.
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

    /// What does not fit is left out, and the root has a refusal that says so.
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
            engine: *engine,
            tags: tags.clone(),
            manual: *manual,
            group: *group,
            refusal: refusal.clone(),
            ..FoundRoot::default()
        }
    }
}
