//! Finding what is lost or damaged in a home. Nothing here changes it.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use nix::sys::statvfs::statvfs;
use tfleet_ports::{BlobKey, Item, StoreError};

use crate::blobs::{is_intact, keys_in};
use crate::sqlite::{Database, FORMAT};
use crate::{DatabaseLoss, Home, RecordCopies};

impl Home {
    /// The copies of the records whose partitions start with one of `prefixes`.
    pub fn record_copies(&self, prefixes: &'static [&'static str]) -> RecordCopies {
        RecordCopies { dir: self.record_copies_dir(), prefixes }
    }

    pub(crate) fn record_copies_dir(&self) -> PathBuf {
        self.blobs().join(".records")
    }

    pub fn holds_states(&self) -> bool {
        let root = self.blobs();
        ["states", "checkpoints"]
            .iter()
            .any(|kind| keys_in(&root, &root.join(kind)).next().is_some())
    }

    pub fn database_loss(&self) -> Result<Option<DatabaseLoss>, StoreError> {
        match Database::open(&self.database())? {
            Some(database) => database.loss(&self.record_copies(&[])),
            None if self.database().exists() => Ok(Some(DatabaseLoss::Empty)),
            None => Ok(Some(DatabaseLoss::Missing)),
        }
    }

    /// Whether a tfleet that writes an earlier format is running here.
    pub fn is_in_use_by_an_older_version(&self) -> bool {
        let is_old = || {
            let database = Database::open(&self.database());
            matches!(database, Ok(Some(database)) if (1..FORMAT).contains(&database.format))
        };
        // Check again, since the running process may just have migrated the database.
        is_old() && self.is_in_use() && is_old()
    }

    /// Checks the whole database, and returns the items whose partitions start with a prefix.
    pub fn check_database(&self, prefixes: &[&str]) -> Result<Vec<Item>, StoreError> {
        Database::open(&self.database())?.map_or(Ok(Vec::new()), |it| it.read_checked(prefixes))
    }

    /// Reads every blob, and returns for each whether it is intact.
    pub fn check_blobs(&self) -> io::Result<BTreeMap<BlobKey, bool>> {
        let (root, mut found) = (self.blobs(), BTreeMap::new());
        for key in keys_in(&root, &root) {
            let key = key?;
            let path = root.join(key.as_str());
            let is_intact = is_intact(&path);
            // Housekeeping may have deleted it meanwhile.
            if key.as_str().contains('/') && (is_intact || path.exists()) {
                found.insert(key, is_intact);
            }
        }
        Ok(found)
    }

    /// The free bytes of each file system that the home uses, each with a directory on it.
    pub fn free_space(&self) -> Vec<(PathBuf, u64)> {
        use std::os::unix::fs::MetadataExt;
        let mut disks = BTreeMap::new();
        for dir in [self.path().into(), self.blobs(), self.work(), self.path().join("machines")] {
            if let (Ok(about), Ok(disk)) = (dir.metadata(), statvfs(&dir)) {
                #[allow(clippy::useless_conversion, reason = "the types differ by platform")]
                let free = u64::from(disk.blocks_available()) * u64::from(disk.fragment_size());
                disks.entry(about.dev()).or_insert((dir, free));
            }
        }
        disks.into_values().collect()
    }
}
