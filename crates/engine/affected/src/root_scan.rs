//! Finds a repository's configuration directories, and which of them look like roots.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::dir::{Dir, is_automatic_var_file, is_config};
use crate::tree::{Tree, parent, upwards};

/// The configuration files in each directory.
type Files<'a> = BTreeMap<&'a str, Vec<&'a str>>;

pub(crate) struct RootScan {
    pub(crate) dirs: BTreeMap<String, Arc<Dir>>,
    /// The keys of `dirs`.
    pub(crate) paths: BTreeSet<String>,
    pub(crate) roots: BTreeSet<String>,
    /// Directories that are not roots, because others call them, link to them or include them.
    pub(crate) parts: BTreeSet<String>,
}

impl RootScan {
    pub(crate) fn of(tree: &Tree) -> Self {
        Self::reusing(tree, |_| None)
    }

    /// Scans `tree`, which differs from this scan's tree only in `changed`. Unchanged directories
    /// are not parsed again.
    pub(crate) fn again(&self, tree: &Tree, changed: &BTreeSet<String>) -> Self {
        let configs = changed.iter().chain(&tree.links).filter(|file| is_config(file));
        let stale: BTreeSet<_> = configs.map(|file| parent(file)).collect();
        let includes_changed = changed.iter().any(|file| file.ends_with(".hcl"));
        Self::reusing(tree, |path| {
            let dir = self.dirs.get(path)?;
            let is_stale = stale.contains(path) || includes_changed && dir.is_terragrunt();
            (!is_stale).then(|| Arc::clone(dir))
        })
    }

    fn reusing(tree: &Tree, known: impl Fn(&str) -> Option<Arc<Dir>> + Sync) -> Self {
        let mut files = Files::new();
        for file in tree.files.iter().filter(|file| is_config(file)) {
            files.entry(parent(file)).or_default().push(file);
        }
        let dirs = read_all(tree, &files, &known);
        let uses = Uses::among(tree, &dirs);
        let (mut roots, mut parts) = (BTreeSet::new(), BTreeSet::new());
        for (path, dir) in &dirs {
            if uses.is_a_part(path, dir, &files[path.as_str()]) {
                parts.insert(path.clone());
            } else if dir.looks_applied()
                || uses.with_values.contains(path.as_str())
                || !path.split('/').any(|part| part == "modules")
            {
                roots.insert(path.clone());
            }
        }
        Self { paths: dirs.keys().cloned().collect(), dirs, roots, parts }
    }

    pub(crate) fn has(&self, dir: &str) -> bool {
        self.dirs.contains_key(dir)
    }

    /// Returns `root` and its local modules at any depth, including modules that are missing.
    pub(crate) fn modules_of<'a>(&'a self, root: &'a str) -> BTreeSet<&'a str> {
        let (mut found, mut pending) = (BTreeSet::new(), vec![root]);
        while let Some(path) = pending.pop() {
            if found.insert(path)
                && let Some(dir) = self.dirs.get(path)
            {
                let of_unit =
                    dir.unit.iter().flat_map(|unit| &unit.paths).filter(|it| self.has(it));
                let called = dir.modules.iter().chain(dir.templates.iter().flatten());
                pending.extend(called.chain(of_unit).map(String::as_str));
            }
        }
        found
    }
}

/// How configuration directories use each other.
#[derive(Default)]
struct Uses<'a> {
    called: BTreeSet<&'a String>,
    /// The source directories of Terragrunt stacks' units.
    templates: BTreeSet<&'a String>,
    /// Files that other directories use, through symlinks or Terragrunt includes.
    linked: BTreeSet<String>,
    /// Directories with an automatically loaded var file that no other directory links to.
    with_values: BTreeSet<&'a str>,
}

impl<'a> Uses<'a> {
    fn among(tree: &'a Tree, dirs: &'a BTreeMap<String, Arc<Dir>>) -> Self {
        let mut uses = Self::default();
        for (path, dir) in dirs {
            let of_unit = dir.unit.iter().flat_map(|unit| &unit.paths);
            let of_others =
                |it: &&String| *it != path && (dirs.contains_key(*it) || parent(it) != path);
            uses.called.extend(dir.modules.iter().chain(of_unit).filter(of_others));
            uses.templates.extend(dir.templates.iter().flatten().filter(|it| *it != path));
            let includes = dir.unit.iter().flat_map(|unit| &unit.includes);
            uses.linked.extend(includes.filter(|file| is_only_included(dirs, file, path)).cloned());
        }
        for link in &tree.links {
            uses.linked.extend(tree.target(link).filter(|target| parent(target) != parent(link)));
        }
        let values = tree.files.iter().filter(|file| is_automatic_var_file(file));
        uses.with_values =
            values.filter(|file| !uses.linked.contains(*file)).map(|file| parent(file)).collect();
        uses
    }

    fn is_a_part(&self, path: &String, dir: &Dir, files: &[&str]) -> bool {
        let only_lends = files.iter().all(|file| self.linked.contains(*file))
            && (dir.unit.is_some() || !self.with_values.contains(path.as_str()));
        // An empty backend block does not count: modules have one for Terragrunt to fill in.
        let names_a_state = dir
            .backend
            .as_ref()
            .is_some_and(|(kind, settings)| kind == "cloud" || !settings.is_empty());
        let is_module = self.called.contains(path) && !names_a_state && !dir.is_terragrunt();
        only_lends || is_module || self.templates.contains(path)
    }
}

/// Whether `file` is only an include of the unit `by`. A file that has a `source` and is not in a
/// directory above `by` is also a unit of its own.
fn is_only_included(dirs: &BTreeMap<String, Arc<Dir>>, file: &str, by: &str) -> bool {
    let included = dirs.get(parent(file)).and_then(|dir| dir.unit.as_ref());
    upwards(by).any(|above| above == parent(file))
        || included.is_none_or(|unit| !unit.names_a_source)
}

/// Reads the directories on all cores, since parsing is most of the work.
fn read_all(
    tree: &Tree,
    files: &Files,
    known: &(impl Fn(&str) -> Option<Arc<Dir>> + Sync),
) -> BTreeMap<String, Arc<Dir>> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let share = |core| -> Vec<_> {
        let read = |dir, files| known(dir).unwrap_or_else(|| Arc::new(Dir::read(tree, dir, files)));
        let dirs = files.iter().skip(core).step_by(cores);
        dirs.map(|(&dir, files)| (dir.to_owned(), read(dir, files.as_slice()))).collect()
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = (0..cores).map(|core| scope.spawn(move || share(core))).collect();
        let done = threads.into_iter().map(|thread| thread.join());
        done.flat_map(|dirs| dirs.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
            .collect()
    })
}
