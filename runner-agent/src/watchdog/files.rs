//! How much disk a job's files take.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use nix::sys::statvfs::{FsFlags, statvfs};
use tfleet_process::Descendant;

use super::{MIB, Usage};

/// Even an empty file takes an inode, of which a disk has only so many.
const LEAST_FILE_BYTES: u64 = 4096;

pub(super) struct JobFiles {
    dirs: Vec<PathBuf>,
    /// Large files that the job was seen to create, for example in a shared `/tmp`.
    made: BTreeSet<PathBuf>,
    /// The file system of the job's work directory.
    device: Option<u64>,
    began: SystemTime,
}

impl JobFiles {
    pub(super) fn new(work: &Path, other_dirs: impl IntoIterator<Item = PathBuf>) -> Self {
        Self {
            dirs: other_dirs.into_iter().chain([work.to_owned()]).collect(),
            made: BTreeSet::new(),
            device: fs::metadata(work).ok().map(|it| it.dev()),
            began: SystemTime::now(),
        }
    }

    pub(super) fn measure(&mut self, processes: &[Descendant]) -> Usage {
        let (mut usage, mut names_seen) = (Usage::default(), HashMap::<_, u64>::new());
        let mut count = |path: &Path, file: &Metadata| {
            let seen = names_seen.entry((file.dev(), file.ino())).or_default();
            *seen += 1;
            // Skip a file with a hard link elsewhere, as in a cache: it would be on
            // the disk anyway.
            if *seen == if file.is_dir() { 1 } else { file.nlink().max(1) } {
                let name = || path.file_name().unwrap_or_default().to_string_lossy().into_owned();
                usage.add(size(file).max(LEAST_FILE_BYTES), name);
            }
        };

        let (mut waiting, mut walked) = (self.dirs.clone(), HashSet::new());
        while let Some(path) = waiting.pop() {
            let Ok(file) = fs::symlink_metadata(&path) else { continue };
            // Skip the host's read-only mounts, which may lie inside a sandbox's own directories.
            if (file.is_dir() || size(&file) >= MIB) && is_read_only(&path) {
                continue;
            }
            count(&path, &file);
            if file.is_dir() && walked.insert((file.dev(), file.ino())) {
                let entries = fs::read_dir(path).into_iter().flatten().flatten();
                waiting.extend(entries.map(|entry| entry.path()));
            }
        }

        for link in processes.iter().flat_map(Descendant::open_for_writing) {
            let (Ok(file), Ok(path)) = (fs::metadata(&link), link.read_link()) else { continue };
            let is_its_own = file.created().is_ok_and(|at| at >= self.began) || file.nlink() == 0;
            if is_its_own && size(&file) >= MIB && Some(file.dev()) == self.device {
                // The metadata comes from the descriptor's link, since the file may
                // have been deleted.
                count(&path, &file);
                self.made.insert(path);
            }
        }
        self.made.retain(|path| fs::symlink_metadata(path).map(|it| count(path, &it)).is_ok());
        usage
    }
}

fn size(file: &Metadata) -> u64 {
    file.blocks().saturating_mul(512)
}

fn is_read_only(path: &Path) -> bool {
    statvfs(path).is_ok_and(|stats| stats.flags().contains(FsFlags::ST_RDONLY))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_counts_once_and_not_at_all_if_a_cache_has_it_too() {
        let temporary = tempfile::tempdir().unwrap();
        let at = |name| temporary.path().join(name);
        fs::create_dir_all(at("own/work")).unwrap();
        // Hashes, which no file system can compress.
        let content = |mib| -> Vec<u8> {
            let hash = |n| std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), n);
            (0..mib * MIB / 8).flat_map(|n| hash(n).to_le_bytes()).collect()
        };
        for (name, mib, link) in [("cached", 2, "own/provider"), ("own/work/a", 1, "own/work/b")] {
            fs::write(at(name), content(mib)).unwrap();
            fs::hard_link(at(name), at(link)).unwrap();
        }
        let usage = JobFiles::new(&at("own/work"), [at("own")]).measure(&[]);
        assert_eq!(usage.total / MIB, 1);
    }
}
