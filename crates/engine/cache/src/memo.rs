//! A key-value cache on the runner's disk, for results that are slow to compute. Losing an entry
//! costs only time.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use tempfile::NamedTempFile;
use tfleet_types::Digest;

/// The AWS provider's schema takes about a twentieth of this.
const MOST_BYTES: u64 = 256 << 20;
const MOST_ENTRIES: usize = 1000;

/// A key-value cache. Each entry is a file that is named by the hash of its key, and starts with
/// the hash of its value.
#[derive(Debug, Clone)]
pub struct KeyValueCache {
    dir: PathBuf,
}

impl KeyValueCache {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir }
    }

    fn path(&self, key: &str) -> PathBuf {
        self.dir.join(Digest::of(key).as_str())
    }

    pub fn get(&self, key: &str) -> Option<Vec<u8>> {
        let path = self.path(key);
        let entry = tfleet_files::read_bytes(&path, MOST_BYTES).ok()?;
        let (digest, value) = entry.split_at_checked(64)?;
        // Eviction removes the least recently used entries first.
        let _ = File::open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        (digest == Digest::of(value).as_str().as_bytes()).then(|| value.to_vec())
    }

    pub fn parsed<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        String::from_utf8(self.get(key)?).ok()?.parse().ok()
    }

    pub fn put(&self, key: &str, value: impl AsRef<[u8]>) {
        let _ = self.write(key, value.as_ref()).and_then(|()| self.trim(MOST_BYTES, MOST_ENTRIES));
    }

    fn write(&self, key: &str, value: &[u8]) -> io::Result<()> {
        fs::create_dir_all(&self.dir)?;
        let mut file = NamedTempFile::new_in(&self.dir)?;
        file.write_all(Digest::of(value).as_str().as_bytes())?;
        file.write_all(value)?;
        file.persist(self.path(key))?;
        Ok(())
    }

    /// Moves the entries of another cache on the same file system into this one.
    pub(crate) fn take_entries_of(&self, dir: &Path) -> io::Result<()> {
        fs::create_dir_all(&self.dir)?;
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            fs::rename(entry.path(), self.dir.join(entry.file_name()))?;
        }
        self.trim(MOST_BYTES, MOST_ENTRIES)
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.path(key).exists()
    }

    fn trim(&self, most_bytes: u64, most_entries: usize) -> io::Result<()> {
        let describe = |entry: fs::DirEntry| {
            let meta = entry.metadata().ok()?;
            Some((meta.modified().ok()?, meta.len(), entry.path()))
        };
        let mut entries: Vec<_> = fs::read_dir(&self.dir)?.flatten().filter_map(describe).collect();
        entries.sort();
        let mut total = 0;
        for (count, (_, size, path)) in entries.iter().rev().enumerate() {
            total += size;
            if total > most_bytes || count >= most_entries {
                // Another job may have removed the file already.
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

/// A string that changes whenever the file does, since no program can set `ctime` back.
pub fn stamp(path: &Path) -> io::Result<String> {
    let meta = fs::metadata(path)?;
    let (device, inode, size) = (meta.dev(), meta.ino(), meta.size());
    Ok(format!("{device}:{inode}:{size}:{}.{}", meta.ctime(), meta.ctime_nsec()))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn damaged_entry_is_no_answer() {
        let dir = tempfile::tempdir().unwrap();
        let memo = KeyValueCache::new(dir.path().join("memo"));
        assert_eq!(memo.get("key"), None);
        memo.put("key", "12");
        assert_eq!(memo.parsed("key"), Some(12));
        let entry = fs::read(memo.path("key")).unwrap();
        for damaged in [&entry[..0], &entry[..65], &[&entry[..65], b"3"].concat()] {
            fs::write(memo.path("key"), damaged).unwrap();
            assert_eq!(memo.get("key"), None);
        }
    }

    #[test]
    fn entries_used_longest_ago_make_room() {
        let dir = tempfile::tempdir().unwrap();
        let memo = KeyValueCache::new(dir.path().to_owned());
        for (key, seconds) in [("a", 1), ("b", 2), ("c", 3), ("d", 4)] {
            memo.put(key, [0; 36]);
            let long_ago = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
            File::open(memo.path(key)).unwrap().set_modified(long_ago).unwrap();
        }
        memo.get("a").unwrap();
        let kept = || ["a", "b", "c", "d"].map(|key| memo.path(key).exists());
        memo.trim(300, 10).unwrap();
        assert_eq!(kept(), [true, false, true, true]);
        memo.trim(300, 2).unwrap();
        assert_eq!(kept(), [true, false, false, true]);
    }
}
