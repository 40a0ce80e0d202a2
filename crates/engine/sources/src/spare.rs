//! The trees of the last few jobs. Comparing a large one with a bundle is much faster than making
//! and removing all of its files.

use std::collections::HashSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use tempfile::TempDir;
use tfleet_files::{Context, remove_tree};
use tfleet_types::Result;
use walkdir::WalkDir;

use crate::archive::{unpack, unpack_over};

const MOST_TREES: usize = 4;
const MOST_BYTES: u64 = 1 << 30;
/// A smaller tree is soon made anew.
const LEAST_FILES: usize = 200;

/// A job's tree, which may be put aside for a later job.
pub struct SpareTree {
    tree: PathBuf,
    aside: PathBuf,
    /// By the disk's own clock. Whatever has changed since is the job's.
    unpacked_at: (i64, i64),
}

fn changed_at(meta: &Metadata) -> (i64, i64) {
    (meta.ctime(), meta.ctime_nsec())
}

impl SpareTree {
    /// Gives the same `tree` as [`unpack`] does, from the one at `aside` if there is one.
    pub fn unpack(bundle: &Path, tree: PathBuf, aside: PathBuf) -> Result<Self> {
        let parent = tree.parent().unwrap_or(&tree);
        fs::create_dir_all(parent).doing("make", parent)?;
        if fs::rename(&aside, &tree).and_then(|()| refresh(bundle, &tree)).is_err() {
            remove_tree(&tree)?;
            unpack(bundle, &tree)?;
        }
        let now = tempfile::tempfile_in(parent).and_then(|file| file.metadata());
        Ok(Self { unpacked_at: changed_at(&now.doing("write in", parent)?), tree, aside })
    }

    /// Once no process of the job is left. It keeps no file that the job made or changed.
    pub fn put_aside(self) -> io::Result<()> {
        let (mut files, mut bytes) = (0, 0);
        let new_dir = fs::metadata(self.tree.parent().unwrap_or(&self.tree))?.permissions();
        for entry in WalkDir::new(&self.tree).follow_root_links(false) {
            let entry = entry?;
            let meta = entry.metadata()?;
            let is_untouched = changed_at(&meta) < self.unpacked_at;
            if meta.is_dir() && !is_untouched {
                fs::set_permissions(entry.path(), new_dir.clone())?;
            } else if meta.is_file() && is_untouched {
                (files, bytes) = (files + 1, bytes + meta.len());
            } else if !meta.is_dir() {
                fs::remove_file(entry.path())?;
            }
        }
        match self.aside.parent() {
            Some(store) if files >= LEAST_FILES && bytes <= MOST_BYTES => {
                fs::create_dir_all(store)?;
                fs::rename(&self.tree, &self.aside)?;
                trim(store)
            }
            _ => Ok(()),
        }
    }
}

fn refresh(bundle: &Path, tree: &Path) -> io::Result<()> {
    let mut old = HashSet::new();
    for entry in WalkDir::new(tree).follow_root_links(false) {
        let entry = entry?;
        if !entry.file_type().is_dir() && !entry.file_type().is_file() {
            return Err(io::ErrorKind::InvalidData.into());
        }
        old.insert(entry.into_path());
    }
    unpack_over(bundle, tree, &mut old).map_err(io::Error::other)?;
    let mut unwanted = Vec::from_iter(old);
    unwanted.sort();
    // One by one: where names ignore case, a directory may hold new files under another spelling.
    let remove = |path: &PathBuf| fs::remove_file(path).or_else(|_| fs::remove_dir(path));
    unwanted.iter().rev().try_for_each(remove)
}

fn trim(store: &Path) -> io::Result<()> {
    let describe = |entry: fs::DirEntry| Some((changed_at(&entry.metadata().ok()?), entry.path()));
    let mut trees: Vec<_> = fs::read_dir(store)?.flatten().filter_map(describe).collect();
    trees.sort();
    for (_, tree) in trees.iter().rev().skip(MOST_TREES) {
        // Moved first, or a job could take it while it is being removed.
        fs::rename(tree, TempDir::new_in(store)?.path().join("old"))?;
    }
    Ok(())
}
