//! Reuses the source trees of the last few jobs. Updating a large tree from a bundle is much faster
//! than creating and deleting all of its files.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::fs::Metadata;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::{fs, io};

use tempfile::TempDir;
use tfleet_files::{Context, remove_tree};
use tfleet_types::{Digest, Result};

use crate::archive::{OldTree, unpack, unpack_over};
use crate::listing::{Stamp, changed_at, list_below};

const MOST_TREES: usize = 4;
const MOST_BYTES: u64 = 1 << 30;
/// A tree with fewer files is quick to pack and to unpack, and not worth remembering.
pub(crate) const LEAST_FILES: usize = 200;
/// This file at the top of a kept tree holds its [`fingerprint`].
const FINGERPRINT_FILE: &str = ".tfleet-fingerprint";

/// A job's source tree, which can be kept for a later job to reuse.
pub struct ReusableTree {
    tree: PathBuf,
    aside: PathBuf,
    bundle: Digest,
    /// When unpacking ended, by the file system's clock. Any later change was made by the job.
    unpacked_at: (i64, i64),
    unpacked: HashMap<OsString, Stamp>,
}

impl ReusableTree {
    /// Produces the same `tree` as [`unpack`], reusing the tree at `aside` if there is one. `file`
    /// holds the bundle.
    pub fn unpack(bundle: Digest, file: &Path, tree: PathBuf, aside: PathBuf) -> Result<Self> {
        let parent = tree.parent().unwrap_or(&tree);
        fs::create_dir_all(parent).doing("make", parent)?;
        if fs::rename(&aside, &tree).and_then(|()| refresh(&bundle, file, &tree)).is_err() {
            remove_tree(&tree)?;
            unpack(file, &tree)?;
        }
        let listed = list_below(&tree, |_| true).flatten();
        let unpacked = listed.map(|(path, meta)| (path.into(), Stamp::of(&meta))).collect();
        let now = tempfile::tempfile_in(parent).and_then(|file| file.metadata());
        let unpacked_at = changed_at(&now.doing("write in", parent)?);
        Ok(Self { tree, aside, bundle, unpacked_at, unpacked })
    }

    /// Keeps the tree for reuse, without the files that the job created, changed or moved. Call it
    /// after all the job's processes have exited.
    pub fn keep_for_reuse(self) -> io::Result<()> {
        let Self { tree, aside, bundle, unpacked_at, unpacked } = self;
        let (mut files, fingerprint_file) = (Vec::new(), tree.join(FINGERPRINT_FILE));
        let new_dir = fs::metadata(tree.parent().unwrap_or(&tree))?.permissions();
        for entry in list_below(&tree, |_| true) {
            let (path, meta) = entry?;
            let is_untouched = changed_at(&meta) < unpacked_at
                && unpacked.get(path.as_os_str()) == Some(&Stamp::of(&meta));
            if meta.is_dir() && !is_untouched {
                fs::set_permissions(path, new_dir.clone())?;
            } else if meta.is_file() && is_untouched && path.as_os_str() != fingerprint_file {
                files.push((path, meta));
            } else if !meta.is_dir() {
                fs::remove_file(path)?;
            }
        }
        let bytes: u64 = files.iter().map(|(_, meta)| meta.len()).sum();
        match aside.parent() {
            Some(store) if files.len() >= LEAST_FILES && bytes <= MOST_BYTES => {
                fs::set_permissions(&tree, new_dir)?;
                fs::write(
                    fingerprint_file,
                    fingerprint(&bundle, &tree, &files).unwrap_or_default(),
                )?;
                fs::create_dir_all(store)?;
                fs::rename(&tree, &aside)?;
                trim(store)
            }
            _ => Ok(()),
        }
    }
}

/// A value that stays the same while the files of a kept tree are still those of `bundle`. It lasts
/// until a reboot, since a power cut can lose a file's content and keep its metadata.
fn fingerprint(bundle: &Digest, tree: &Path, listed: &[(PathBuf, Metadata)]) -> Option<String> {
    let mut hasher = DefaultHasher::new();
    fs::read("/proc/sys/kernel/random/boot_id").ok()?.hash(&mut hasher);
    for (path, meta) in listed.iter().filter(|(_, meta)| meta.is_file()) {
        let name = path.as_os_str().as_encoded_bytes().get(tree.as_os_str().len()..);
        (name, Stamp::of(meta)).hash(&mut hasher);
    }
    Some(format!("{bundle} {}", hasher.finish()))
}

fn refresh(bundle: &Digest, file: &Path, tree: &Path) -> io::Result<()> {
    let fingerprint_file = tree.join(FINGERPRINT_FILE);
    let kept = fs::read_to_string(&fingerprint_file)?;
    fs::remove_file(fingerprint_file)?;
    let listed = list_below(tree, |_| true).collect::<io::Result<Vec<_>>>()?;
    if tree.is_symlink() || listed.iter().any(|(_, meta)| !meta.is_dir() && !meta.is_file()) {
        return Err(io::ErrorKind::InvalidData.into());
    }
    let mut old = OldTree {
        is_of_this_bundle: fingerprint(bundle, tree, &listed) == Some(kept),
        paths: HashSet::from_iter(listed.into_iter().map(|(path, _)| path)),
    };
    unpack_over(file, tree, &mut old).map_err(io::Error::other)?;
    let mut unwanted = Vec::from_iter(old.paths);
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
