//! A repository's files, by path relative to its top directory. The top is the empty path.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::path::{Path, PathBuf};

pub(crate) use tfleet_files::paths::{join, name, parent, upwards};
use tfleet_files::{read_lossy, read_text, relative, text_from};
use tfleet_types::{Problem, Result, decode_lossy, limits};

/// The number of symlinks that Linux follows in one path.
const MAX_LINKS: usize = 40;
/// Replaces the bytes of a path that are not UTF-8.
pub(crate) const NOT_UTF8: char = char::REPLACEMENT_CHARACTER;

/// Formats a directory for display, with `.` for the top.
pub(crate) fn shown(dir: &str) -> &str {
    if dir.is_empty() { "." } else { dir }
}

/// Joins the path `way` to the directory `from`, without following symlinks. Returns `None` if the
/// result is outside the repository.
pub(crate) fn locate(from: &str, way: &str) -> Option<String> {
    let mut parts = Vec::new();
    for part in from.split('/').chain(way.split('/')) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            name => parts.push(name),
        }
    }
    Some(parts.join("/"))
}

pub(crate) fn starting_with<'a>(
    paths: &'a BTreeSet<String>,
    start: &str,
) -> impl Iterator<Item = &'a String> {
    let from = paths.range::<str, _>((Bound::Included(start), Bound::Unbounded));
    from.take_while(move |path| path.starts_with(start))
}

/// What a path held in some commit.
#[derive(Clone)]
pub(crate) enum Version {
    Absent,
    File(Vec<u8>),
    Link(String),
    TooLarge,
}

pub(crate) type Versions = BTreeMap<String, Version>;

#[derive(Clone)]
pub(crate) struct Tree {
    top: PathBuf,
    pub(crate) files: BTreeSet<String>,
    pub(crate) links: BTreeSet<String>,
    /// Each symlink's target, relative to the symlink's directory.
    targets: BTreeMap<String, String>,
    /// File versions from git, which take the place of the files on disk.
    versions: Versions,
}

impl Tree {
    pub(crate) fn on_disk(top: &Path, mut files: BTreeSet<String>) -> Self {
        let mut targets = BTreeMap::new();
        files.retain(|file| {
            let path = top.join(file);
            // A non-UTF-8 name cannot be looked up. Keep it, so that its root is reported.
            let Ok(about) = path.symlink_metadata() else { return file.contains(NOT_UTF8) };
            if about.is_symlink()
                && let Ok(target) = path.read_link()
            {
                let dir = path.parent().unwrap_or(top);
                let way = if target.is_absolute() { relative(dir, &target) } else { target };
                targets.insert(file.clone(), way.to_string_lossy().into_owned());
            }
            true
        });
        let links = targets.keys().cloned().collect();
        Self { top: top.to_owned(), files, links, targets, versions: Versions::new() }
    }

    /// Returns a copy of the tree in which `versions` replace, add or remove files.
    pub(crate) fn with(&self, versions: &Versions) -> Self {
        let mut tree = self.clone();
        for (file, version) in versions {
            tree.files.insert(file.clone());
            tree.targets.remove(file);
            match version {
                Version::Absent => drop(tree.files.remove(file)),
                Version::Link(target) => drop(tree.targets.insert(file.clone(), target.clone())),
                Version::File(_) | Version::TooLarge => {}
            }
        }
        tree.links = tree.targets.keys().cloned().collect();
        tree.versions.extend(versions.clone());
        tree
    }

    /// Whether `file` leads to a file of the repository, or into a submodule.
    pub(crate) fn has(&self, file: &str) -> bool {
        self.target(file).is_some_and(|file| upwards(&file).any(|it| self.files.contains(it)))
    }

    pub(crate) fn has_dir(&self, dir: &str) -> bool {
        starting_with(&self.files, &join(dir, "")).next().is_some()
    }

    /// Reads a file lossily, since its comments may be in any encoding. Symlinks that lead out of
    /// the repository are not followed.
    pub(crate) fn read(&self, file: &str) -> Option<String> {
        let file = self.target(file)?;
        match self.versions.get(&file) {
            None => read_lossy(&self.top.join(file), limits::CONFIG_FILE_BYTES).ok(),
            Some(Version::File(bytes)) => Some(decode_lossy(bytes)),
            Some(_) => None,
        }
    }

    /// Like [`Self::read`], but the whole file must be valid text, and errors are returned.
    pub(crate) fn read_strictly(&self, file: &str, limit: u64) -> Result<String> {
        let target = self.target(file).filter(|target| self.files.contains(target));
        let target = target.ok_or_else(|| {
            Problem::invalid(format!(
                "{file} is a link whose target is not a file in the repository"
            ))
        })?;
        let top = join(&self.top.to_string_lossy(), "");
        match self.versions.get(&target) {
            None => read_text(&self.top.join(target), limit)
                .map_err(|problem| problem.map_text(|text| text.replacen(&top, "", 1))),
            Some(Version::File(bytes)) => text_from(bytes.as_slice(), Path::new(file), limit),
            Some(_) => Err(limits::exceeded(file, limit)),
        }
    }

    /// Where `path` leads once its links are followed.
    pub(crate) fn target(&self, path: &str) -> Option<String> {
        self.resolve("", path, &mut Vec::new())
    }

    /// Resolves the path `way` from the directory `from`, and adds the symlinks it follows to
    /// `passed`. The result need not exist. Returns `None` if it is outside the repository.
    pub(crate) fn resolve(
        &self,
        from: &str,
        way: &str,
        passed: &mut Vec<String>,
    ) -> Option<String> {
        let (mut at, mut links) = (from.to_owned(), 0..MAX_LINKS);
        let mut ahead: Vec<_> = way.rsplit('/').collect();
        while let Some(part) = ahead.pop() {
            match part {
                "" | "." => {}
                ".." if at.is_empty() => return None,
                ".." => at.truncate(parent(&at).len()),
                name => {
                    let next = join(&at, name);
                    match self.targets.get(&next) {
                        Some(target) => {
                            links.next()?;
                            ahead.extend(target.rsplit('/'));
                            passed.push(next);
                        }
                        None => at = next,
                    }
                }
            }
        }
        Some(at)
    }
}
