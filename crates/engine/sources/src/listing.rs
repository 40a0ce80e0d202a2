//! Reads the metadata of a large tree, which a job does several times over.

use std::fs::{self, Metadata};
use std::num::NonZero;
use std::os::unix::fs::MetadataExt;
use std::panic::resume_unwind;
use std::path::{Path, PathBuf};
use std::{io, thread};

/// Fewer files or directories than these are not worth a thread.
const LEAST_FILES: usize = 1000;
const LEAST_DIRS: usize = 50;

/// File metadata that changes with every write to the path.
#[derive(PartialEq, Hash)]
pub(crate) enum Stamp {
    Directory,
    Other { inode: u64, size: u64, changed_at: (i64, i64) },
}

impl Stamp {
    pub(crate) fn of(meta: &Metadata) -> Self {
        if meta.is_dir() {
            return Self::Directory;
        }
        Self::Other { inode: meta.ino(), size: meta.len(), changed_at: changed_at(meta) }
    }
}

pub(crate) fn changed_at(meta: &Metadata) -> (i64, i64) {
    (meta.ctime(), meta.ctime_nsec())
}

/// The metadata of each path, in order, without following links.
pub(crate) fn metadata_of<P: AsRef<Path> + Sync>(paths: &[P]) -> Vec<io::Result<Metadata>> {
    map_on_all_cores(paths, LEAST_FILES, |path| path.as_ref().symlink_metadata())
}

/// Lists what `keep` accepts below the directory `top`, parents first, without following links.
pub(crate) fn list_below(
    top: &Path,
    keep: impl Fn(&Path) -> bool + Sync,
) -> impl Iterator<Item = io::Result<(PathBuf, Metadata)>> {
    // An entry's metadata is read through its open directory, which is faster than by its path.
    let describe = |entry: io::Result<fs::DirEntry>| match entry.map(|it| (it.path(), it)) {
        Ok((path, entry)) => keep(&path).then(|| Ok((path, entry.metadata()?))),
        Err(error) => Some(Err(error)),
    };
    let read = |dir: &PathBuf| match fs::read_dir(dir) {
        Ok(entries) => Vec::from_iter(entries.filter_map(describe)),
        Err(error) => vec![Err(error)],
    };
    let mut dirs = Vec::from_iter((!top.is_symlink()).then(|| top.to_owned()));
    let mut listed = Vec::new();
    while !dirs.is_empty() {
        let level = map_on_all_cores(&dirs, LEAST_DIRS, read);
        let below = level.iter().flatten().flatten().filter(|(_, meta)| meta.is_dir());
        dirs = below.map(|(path, _)| path.clone()).collect();
        listed.extend(level);
    }
    listed.into_iter().flatten()
}

fn map_on_all_cores<T: Sync, U: Send>(
    items: &[T],
    least_share: usize,
    map: impl Fn(&T) -> U + Sync,
) -> Vec<U> {
    let map_all = |share: &[T]| Vec::from_iter(share.iter().map(&map));
    if items.len() <= least_share {
        return map_all(items);
    }
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    thread::scope(|scope| {
        let shares = items.chunks(items.len().div_ceil(cores).max(least_share));
        let workers: Vec<_> = shares.map(|share| scope.spawn(move || map_all(share))).collect();
        workers
            .into_iter()
            .flat_map(|it| it.join().unwrap_or_else(|panic| resume_unwind(panic)))
            .collect()
    })
}
