//! Reuses the source trees of the last few jobs. Updating a large tree from a bundle is much faster
//! than creating and deleting all of its files.

use crate::listing::metadata_of;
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
/// A tree with fewer files is quick to pack and to unpack, and not worth remembering.
pub(crate) const LEAST_FILES: usize = 200;

/// A job's source tree, which can be kept for a later job to reuse.
pub struct ReusableTree {
    tree: PathBuf,
    aside: PathBuf,
    /// When unpacking ended, by the file system's clock. Any later change was made by the job.
    unpacked_at: (i64, i64),
}

fn changed_at(meta: &Metadata) -> (i64, i64) {
    (meta.ctime(), meta.ctime_nsec())
}

impl ReusableTree {
    /// Produces the same `tree` as [`unpack`], reusing the tree at `aside` if there is one.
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

    /// Keeps the tree for reuse, without the files that the job created or changed. Call it after
    /// all the job's processes have exited.
    pub fn keep_for_reuse(self) -> io::Result<()> {
        let (mut files, mut bytes) = (0, 0);
        let new_dir = fs::metadata(self.tree.parent().unwrap_or(&self.tree))?.permissions();
        let walk = WalkDir::new(&self.tree).follow_root_links(false).into_iter();
        let paths = walk.map(|it| Ok(it?.into_path())).collect::<io::Result<Vec<_>>>()?;
        for (path, meta) in paths.iter().zip(metadata_of(&paths)) {
            let meta = meta?;
            let is_untouched = changed_at(&meta) < self.unpacked_at;
            if meta.is_dir() && !is_untouched {
                fs::set_permissions(path, new_dir.clone())?;
            } else if meta.is_file() && is_untouched {
                (files, bytes) = (files + 1, bytes + meta.len());
            } else if !meta.is_dir() {
                fs::remove_file(path)?;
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
    // Not recursive: on a case-insensitive file system, an old directory may hold new files.
    let remove = |path: &PathBuf| fs::remove_file(path).or_else(|_| fs::remove_dir(path));
    unwanted.iter().rev().try_for_each(remove)
}

fn trim(store: &Path) -> io::Result<()> {
    let describe = |entry: fs::DirEntry| Some((changed_at(&entry.metadata().ok()?), entry.path()));
    let mut trees: Vec<_> = fs::read_dir(store)?.flatten().filter_map(describe).collect();
    trees.sort();
    for (_, tree) in trees.iter().rev().skip(MOST_TREES) {
        // Move the tree first, or a job could take it while it is being deleted.
        fs::rename(tree, TempDir::new_in(store)?.path().join("old"))?;
    }
    Ok(())
}
