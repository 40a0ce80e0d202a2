//! Works out which roots a change affects, removes or hides.

use crate::removal::to_destroy;
use std::collections::{BTreeMap, BTreeSet};
use tfleet_types::FoundRoot;

use tfleet_hcl::version_files::dirs_served_by;
use tfleet_sources::CommitRange;
use tfleet_types::{Result, list_first_few};

use crate::change::{Change, given_files};
use crate::dir::{is_config, is_var_file};
use crate::git::Repository;
use crate::manifest;
use crate::manifest::{Layout, Root};
use crate::reach::reaching;
use crate::snapshot::Snapshot;
use crate::tree::{Tree, Versions, shown};

/// The files that changed in a [`CommitRange`].
pub(crate) struct Diff {
    changed: BTreeSet<String>,
    /// The changed files that are the repository's config, or symlinks on the path to it.
    edited: BTreeSet<String>,
    /// The old versions of the changed files that define roots or their inputs.
    before: Versions,
    /// The `edited` files at the end of the range. `None` if the range ends at the working tree.
    after: Option<Versions>,
}

impl Diff {
    /// Returns `None` if either commit is missing, in which case anything may have changed.
    pub(crate) async fn of(
        span: &CommitRange,
        repository: &Repository,
        tree: &Tree,
    ) -> Result<Option<Self>> {
        let (from, to) = (span.from.as_str(), span.to.as_ref().map(|to| to.as_str()));
        for commit in [from, to.unwrap_or(from)] {
            if !repository.has(commit).await {
                return Ok(None);
            }
        }
        let changed = repository.changed(from, to).await?;
        let edited: BTreeSet<_> = manifest::sources(tree).intersection(&changed).cloned().collect();
        let tells = |file: &&String| {
            is_config(file)
                || is_var_file(file)
                || file.ends_with(".hcl")
                || edited.contains(*file)
                || !dirs_served_by(file).is_empty()
        };
        let telling: Vec<_> = changed.iter().filter(tells).collect();
        let before = repository.versions(from, &telling).await?;
        let after = match to.filter(|_| !edited.is_empty()) {
            Some(to) => Some(repository.versions(to, &Vec::from_iter(&edited)).await?),
            None => None,
        };
        Ok(Some(Self { changed, edited, before, after }))
    }
}

pub(crate) struct Effect {
    /// For each root of the layout, the first few changed files that affect it.
    pub(crate) because: Vec<Vec<String>>,
    pub(crate) removed: Vec<String>,
    pub(crate) removed_roots: Vec<FoundRoot>,
    pub(crate) warnings: Vec<String>,
}

impl Effect {
    /// Without a `diff`, every root is affected. `most` limits each list in `because`.
    pub(crate) fn of(diff: Option<&Diff>, now: &Snapshot, most: usize) -> Self {
        let Layout { roots, .. } = &now.layout;
        let Some(diff) = diff else {
            return Self {
                because: roots.iter().map(|root| vec![shown(&root.dir).to_owned()]).collect(),
                removed: Vec::new(),
                removed_roots: Vec::new(),
                warnings: passed_over(&now.layout, |_| true).into_iter().collect(),
            };
        };
        let earlier = (!diff.before.is_empty()).then(|| now.earlier(&diff.before));
        let earlier = earlier.as_ref().unwrap_or(now);
        let edit = (!diff.edited.is_empty()).then(|| Edit::new(diff, now, earlier));

        let given = given_files(&now.tree, [&now.layout, &earlier.layout].into_iter());
        let named = now.layout.roots.iter().flat_map(Root::given_files).collect::<BTreeSet<_>>();
        let (ignored, changed): (BTreeSet<_>, _) = diff.changed.iter().cloned().partition(|file| {
            now.layout.ignores(file) && !given.contains(file) && !named.contains(file)
        });
        let change = Change::new(&changed, &given, now, earlier);

        let rewritten = edit.as_ref().map(|edit| edit.rewritten(&now.layout)).unwrap_or_default();
        let because = |root: &Root| {
            let mut files = reaching(&change, root, most);
            if rewritten.contains(root.name.as_str()) {
                files.extend(diff.edited.iter().cloned());
            }
            files.into_iter().take(most).collect()
        };
        let is_reached = |dir: &str| !reaching(&change, &Root::new(dir), 1).is_empty();
        let mut warnings = edit.as_ref().map(|edit| edit.hidden(now, &ignored)).unwrap_or_default();
        warnings.extend(passed_over(&now.layout, is_reached));
        let removed = removed(now, earlier, edit.as_ref());
        Self {
            because: roots.iter().map(because).collect(),
            removed_roots: to_destroy(&removed, now, earlier),
            removed: removed.into_values().collect(),
            warnings,
        }
    }
}

fn passed_over(layout: &Layout, is_reached: impl Fn(&str) -> bool) -> Option<String> {
    let file = layout.file.filter(|_| layout.is_of_atlantis)?;
    let dirs =
        list_first_few(layout.skipped.iter().filter(|dir| is_reached(dir)).map(|dir| shown(dir)))?;
    Some(format!(
        "{file} skips roots that the change affects: {dirs}; list them under `projects`, or \
         let `autodiscover` find them"
    ))
}

/// The names of the roots that existed before the change and no longer do, by their earlier index.
fn removed(now: &Snapshot, earlier: &Snapshot, edit: Option<&Edit>) -> BTreeMap<usize, String> {
    // A state that still exists at the end of the range was not removed by this change.
    let kept = edit.and_then(|edit| edit.new.as_ref()).into_iter().chain([&now.layout]);
    let kept: BTreeSet<_> = kept.flat_map(|layout| &layout.roots).map(Root::state).collect();
    let dirs: BTreeSet<_> = now.layout.roots.iter().map(|root| &root.dir).collect();
    let is_removed = |root: &&Root| {
        let Some(was) = earlier.root_scan.dirs.get(&root.dir) else { return false };
        if !now.root_scan.has(&root.dir) {
            return true;
        }
        if kept.contains(&root.state()) || edit.is_some_and(|edit| edit.old.is_none()) {
            return false;
        }
        let is_ignored = now.layout.skipped.contains(&root.dir);
        root.is_listed || dirs.contains(&root.dir) || was.looks_applied() && !is_ignored
    };
    let names: BTreeSet<_> = now.layout.roots.iter().map(|root| &root.name).collect();
    let name = |root: &Root| match names.contains(&root.name) {
        true => root.full_name(),
        false => root.name.clone(),
    };
    let roots = earlier.layout.roots.iter().enumerate();
    roots.filter(|(_, root)| is_removed(root)).map(|(place, root)| (place, name(root))).collect()
}

/// An edit of the repository's config. Both versions are applied to the current directories, so
/// that the two layouts differ only by the edit.
struct Edit {
    /// `None` if the old config was invalid.
    old: Option<Layout>,
    /// `None` if the new config is the one in the working tree.
    new: Option<Layout>,
}

impl Edit {
    fn new(diff: &Diff, now: &Snapshot, earlier: &Snapshot) -> Self {
        let new = diff.after.as_ref().and_then(|after| now.layout_by(&now.tree.with(after)));
        Self { old: now.layout_by(&earlier.tree), new }
    }

    /// The names of the roots whose settings the edit changes. Edits merged in from the base branch
    /// do not count.
    fn rewritten<'a>(&self, now: &'a Layout) -> BTreeSet<&'a str> {
        let name = |root: &'a Root| root.name.as_str();
        let Some(old) = &self.old else { return now.roots.iter().map(name).collect() };
        let old: BTreeMap<_, _> = old.roots.iter().map(|it| (it.state(), &it.settings)).collect();
        let is_new = |root: &&Root| old.get(&root.state()) != Some(&&root.settings);
        let new = &self.new.as_ref().unwrap_or(now).roots;
        let touched: BTreeSet<_> = new.iter().filter(is_new).map(|root| &root.dir).collect();
        let differs = |root: &&Root| touched.contains(&root.dir) && is_new(root);
        now.roots.iter().filter(differs).map(name).collect()
    }

    /// Warns of what the edit ignores or makes manual, so that a change cannot silently hide a
    /// root.
    fn hidden(&self, now: &Snapshot, ignored: &BTreeSet<String>) -> Vec<String> {
        let plain = self.old.is_none().then(|| Layout::found(&now.tree, &now.root_scan));
        let Some(old) = self.old.as_ref().or(plain.as_ref()) else { return Vec::new() };
        let new = self.new.as_ref().unwrap_or(&now.layout);

        let roots = new.skipped.difference(&old.skipped).map(|dir| shown(dir));
        let files = ignored.iter().filter(|file| new.ignores(file) && !old.ignores(file));
        let was_manual: BTreeSet<_> =
            old.roots.iter().filter(|root| root.settings.manual).map(Root::state).collect();
        let manual =
            new.roots.iter().filter(|it| it.settings.manual && !was_manual.contains(&it.state()));
        let hidden = [
            ("ignore these roots", list_first_few(roots)),
            ("ignore files that it also changes", list_first_few(files)),
            ("plan these roots only when asked", list_first_few(manual.map(|root| &root.name))),
        ];
        let file = new.file.unwrap_or("tfleet");
        let warning = |(what, list): (_, Option<_>)| {
            Some(format!("this change makes {file} {what}: {}", list?))
        };
        hidden.into_iter().filter_map(warning).collect()
    }
}
