//! Reads a unit's [`References`] from the local file system.

use std::path::{Path, PathBuf};

use tfleet_files::paths::{join, parent};
use tfleet_files::read_lossy;
use tfleet_types::limits;

use crate::references::{Files, References};

/// The whole file system, with paths relative to `/`.
struct Disk<'a> {
    repository: &'a str,
}

fn from_slash(path: &Path) -> &str {
    path.to_str().unwrap_or_default().trim_start_matches('/')
}

/// Converts a path from [`references`] to an absolute path.
pub fn absolute(path: &str) -> PathBuf {
    Path::new("/").join(path)
}

/// Reads the references of `unit`. Both directories must be absolute.
pub fn references(unit: &Path, repository: &Path) -> References {
    References::read(&Disk { repository: from_slash(repository) }, from_slash(unit))
}

impl Files for Disk<'_> {
    fn repository(&self) -> &str {
        self.repository
    }

    fn has(&self, path: &str) -> bool {
        absolute(path).exists()
    }

    fn text(&self, file: &str) -> Option<String> {
        let file = Some(absolute(file)).filter(|file| file.is_file())?;
        read_lossy(&file, limits::CONFIG_FILE_BYTES).ok()
    }

    /// Resolves the path by name alone, as Terragrunt does. Symlinks are followed
    /// when it is opened.
    fn follow(&self, from: &str, way: &str, _links: &mut Vec<String>) -> Option<String> {
        Some(way.split('/').fold(from.to_owned(), |at, part| match part {
            "" | "." => at,
            ".." => parent(&at).to_owned(),
            name => join(&at, name),
        }))
    }
}
