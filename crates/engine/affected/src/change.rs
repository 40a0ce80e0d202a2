//! Indexes the changed files once, so that the search for each root is fast.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use tfleet_hcl::version_files::{dirs_served_by, sole_engine_of, versions_in};
use tfleet_types::EngineKind;

use crate::dir::{CACHES, is_automatic_var_file, is_config, is_var_file, values_in};
use crate::manifest;
use crate::manifest::Layout;
use crate::pattern::{Pattern, Texts};
use crate::root_scan::RootScan;
use crate::snapshot::Snapshot;
use crate::tree::{Tree, name, parent, upwards};

/// Directories that belong to other tools. A root does not own the files in them.
const TOOL_DIRS: [&str; 10] = [
    ".buildkite",
    ".changes",
    ".circleci",
    ".devcontainer",
    ".forgejo",
    ".gitea",
    ".github",
    ".gitlab",
    ".idea",
    ".vscode",
];

type Files<'a> = Vec<&'a String>;

pub(crate) struct Change<'a> {
    pub(crate) changed: &'a BTreeSet<String>,
    pub(crate) tree: &'a Tree,
    pub(crate) root_scan: &'a RootScan,
    /// The var files and backend files that the repository's config assigns to any root.
    pub(crate) given: &'a BTreeSet<String>,
    /// The changed files, symlinks and var files that each configuration directory owns.
    pub(crate) own: BTreeMap<&'a str, Files<'a>>,
    /// Changed var files outside any root, by each variable that they set now or set before.
    pub(crate) setting: BTreeMap<String, Files<'a>>,
    /// Changed var files outside any root that do not parse, and so may set any variable.
    pub(crate) setting_any: Files<'a>,
    /// Changed `.hcl` files, by their directory.
    pub(crate) includes: BTreeMap<&'a str, Files<'a>>,
    /// Version files whose engine version changed, by the directory that they apply to.
    pub(crate) pinning: BTreeMap<&'a str, Files<'a>>,
    /// The changed paths, each with a leading slash.
    texts: Texts,
    by_outline: Memo<String, Files<'a>>,
    by_pattern: Memo<(String, Option<String>), Matches<'a>>,
}

type Memo<K, V> = RefCell<HashMap<K, Rc<V>>>;

pub(crate) struct Matches<'a> {
    pub(crate) changed: Files<'a>,
    pub(crate) links: Files<'a>,
}

/// Returns the nearest configuration directory above `file`, which could read it from a script or a
/// computed path. Documentation and other tools' files have no owner.
fn owner<'a>(file: &'a str, root_scan: &RootScan) -> Option<&'a str> {
    let dir = upwards(parent(file)).find(|dir| root_scan.has(dir))?;
    let way = parent(file)[dir.len()..].trim_start_matches('/');
    let is_for_a_tool =
        way.split('/').any(|part| TOOL_DIRS.contains(&part) || CACHES.contains(&part));
    // Other Markdown may be an input, such as a website or a prompt, that is archived whole.
    let name = name(file).to_ascii_lowercase();
    let is_documentation = name.ends_with(".md")
        && (name == "readme.md" || matches!(way.split('/').next(), Some("" | "doc" | "docs")));
    (!is_for_a_tool && !is_documentation && !manifest::FILES.contains(&file)).then_some(dir)
}

/// Whether no root owns `file`. Shared `.tf` files at the top of the repository do not make the top
/// directory its owner.
fn is_stray(file: &str, root_scan: &RootScan) -> bool {
    owner(file, root_scan).is_none_or(|dir| dir.is_empty() && !root_scan.roots.contains(dir))
}

/// The Terraform and OpenTofu versions in `file`. Other tools' versions affect no root.
fn pins_in(tree: &Tree, file: &str) -> [Option<Vec<String>>; 2] {
    let text = tree.read(file).unwrap_or_default();
    [EngineKind::Terraform, EngineKind::Tofu].map(|kind| versions_in(kind, file, &text).ok())
}

/// The files that `layouts` assign to roots, except those that the engine loads automatically.
pub(crate) fn given_files<'a>(
    tree: &Tree,
    layouts: impl Iterator<Item = &'a Layout>,
) -> BTreeSet<String> {
    let named = layouts.flat_map(|layout| &layout.roots).flat_map(|root| root.given_files());
    let files = named.flat_map(|file| [Some(file.clone()), tree.target(file)]).flatten();
    files.filter(|file| !is_automatic_var_file(file) && !is_config(file)).collect()
}

impl<'a> Change<'a> {
    pub(crate) fn new(
        changed: &'a BTreeSet<String>,
        given: &'a BTreeSet<String>,
        now: &'a Snapshot,
        earlier: &Snapshot,
    ) -> Self {
        let Snapshot { tree, root_scan, .. } = now;
        let mut this = Self {
            changed,
            tree,
            root_scan,
            given,
            own: BTreeMap::new(),
            setting: BTreeMap::new(),
            setting_any: Vec::new(),
            includes: BTreeMap::new(),
            pinning: BTreeMap::new(),
            texts: Texts::new(changed.iter().map(|file| format!("/{file}")).collect()),
            by_outline: RefCell::default(),
            by_pattern: RefCell::default(),
        };
        let var_files = tree.files.iter().filter(|file| is_var_file(file));
        let files: BTreeSet<_> = changed.iter().chain(&tree.links).chain(var_files).collect();
        for file in files.into_iter().filter(|file| !given.contains(*file)) {
            if let Some(dir) = owner(file, root_scan) {
                this.own.entry(dir).or_default().push(file);
            }
        }
        for file in changed.iter().filter(|file| !given.contains(*file)) {
            if file.ends_with(".hcl") {
                this.includes.entry(parent(file)).or_default().push(file);
            }
            for dir in dirs_served_by(file) {
                if sole_engine_of(file).is_some()
                    || pins_in(tree, file) != pins_in(&earlier.tree, file)
                {
                    this.pinning.entry(dir).or_default().push(file);
                }
            }
            let holders = || [now, earlier].into_iter().filter(|it| it.tree.files.contains(file));
            if is_var_file(file) {
                let strays = holders().filter(|holder| is_stray(file, &holder.root_scan));
                strays.for_each(|holder| this.note_stray(file, &holder.tree));
            }
        }
        this
    }

    fn note_stray(&mut self, file: &'a String, tree: &Tree) {
        let Some(values) = values_in(tree, file) else { return self.setting_any.push(file) };
        for variable in values.body.attributes.into_keys() {
            let files = self.setting.entry(variable).or_default();
            files.extend((files.last() != Some(&file)).then_some(file));
        }
    }

    /// The changed files whose paths end with `outline`, sorted. A `*` matches any text.
    pub(crate) fn ending_like(&self, outline: &str) -> Rc<Files<'a>> {
        let find = || {
            let texts = self.texts.fitting(&format!("*/{outline}"));
            Rc::new(texts.into_iter().filter_map(|text| self.changed.get(&text[1..])).collect())
        };
        Rc::clone(self.by_outline.borrow_mut().entry(outline.into()).or_insert_with(find))
    }

    pub(crate) fn covered_by(&self, pattern: &Pattern) -> Rc<Matches<'a>> {
        let among =
            |paths| pattern.near(paths).into_iter().filter(|it| pattern.covers(it)).collect();
        let find =
            || Rc::new(Matches { changed: among(self.changed), links: among(&self.tree.links) });
        let (base, glob) = pattern.key();
        let key = (base.to_owned(), glob.map(str::to_owned));
        Rc::clone(self.by_pattern.borrow_mut().entry(key).or_insert_with(find))
    }
}
