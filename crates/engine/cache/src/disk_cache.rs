//! A cache of directories, shared by the jobs on one disk. An entry appears atomically, and is not
//! evicted while a job holds it.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use tempfile::TempDir;
use tfleet_files::remove_tree;
use walkdir::WalkDir;

/// The name prefix of temporary directories, used while an entry is being written or removed.
const TEMPORARY_PREFIX: &str = ".passing-";

pub struct DiskCache {
    dir: PathBuf,
    most_bytes: u64,
}

/// A cache entry in use. Its shared lock prevents eviction.
#[derive(Debug)]
pub struct CacheLock {
    path: PathBuf,
    lock: File,
}

/// An entry that is being written. It is deleted on drop unless passed to [`DiskCache::place`].
pub struct Staged {
    dir: TempDir,
    lock: File,
}

impl CacheLock {
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Staged {
    pub fn path(&self) -> &Path {
        self.dir.path()
    }
}

fn is_at(file: &File, path: &Path) -> io::Result<bool> {
    Ok(file.metadata()?.ino() == fs::metadata(path)?.ino())
}

impl DiskCache {
    pub fn new(dir: PathBuf, most_bytes: u64) -> Self {
        Self { dir, most_bytes }
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    pub fn take(&self, name: &str) -> Option<CacheLock> {
        let path = self.dir.join(name);
        let lock = File::open(&path).ok()?;
        lock.try_lock_shared().ok()?;
        // Eviction removes the least recently used entries first.
        let _ = lock.set_modified(SystemTime::now());
        is_at(&lock, &path).ok()?.then_some(CacheLock { path, lock })
    }

    pub fn stage(&self) -> io::Result<Staged> {
        fs::create_dir_all(&self.dir)?;
        let dir = TempDir::with_prefix_in(TEMPORARY_PREFIX, &self.dir)?;
        let lock = File::open(dir.path())?;
        lock.lock_shared()?;
        Ok(Staged { dir, lock })
    }

    /// Publishes a staged entry as `name`. If another job got there first, returns that job's copy.
    pub fn place(&self, Staged { dir, lock }: Staged, name: &str) -> io::Result<CacheLock> {
        let path = self.dir.join(name);
        let held = match fs::rename(dir.path(), &path) {
            Ok(()) => CacheLock { path, lock },
            Err(error) => self.take(name).ok_or(error)?,
        };
        drop(dir);
        self.trim();
        Ok(held)
    }

    /// Removes a damaged entry, unless another job holds it too.
    pub fn discard(&self, CacheLock { path, lock }: CacheLock) {
        drop(lock);
        let _ = self.remove_unless_held(&path);
    }

    fn remove_unless_held(&self, path: &Path) -> io::Result<()> {
        let lock = File::open(path)?;
        lock.try_lock()?;
        if is_at(&lock, path)? {
            // Rename first, so that no job ever finds a half-removed entry.
            let bin = self.stage()?;
            fs::rename(path, bin.path().join("old"))?;
            remove_tree(bin.path()).map_err(io::Error::other)?;
        }
        Ok(())
    }

    fn trim(&self) {
        let describe = |entry: fs::DirEntry| {
            let meta = entry.metadata().ok().filter(fs::Metadata::is_dir)?;
            Some((meta.modified().ok()?, entry.path()))
        };
        let entries = fs::read_dir(&self.dir).into_iter().flatten().flatten();
        let mut entries: Vec<_> = entries.filter_map(describe).collect();
        entries.sort();
        let mut total = 0;
        for (_, path) in entries.iter().rev() {
            let files =
                WalkDir::new(path).into_iter().flatten().filter(|it| it.file_type().is_file());
            let size: u64 = files.filter_map(|file| Some(file.metadata().ok()?.len())).sum();
            // An empty temporary directory may be new, and not yet locked by its job.
            let is_abandoned =
                size > 0 && tfleet_hcl::file_name(path).starts_with(TEMPORARY_PREFIX);
            let must_go = is_abandoned || total + size > self.most_bytes;
            if !must_go || self.remove_unless_held(path).is_err() {
                total += size;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn put(disk_cache: &DiskCache, name: &str, content: &str) -> CacheLock {
        let staged = disk_cache.stage().unwrap();
        fs::write(staged.path().join("file"), content).unwrap();
        disk_cache.place(staged, name).unwrap()
    }

    fn names(disk_cache: &DiskCache) -> Vec<String> {
        let entries = WalkDir::new(disk_cache.dir()).min_depth(1).max_depth(1).sort_by_file_name();
        entries.into_iter().map(|it| it.unwrap().file_name().display().to_string()).collect()
    }

    #[test]
    fn those_used_longest_ago_make_room_unless_they_are_held() {
        let dir = tempfile::tempdir().unwrap();
        let disk_cache = DiskCache::new(dir.path().to_owned(), 3);
        let [_in_use, b, c] = [("a", 1), ("b", 2), ("c", 3)].map(|(name, seconds)| {
            let held = put(&disk_cache, name, "1");
            held.lock.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
            held
        });
        [b, c].iter().for_each(|held| held.lock.unlock().unwrap());
        disk_cache.take("b").unwrap().lock.unlock().unwrap();
        put(&disk_cache, "d", "22");
        assert_eq!(names(&disk_cache), ["a", "b", "d"]);
    }

    #[test]
    fn first_copy_wins_and_what_a_dead_job_staged_goes() {
        let dir = tempfile::tempdir().unwrap();
        let disk_cache = DiskCache::new(dir.path().to_owned(), 100);
        let Staged { dir: left, lock } = disk_cache.stage().unwrap();
        fs::write(left.keep().join("file"), "half").unwrap();
        lock.unlock().unwrap();
        put(&disk_cache, "a", "first");
        assert_eq!(
            fs::read(put(&disk_cache, "a", "second").path().join("file")).unwrap(),
            b"first"
        );
        assert_eq!(names(&disk_cache), ["a"]);
    }
}
