//! Which files go into a local root's bundle.

use crate::listing::metadata_of;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Component, Path, PathBuf};

use globset::Glob;
use ignore::WalkBuilder;
use tfleet_files::relative;
use tfleet_hcl::{
    Anchor, Document, PathMention, TERRAFORM_SUFFIXES, TOFU_SUFFIXES, automatic_var_files,
    file_name, files_in, local_source, lock_file, version_files,
};
use tfleet_terragrunt::{CACHE_DIR, UNIT_FILES, disk, has_unit_file};
use tfleet_types::{CommitHash, Result};
use walkdir::WalkDir;

use crate::archive::{Entries, Kind, check_file_count};
use crate::ignore::IgnoreRules;
use crate::repository::stub;

/// The number of symlinks that Linux follows in one path.
const MAX_LINKS: u32 = 40;

/// Paths that are never packed, even if the configuration refers to them.
#[derive(Clone)]
struct Exclusions {
    paths: Vec<PathBuf>,
    rules: IgnoreRules,
    /// The outermost directory containing the root that the ignore rules prune.
    pruned: Option<PathBuf>,
}

impl Exclusions {
    /// Whether `path` is excluded, with all its contents. The caller must check its ancestors
    /// first.
    fn cover(&self, path: &Path, is_dir: bool) -> bool {
        path.file_name()
            .is_some_and(|name| name == ".terraform" || name == ".git" || name == CACHE_DIR)
            || self.paths.iter().any(|excluded| path == excluded)
            || self.pruned.as_ref().is_some_and(|dir| path.starts_with(dir))
            || if is_dir { self.rules.prune(path) } else { self.rules.exclude(path, false) }
    }
}

pub(crate) struct Selection<'a> {
    root: &'a Path,
    repository: Option<&'a Path>,
    exclusions: Exclusions,
    entries: Entries,
    /// Directories that were already added whole, and symlinks that were followed.
    expanded: BTreeSet<PathBuf>,
    /// The directories of local modules.
    modules: BTreeSet<PathBuf>,
    /// Named directories that are too broad to add whole. `unanchored` paths are looked up in them.
    bases: BTreeSet<PathBuf>,
    unanchored: Vec<PathMention>,
}

impl<'a> Selection<'a> {
    pub(crate) fn new(
        root: &'a Path,
        repository: Option<&'a Path>,
        excluded: Vec<PathBuf>,
    ) -> Result<Self> {
        let top = repository.unwrap_or(root);
        let rules = IgnoreRules::read(root, top)?;
        let pruned = root.ancestors().filter(|dir| rules.prune(dir)).last().map(Path::to_owned);
        Ok(Self {
            root,
            repository,
            exclusions: Exclusions { paths: excluded, rules, pruned },
            entries: Entries::from([root, top].map(|dir| (dir.to_owned(), Kind::Dir))),
            expanded: BTreeSet::new(),
            modules: BTreeSet::new(),
            bases: BTreeSet::new(),
            unanchored: Vec::new(),
        })
    }

    /// The root's files that the engine loads automatically, but that were excluded from the
    /// bundle.
    pub(crate) fn left_out(&self) -> Result<Vec<PathBuf>> {
        let mut files = files_in(self.root, &[TERRAFORM_SUFFIXES, TOFU_SUFFIXES].concat())?;
        files.extend(automatic_var_files(self.root)?);
        files.extend(Some(self.root.join(lock_file::NAME)).filter(|file| file.is_file()));
        files.retain(|file| self.exclusions.cover(file, false));
        Ok(files)
    }

    /// Where a job's files may be written: the repository, the root, and its local modules. A
    /// module above the root is left out, since it may be a whole home directory.
    pub(crate) fn writable(&self) -> Vec<PathBuf> {
        let modules = self.modules.iter().filter(|dir| !self.root.starts_with(dir));
        modules.cloned().chain([self.repository.unwrap_or(self.root).to_owned()]).collect()
    }

    /// Returns the deepest directory that contains all the entries, and the entries.
    pub(crate) fn finish(mut self) -> (PathBuf, Entries) {
        let mut top = self.root;
        for path in self.entries.keys() {
            top = top.ancestors().find(|dir| path.starts_with(dir)).unwrap_or(top);
        }
        let is_absolute_link = |kind: &Kind| matches!(kind, Kind::Link(to) if to.is_absolute());
        let links: Vec<_> = self
            .entries
            .iter()
            .filter(|(_, kind)| is_absolute_link(kind))
            .map(|e| e.0.clone())
            .collect();
        // An absolute link must reach the bundle's copy of its target, not the user's own.
        for link in links {
            if let (Ok(target), Some(dir)) = (link.canonicalize(), link.parent())
                && self.entries.contains_key(&target)
            {
                let kind = Kind::Link(relative(dir, &target));
                self.entries.insert(link, kind);
            }
        }
        (top.to_owned(), self.entries)
    }

    fn insert(&mut self, path: &Path, kind: Kind) -> Result<()> {
        // An excluded directory is still created on unpacking if any file in it is packed.
        if kind != Kind::Dir || !self.exclusions.rules.exclude(path, true) {
            self.entries.insert(path.to_owned(), kind);
        }
        check_file_count(self.entries.len())
    }

    /// Adds the paths that git lists as not ignored. A listed directory is a nested repository.
    pub(crate) fn add_listed(
        &mut self,
        top: &Path,
        listed: impl Iterator<Item = PathBuf>,
    ) -> Result<()> {
        // Git lists a directory's files together.
        let (mut dir, mut is_dir_covered) = (top.to_owned(), false);
        let listed: Vec<_> = listed.collect();
        for (meta, path) in metadata_of(&listed).into_iter().zip(listed) {
            let kind = meta.ok().and_then(|it| Kind::of(&path, it.file_type()));
            let (Some(kind), Some(parent)) = (kind, path.parent()) else { continue };
            if parent.as_os_str() != dir {
                let mut way = parent.ancestors().take_while(|part| *part != top);
                is_dir_covered = way.any(|part| self.exclusions.cover(part, true));
                dir = parent.to_owned();
            }
            if is_dir_covered || self.exclusions.cover(&path, kind == Kind::Dir) {
                continue;
            }
            match kind {
                Kind::Dir => self.add_unignored(&path)?,
                _ => self.insert(&path, kind)?,
            }
        }
        Ok(())
    }

    /// Adds the files of a repository that its ignore files allow, without running git.
    pub(crate) fn add_unignored(&mut self, top: &Path) -> Result<()> {
        let exclusions = self.exclusions.clone();
        let walk = WalkBuilder::new(top)
            .hidden(false)
            .ignore(false)
            .parents(false)
            .current_dir(top)
            .filter_entry(move |entry| {
                !exclusions.cover(entry.path(), entry.file_type().is_some_and(|kind| kind.is_dir()))
            })
            .build();
        for entry in walk.flatten() {
            if let Some(kind) = entry.file_type().and_then(|kind| Kind::of(entry.path(), kind)) {
                self.insert(entry.path(), kind)?;
            }
        }
        Ok(())
    }

    /// Adds the root, its local modules at any depth, and whatever any of them mentions.
    pub(crate) fn add_root(&mut self, from_inputs: &[PathMention]) -> Result<()> {
        let root = self.root;
        let var_files = automatic_var_files(root)?;
        let values = var_files.iter().filter_map(|path| Document::read_values(path).ok());
        for mention in values.flat_map(|values| values.mentions).chain(from_inputs.iter().cloned())
        {
            self.add_mention(root, &mention)?;
        }

        self.add_modules(root)?;
        if has_unit_file(root) {
            self.add_units()?;
        }
        let (bases, unanchored) =
            (std::mem::take(&mut self.bases), std::mem::take(&mut self.unanchored));
        for base in &bases {
            unanchored.iter().try_for_each(|mention| self.add_matches(base, mention))?;
        }
        Ok(())
    }

    /// Adds an excerpt with the engine versions for each version file that is not packed itself.
    pub(crate) fn add_version_files(&mut self) -> Result<()> {
        let repository = self.repository;
        let is_ours = |dir: &&Path| repository.map_or(!is_shared(dir), |top| dir.starts_with(top));
        let dirs = self.root.ancestors().enumerate();
        let dirs = dirs.take_while(|(level, dir)| *level == 0 || is_ours(dir));
        for file in dirs.flat_map(|(_, dir)| version_files::files_of(dir)) {
            let is_packed = self.entries.contains_key(&file)
                && file.canonicalize().is_ok_and(|target| self.entries.contains_key(&target));
            let is_behind_a_link = file.ancestors().skip(1).any(Path::is_symlink);
            if !is_packed
                && !is_behind_a_link
                && let Some(excerpt) = version_files::excerpt(&file)?
            {
                self.insert(&file, Kind::MadeFile(excerpt))?;
            }
        }
        Ok(())
    }

    /// The tops of the repository and of the submodules that have something packed.
    pub(crate) fn repositories(&self) -> Vec<PathBuf> {
        let Some(top) = self.repository else { return Vec::new() };
        let mut dirs = BTreeSet::from([top]);
        for path in self.entries.keys().filter(|path| path.starts_with(top) && *path != top) {
            let new = path.ancestors().skip(1).take_while(|dir| !dirs.contains(dir));
            dirs.extend(new.collect::<Vec<_>>());
        }
        dirs.into_iter().filter(|dir| dir.join(".git").exists()).map(Path::to_owned).collect()
    }

    /// Adds a stub `.git`. With no commit only Terragrunt needs one, to find the repository's top.
    pub(crate) fn add_stub(&mut self, top: &Path, commit: Option<&CommitHash>) {
        if commit.is_some() || has_unit_file(self.root) {
            self.entries.extend(stub(top, commit));
        }
    }

    /// Adds the paths that a Terragrunt root refers to, and the units whose outputs it may read.
    fn add_units(&mut self) -> Result<()> {
        let root = self.root;
        let repository = root.ancestors().find(|dir| dir.join(".git").exists());
        let way_to = |path: &String| relative(root, &disk::absolute(path));
        let (mut pending, mut seen) = (vec![root.to_owned()], BTreeSet::new());
        while let Some(unit) = pending.pop() {
            if !seen.insert(unit.clone()) {
                continue;
            }
            let references = disk::references(&unit, repository.unwrap_or(root));
            for way in references.paths.iter().map(way_to) {
                expand(root, &way.to_string_lossy())
                    .iter()
                    .try_for_each(|it| self.add_path(root, it))?;
            }
            for way in references.sources.iter().chain(&references.dependencies).map(way_to) {
                let Some(dir) = self.resolve(root, &way, 0)? else { continue };
                self.add_modules(&dir)?;
                if has_unit_file(&dir) {
                    UNIT_FILES.iter().try_for_each(|name| self.add_path(&dir, name.as_ref()))?;
                    pending.push(dir);
                }
            }
        }
        Ok(())
    }

    /// Adds `root`, a directory that the engine runs in, with its local modules and their mentions.
    fn add_modules(&mut self, root: &Path) -> Result<()> {
        let (mut pending, mut seen) = (vec![root.to_owned()], BTreeSet::new());
        while let Some(dir) = pending.pop() {
            if !dir.is_dir() || !seen.insert(dir.clone()) {
                continue;
            }
            self.add_whole(&dir)?;
            self.modules.insert(dir.clone());
            for file in files_in(&dir, &[TERRAFORM_SUFFIXES, TOFU_SUFFIXES].concat())? {
                // A module above the root may not be added whole, so add its own files one by one.
                self.add_path(&dir, Path::new(file.file_name().unwrap_or_default()))?;
                // A file that does not parse is packed as it is, and reported by the parse stage.
                let Ok(document) = Document::read_config(&file, &file_name(&file)) else {
                    continue;
                };
                for call in document.body.blocks("module") {
                    if let Some(source) = call.body.text("source").as_deref().and_then(local_source)
                    {
                        pending.extend(self.resolve(&dir, Path::new(&source), 0)?);
                    }
                }
                for mention in &document.mentions {
                    self.add_mention(
                        if mention.anchor == Anchor::Root { root } else { &dir },
                        mention,
                    )?;
                }
            }
        }
        Ok(())
    }

    fn add_mention(&mut self, from: &Path, mention: &PathMention) -> Result<()> {
        if mention.anchor != Anchor::Unknown {
            return self.add_matches(from, mention);
        }
        self.unanchored.push(mention.clone());
        Ok(())
    }

    fn add_matches(&mut self, from: &Path, mention: &PathMention) -> Result<()> {
        for way in expand(from, &mention.pattern) {
            // `cd ..` in a command is no reason to pack the whole parent directory.
            if let Some(found) = self.resolve(from, &way, 0)?
                && (mention.alone || !self.root.starts_with(&found))
            {
                self.add_whole(&found)?;
            }
        }
        Ok(())
    }

    fn add_path(&mut self, from: &Path, way: &Path) -> Result<()> {
        self.resolve(from, way, 0)?.map_or(Ok(()), |found| self.add_whole(&found))
    }

    /// Resolves the path `way` as the kernel would, adding the symlinks and directories along it.
    fn resolve(&mut self, from: &Path, way: &Path, depth: u32) -> Result<Option<PathBuf>> {
        if depth > MAX_LINKS || !from.join(way).exists() {
            return Ok(None);
        }
        if way.is_absolute() {
            let target = way.canonicalize().ok();
            return target.map_or(Ok(None), |target| {
                self.resolve(from, &relative(from, &target), depth + 1)
            });
        }
        let (mut at, mut passed) = (from.to_owned(), Vec::new());
        for part in way.components() {
            let parent = at.clone();
            match part {
                Component::ParentDir => drop(at.pop()),
                Component::Normal(name) => at.push(name),
                _ => continue,
            }
            let Some(kind) = kind_of(&at) else { return Ok(None) };
            if self.exclusions.cover(&at, kind == Kind::Dir) && !self.root.starts_with(&at) {
                return Ok(None);
            }
            passed.push((at.clone(), kind.clone()));
            if let Kind::Link(target) = kind {
                let Some(found) = self.resolve(&parent, &target, depth + 1)? else {
                    return Ok(None);
                };
                at = found;
            }
        }
        passed.into_iter().try_for_each(|(path, kind)| self.insert(&path, kind))?;
        Ok(Some(at))
    }

    /// Adds everything below `path`, even files that git ignores, and the targets of its symlinks.
    fn add_whole(&mut self, path: &Path) -> Result<()> {
        // A directory above the root is too broad. There, git's ignore rules decide what is packed.
        let above_root = path != self.root && self.root.starts_with(path);
        if above_root && (self.repository.is_some() || is_shared(path)) {
            self.bases.insert(path.to_owned());
            return Ok(());
        }
        if !self.expanded.insert(path.to_owned()) {
            return Ok(());
        }
        let exclusions = self.exclusions.clone();
        let walk = WalkDir::new(path).into_iter().filter_entry(|entry| {
            entry.depth() == 0 || !exclusions.cover(entry.path(), entry.file_type().is_dir())
        });
        let mut links = Vec::new();
        for entry in walk.flatten() {
            let Some(kind) = Kind::of(entry.path(), entry.file_type()) else { continue };
            if let (Kind::Link(target), Some(dir)) = (&kind, entry.path().parent()) {
                links.push((dir.to_owned(), target.clone()));
            }
            self.insert(entry.path(), kind)?;
        }
        links.iter().try_for_each(|(dir, target)| self.add_path(dir, target))
    }
}

fn kind_of(path: &Path) -> Option<Kind> {
    Kind::of(path, fs::symlink_metadata(path).ok()?.file_type())
}

/// Whether `dir` holds far more than a project: a home or temporary directory, or one above it.
fn is_shared(dir: &Path) -> bool {
    let shared = std::env::home_dir().into_iter().chain([std::env::temp_dir(), "/tmp".into()]);
    shared.filter_map(|shared| shared.canonicalize().ok()).any(|shared| shared.starts_with(dir))
}

/// The relative paths from `from` that `pattern` could name.
fn expand(from: &Path, pattern: &str) -> Vec<PathBuf> {
    let mut ways = vec![PathBuf::new()];
    for part in pattern.split('/').filter(|part| !part.is_empty()) {
        let glob = part.contains(['*', '?', '{', '[']).then(|| Glob::new(part).ok()).flatten();
        let glob = glob.map(|glob| tfleet_types::matcher_of(&glob));
        let matches = |way: &PathBuf| {
            let dir = from.join(way);
            let Some(glob) = glob.as_ref().filter(|_| !dir.join(part).exists()) else {
                return vec![way.join(part)];
            };
            if part.trim_matches('*').is_empty() && dir.canonicalize().is_ok_and(|d| is_shared(&d))
            {
                return Vec::new();
            }
            let names = fs::read_dir(dir).into_iter().flatten().flatten().map(|e| e.file_name());
            let shown = |name: &std::ffi::OsString| {
                part.starts_with('.') || !name.as_encoded_bytes().starts_with(b".")
            };
            names
                .filter(shown)
                .filter(|name| glob.is_match(name))
                .map(|name| way.join(name))
                .collect()
        };
        ways = ways.iter().flat_map(matches).filter(|way| from.join(way).exists()).collect();
        // The rest of the pattern could match at any depth, so return these directories whole.
        if part == "**" {
            break;
        }
    }
    ways
}
