//! Atomic file writes that survive a power cut.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use tempfile::NamedTempFile;

pub(crate) fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// A file of mode 0600 in `dir` that holds `bytes`.
pub(crate) fn stage(dir: &Path, bytes: &[u8]) -> io::Result<NamedTempFile> {
    let mut file = NamedTempFile::new_in(dir)?;
    file.write_all(bytes)?;
    Ok(file)
}

/// Renames `file` to `to`, a path below `root`. Returns false if `to` already exists.
pub(crate) fn publish(mut file: NamedTempFile, root: &Path, to: &Path) -> io::Result<bool> {
    file.as_file().sync_all()?;
    let parent = to.parent().unwrap_or(root);
    // A concurrent delete may prune the empty directory between its creation and its use.
    let mut tries = 0..10;
    loop {
        let made = create_private_dir(parent);
        match file.persist_noclobber(to) {
            Ok(_) => break,
            Err(taken) if taken.error.kind() == ErrorKind::AlreadyExists => return Ok(false),
            Err(gone) if gone.error.kind() == ErrorKind::NotFound && tries.next().is_some() => {
                file = gone.file;
            }
            Err(other) => return made.and(Err(other.error)),
        }
    }
    for dir in parent.ancestors().take_while(|dir| dir.starts_with(root)) {
        File::open(dir)?.sync_all()?;
    }
    Ok(true)
}

/// Atomically replaces the file at `to` with `file`.
pub(crate) fn replace(file: NamedTempFile, to: &Path) -> io::Result<()> {
    file.as_file().sync_all()?;
    file.persist(to)?;
    to.parent().map_or(Ok(()), |dir| File::open(dir)?.sync_all())
}

pub(crate) fn if_found<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// The names in `dir` that parse as `T`, once `suffix` is taken off.
pub(crate) fn names_in<T: std::str::FromStr>(dir: &Path, suffix: &str) -> io::Result<Vec<T>> {
    let mut names = Vec::new();
    for entry in if_found(fs::read_dir(dir))?.into_iter().flatten() {
        let name = entry?.file_name();
        names.extend(name.to_str().and_then(|name| name.strip_suffix(suffix)?.parse().ok()));
    }
    Ok(names)
}

/// The last line of a file of any size.
pub(crate) fn last_line(path: &Path) -> io::Result<String> {
    const TAIL_BYTES: u64 = 1000;
    let (mut file, mut tail) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
    file.take(TAIL_BYTES).read_to_end(&mut tail)?;
    Ok(String::from_utf8_lossy(&tail).lines().next_back().unwrap_or_default().to_owned())
}
