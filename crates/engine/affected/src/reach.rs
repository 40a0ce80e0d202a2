//! Finds the changed files that a root reads or might read.

use std::collections::BTreeSet;

use tfleet_hcl::{Anchor, PathMention, version_files};

use crate::change::Change;
use crate::dir::{Dir, is_var_file, values_in};
use crate::manifest::{Read, Root};
use crate::pattern::GLOB_MARKS;
use crate::tree::{join, name, parent, starting_with, upwards};

const TERRAGRUNT_VERSION_FILE: &str = ".terragrunt-version";

/// Returns the first `most` of the changed files that affect `root`.
pub(crate) fn reaching(change: &Change, root: &Root, most: usize) -> BTreeSet<String> {
    let mut search = Search {
        change,
        root: &root.dir,
        most,
        found: BTreeSet::new(),
        walked: BTreeSet::new(),
        bases: BTreeSet::new(),
        unanchored: Vec::new(),
        builds_anything: false,
        own_links: Vec::new(),
        spares_given: false,
    };
    for path in change.root_scan.modules_of(&root.dir) {
        match change.root_scan.dirs.get(path) {
            Some(dir) => search.take_dir(path, dir),
            // The module was deleted, or is in a git submodule.
            None => search.take("", path),
        }
    }
    search.take_given(root);
    search.add_implicit_inputs();
    search.take_unanchored();
    search.take_reads(&root.settings.reads);
    search.take_own_links();
    search.found.into_iter().take(most).cloned().collect()
}

/// One root's search.
struct Search<'a, 'b> {
    change: &'b Change<'a>,
    root: &'b str,
    most: usize,
    found: BTreeSet<&'a String>,
    /// The path prefixes that have already been searched.
    walked: BTreeSet<String>,
    /// Ancestors of the root that the configuration names, probably as a base for other paths.
    bases: BTreeSet<String>,
    unanchored: Vec<PathMention>,
    /// Whether the root reads a path whose first two parts are both computed.
    builds_anything: bool,
    own_links: Vec<&'a String>,
    /// While set, files that the config assigns to roots are skipped: they belong only to those.
    spares_given: bool,
}

impl<'a> Search<'a, '_> {
    /// `files` is sorted, so only the first `most` need to be recorded.
    fn note(&mut self, files: impl IntoIterator<Item = &'a String>) {
        self.found.extend(files.into_iter().take(self.most));
    }

    fn take_dir(&mut self, path: &str, dir: &Dir) {
        let Change { changed, tree, root_scan, own, .. } = self.change;
        if dir.is_unclear || dir.unit.as_ref().is_some_and(|unit| unit.is_unclear) {
            self.note(*changed);
        }
        self.found.extend(dir.links.iter().filter_map(|link| changed.get(link)));
        for &file in own.get(path).into_iter().flatten() {
            self.found.extend(changed.get(file));
            self.own_links.extend(tree.links.get(file));
            if is_var_file(file) && path == self.root {
                self.take_named_in(file);
            }
        }
        dir.mentions.iter().for_each(|mention| self.take_mention(path, mention));

        let Some(unit) = &dir.unit else { return };
        self.found.extend(unit.links.iter().filter_map(|link| changed.get(link)));
        let files = unit.paths.iter().filter(|it| !root_scan.has(it));
        files.for_each(|path| self.take_pattern("", path));
    }

    fn take_given(&mut self, root: &Root) {
        for file in root.given_files() {
            self.follow("", file);
            self.take_named_in(file);
        }
    }

    fn take_named_in(&mut self, values: &str) {
        let mentions = values_in(self.change.tree, values).unwrap_or_default().mentions;
        mentions.iter().for_each(|mention| self.take_mention(self.root, mention));
    }

    /// Adds the outside inputs that a root never names, such as version files and stray var files.
    fn add_implicit_inputs(&mut self) {
        let Change { tree, root_scan, setting, setting_any, includes, pinning, .. } = self.change;
        let Some(dir) = root_scan.dirs.get(self.root) else { return };
        let of_terragrunt = dir.is_terragrunt().then_some(TERRAGRUNT_VERSION_FILE);
        for above in upwards(self.root) {
            self.note(pinning.get(above).into_iter().flatten().copied());
            let is_link = |file: &&str| tree.links.contains(&join(above, file));
            for file in version_files::NAMES.into_iter().filter(is_link).chain(of_terragrunt) {
                self.follow(above, file);
            }
            // A stack's units are generated below it, and may include any `.hcl` file above.
            if dir.templates.is_some() {
                self.note(includes.get(above).into_iter().flatten().copied());
            }
        }
        // A var file outside any root could be passed with `-var-file` to any root that declares
        // one of its variables.
        for files in dir.variables.iter().filter_map(|variable| setting.get(variable)) {
            self.note(files.iter().copied());
        }
        if !dir.variables.is_empty() {
            self.note(setting_any.iter().copied());
        }
    }

    fn take_reads(&mut self, reads: &[Read]) {
        let exceptions: Vec<_> =
            reads.iter().enumerate().filter(|(_, it)| it.is_exception).collect();
        for (place, read) in reads.iter().enumerate().filter(|(_, read)| !read.is_exception) {
            let Some(base) = self.follow("", &read.pattern.base) else { continue };
            let matches = self.change.covered_by(&read.pattern.moved_to(base));
            let later = || exceptions.iter().filter(|(other, _)| *other > place);
            let counts = |file: &&String| !later().any(|(_, it)| it.pattern.covers(file));
            self.note(matches.changed.iter().copied().filter(counts));
            matches.links.iter().copied().filter(counts).for_each(|link| self.take("", link));
        }
    }

    /// Must run last: this search skips assigned files, and no directory is searched twice.
    fn take_own_links(&mut self) {
        self.spares_given = true;
        std::mem::take(&mut self.own_links).into_iter().for_each(|link| self.take("", link));
    }

    fn take_mention(&mut self, module: &str, mention: &PathMention) {
        let from = match mention.anchor {
            Anchor::Module => module,
            Anchor::Root => {
                // Terragrunt runs the engine in the unit's source, so that is `path.root`.
                let units = self.change.root_scan.dirs[self.root].unit.iter();
                units.flat_map(|unit| &unit.sources).for_each(|it| self.take_from(it, mention));
                self.root
            }
            Anchor::Unknown => return self.unanchored.push(mention.clone()),
        };
        self.take_from(from, mention);
    }

    fn take_from(&mut self, from: &str, mention: &PathMention) {
        self.builds_anything |= mention.is_read && mention.pattern.starts_with("*/*");
        let is_literal = !mention.pattern.contains(GLOB_MARKS);
        let target = self.change.tree.resolve(from, &mention.pattern, &mut Vec::new());
        match target.filter(|target| is_literal && upwards(self.root).any(|dir| dir == target)) {
            // `cd ..` in a command does not make the whole parent directory an input.
            Some(above) => self.bases.extend(mention.alone.then_some(above)),
            None => self.take_pattern(from, &mention.pattern),
        }
    }

    fn take_unanchored(&mut self) {
        let (bases, unanchored) =
            (std::mem::take(&mut self.bases), std::mem::take(&mut self.unanchored));
        for base in &bases {
            unanchored.iter().for_each(|mention| self.take_pattern(base, &mention.pattern));
            let is_built_on = unanchored.iter().any(|mention| {
                let start = mention.pattern.split(['/', '*']).next().unwrap_or_default();
                starting_with(&self.change.tree.files, &join(base, start)).next().is_some()
            });
            if !is_built_on || self.builds_anything {
                self.take("", base);
            }
        }
        // A function reads these paths from a computed directory, so match on how they end.
        for mention in unanchored.iter().filter(|mention| mention.is_read) {
            let files = self.change.ending_like(&outline(&mention.pattern));
            self.note(files.iter().copied());
        }
    }

    /// Treats everything under the literal prefix of a computed path as an input.
    fn take_pattern(&mut self, from: &str, pattern: &str) {
        let Some((literal, computed)) = pattern.split_once(GLOB_MARKS) else {
            return self.take(from, pattern);
        };
        let (way, start) = (parent(literal), name(literal));
        // The computed part is at least one path component, which the first `..` cancels.
        match computed.split('/').filter(|part| *part == "..").count() {
            0 => {
                if let Some(dir) = self.follow(from, way) {
                    self.take_all_starting(join(&dir, start));
                }
            }
            ups => self.take(from, &format!("{way}/{}", "../".repeat(ups - 1))),
        }
    }

    /// Treats the file or directory at the path `way`, relative to `from`, as an input.
    fn take(&mut self, from: &str, way: &str) {
        if let Some(path) = self.follow(from, way) {
            self.take_all_starting(join(&path, ""));
        }
    }

    /// Resolves the path `way`. Records any changed symlink or submodule along it, and the target
    /// if that changed.
    fn follow(&mut self, from: &str, way: &str) -> Option<String> {
        let (changed, mut links) = (self.change.changed, Vec::new());
        let path = self.change.tree.resolve(from, way, &mut links);
        let passed =
            links.iter().map(String::as_str).chain(path.iter().flat_map(|path| upwards(path)));
        self.found.extend(passed.filter_map(|path| changed.get(path)));
        path
    }

    fn take_all_starting(&mut self, start: String) {
        if self.walked.insert(start.clone()) {
            let (Change { changed, tree, given, .. }, spares) = (self.change, self.spares_given);
            let counts = |file: &&String| !(spares && given.contains(*file));
            self.note(starting_with(changed, &start).filter(counts));
            starting_with(&tree.links, &start).filter(counts).for_each(|link| self.take("", link));
        }
    }
}

/// The suffix that any path matching `pattern` must have, with `*` as the only wildcard.
fn outline(pattern: &str) -> String {
    let end = pattern.rsplit("../").next().unwrap_or(pattern).replace("**/", "*");
    let end =
        end.split('/').filter(|part| !matches!(*part, "" | ".")).collect::<Vec<_>>().join("/");
    match end.split_once(['?', '{', '[']) {
        Some((known, _)) => format!("{known}*"),
        None => end,
    }
}
