//! The files that a job's engine wrote or removed, and their way back to the user's disk.
//!
//! On the runner a [`Tracker`] notes them, and [`pack_changes`] makes an archive of them. The
//! command reads that as [`ChangedFiles`], and writes them to a [`Destination`].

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

/// What stands at a path.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Entry {
    File { sha256: Digest, size: u64, mode: u32 },
    Directory { mode: u32 },
    Link { target: PathBuf },
}

impl Entry {
    /// None if nothing is there, or only a socket, a device or a pipe. It follows no link.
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

    /// A bundle does not keep every directory's mode, so those are not compared.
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
    /// From the top of the source. It begins with `..` if the job wrote outside that.
    pub path: String,
    /// What the upload had there. It is the only thing that the change may replace.
    pub before: Option<Entry>,
    /// None if the job removed it.
    pub after: Option<Entry>,
}

impl Change {
    /// Users are told of files and links. Directories come and go with those.
    pub fn is_of_a_directory(&self) -> bool {
        self.after.as_ref().or(self.before.as_ref()).is_some_and(Entry::is_directory)
    }

    fn size(&self) -> u64 {
        if let Some(Entry::File { size, .. }) = self.after { size } else { 0 }
    }
}
