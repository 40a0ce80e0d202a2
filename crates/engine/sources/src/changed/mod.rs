//! Copies the files that a job wrote or removed back to the user's disk.
//!
//! On the runner, a [`Tracker`] records the changes and [`pack_changes`] archives them. The CLI
//! opens the archive as [`ChangedFiles`], and writes them to a [`Destination`].

mod archive;
mod destination;
mod tracker;

use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

pub use archive::{ChangedFiles, pack_changes};
pub use destination::{Delivered, Delivery, Destination, Skipped};
use serde::{Deserialize, Serialize};
use tfleet_files::hash_file;
use tfleet_types::Digest;
pub use tracker::Tracker;

/// The file, directory or symlink at a path.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Entry {
    File { sha256: Digest, size: u64, mode: u32 },
    Directory { mode: u32 },
    Link { target: PathBuf },
}

impl Entry {
    /// Returns `None` for a missing path, a socket, a device or a pipe. Does not follow symlinks.
    fn read(path: &Path) -> io::Result<Option<Self>> {
        let meta = match fs::symlink_metadata(path) {
            Err(error) if is_absent(&error) => return Ok(None),
            other => other?,
        };
        let mode = meta.permissions().mode() & 0o777;
        Ok(if meta.is_symlink() {
            Some(Self::Link { target: fs::read_link(path)? })
        } else if meta.is_dir() {
            Some(Self::Directory { mode })
        } else if meta.is_file() {
            Some(Self::File { sha256: hash_file(path)?, size: meta.len(), mode })
        } else {
            None
        })
    }

    fn is_directory(&self) -> bool {
        matches!(self, Self::Directory { .. })
    }

    /// Compares entries, ignoring directory modes, which a bundle does not always keep.
    fn matches(&self, other: &Self) -> bool {
        self == other || self.is_directory() && other.is_directory()
    }
}

fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
}

/// Whether one of the directories in an absolute `path` is a link.
fn is_behind_link(path: &Path) -> bool {
    path.ancestors().skip(1).any(Path::is_symlink)
}

/// What a job did to one path.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Change {
    /// Relative to the top of the source. Begins with `..` if the job wrote outside the source.
    pub path: String,
    /// What the uploaded bundle had at this path. The change may overwrite nothing else.
    pub before: Option<Entry>,
    /// `None` if the job removed the path.
    pub after: Option<Entry>,
}

impl Change {
    /// Directory changes are not shown to users, since they follow from the files and symlinks.
    pub fn is_of_a_directory(&self) -> bool {
        self.after.as_ref().or(self.before.as_ref()).is_some_and(Entry::is_directory)
    }

    fn size(&self) -> u64 {
        if let Some(Entry::File { size, .. }) = self.after { size } else { 0 }
    }
}
