//! The [`References`] of a unit on this machine.

use std::path::{Path, PathBuf};

use tfleet_files::paths::{join, parent};
use tfleet_files::read_lossy;
use tfleet_types::limits;

use crate::references::{Files, References};

/// All files, by their paths from `/`.
struct Disk<'a> {
    repository: &'a str,
}

fn from_slash(path: &Path) -> &str {
    path.to_str().unwrap_or_default().trim_start_matches('/')
}

/// One of the paths that [`references`] gives, as the system knows it.
pub fn absolute(path: &str) -> PathBuf {
    Path::new("/").join(path)
}

/// Both directories are absolute.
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

    /// By name alone, as Terragrunt does. Whoever opens the path follows its links.
    fn follow(&self, from: &str, way: &str, _links: &mut Vec<String>) -> Option<String> {
        Some(way.split('/').fold(from.to_owned(), |at, part| match part {
            "" | "." => at,
            ".." => parent(&at).to_owned(),
            name => join(&at, name),
        }))
    }
}
