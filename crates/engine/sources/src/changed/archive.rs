//! The archive of a job's changed files: a manifest, and each file stored under its hash. The job
//! chooses no entry's name, so unpacking the archive cannot overwrite the user's files.

use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use tfleet_files::{Context, WorkDir, hash_file, read_bytes, relative};
use tfleet_log::Log;
use tfleet_types::{Digest, LogKind, Problem, RelativePath, Result, limits, list_first_few};

use super::tracker::{Ledger, Touched};
use super::{Change, Entry, is_behind_link};
use crate::{pack_directory, unpack};

const MANIFEST: &str = "manifest.json";

#[derive(Serialize, Deserialize)]
struct Manifest {
    /// The root's path, relative to the top of the source.
    root: RelativePath,
    changes: Vec<Change>,
}

/// Packs the files that the job's plan and apply changed. Call it after all the job's processes
/// have exited. Returns whether there was anything to pack.
pub fn pack_changes(work: &WorkDir, log: &Log, to: &Path) -> Result<bool> {
    let mut found = Vec::new();
    for (name, touched) in Ledger::load(work)?.0 {
        let file = work.base().join(&name);
        let after = if is_behind_link(&file) { Ok(None) } else { Entry::read(&file) };
        match after {
            Ok(after) => found.extend(change(work, &name, touched, after).map(|it| (it, file))),
            Err(error) => log.write(LogKind::Warning, &format!("{name} was not kept: {error}")),
        }
    }
    let over = keep_smallest(&mut found, limits::CHANGED_FILES, limits::CHANGED_FILES_BYTES);
    if let Some(names) = list_first_few(over.iter().map(|(change, _)| &change.path)) {
        let (count, mebibytes) = (limits::CHANGED_FILES, limits::CHANGED_FILES_BYTES >> 20);
        let limit = format!("over the limit of {count} changed files or {mebibytes} MiB");
        log.write(LogKind::Warning, &format!("Not kept, as they are {limit}: {names}"));
    }
    if found.is_empty() {
        return Ok(false);
    }

    let staged = TempDir::new_in(work.scratch()).doing("write in", &work.scratch())?;
    for (change, file) in &found {
        if let Some(Entry::File { sha256, .. }) = &change.after {
            let copy = staged.path().join(sha256.as_str());
            if !copy.exists() {
                fs::hard_link(file, copy).doing("keep", file)?;
            }
        }
    }
    let changes = found.into_iter().map(|(change, _)| change).collect();
    let (manifest, file) =
        (Manifest { root: work.root_in_tree().clone(), changes }, staged.path().join(MANIFEST));
    fs::write(&file, serde_json::to_vec(&manifest).doing("write", &file)?).doing("write", &file)?;
    pack_directory(staged.path(), |_| true, to).map(|()| true)
}

/// Returns `None` if the path is back in its original state.
fn change(work: &WorkDir, name: &str, touched: Touched, after: Option<Entry>) -> Option<Change> {
    let Touched { existed, before, in_unit } = touched;
    let path = work.base().join(in_unit.as_deref().unwrap_or(name));
    let path = relative(&work.tree(), &path).to_string_lossy().into_owned();
    let is_as_it_was = match &after {
        Some(after) => before.as_ref().is_some_and(|before| before.matches(after)),
        None => !existed,
    };
    // A change to the copy in Terragrunt's cache must not overwrite the user's original.
    let before = before.filter(|before| in_unit.is_none() || before.is_directory());
    (!is_as_it_was).then_some(Change { path, before, after })
}

/// Removes and returns the largest changes until the rest fit the limits, so that a large build
/// output cannot displace a small file such as a key.
fn keep_smallest<T>(found: &mut Vec<(Change, T)>, count: usize, bytes: u64) -> Vec<(Change, T)> {
    found.sort_by_key(|(change, _)| change.size());
    let mut total = 0;
    let fitting = found.iter().take(count).take_while(|(change, _)| {
        total += change.size();
        total <= bytes
    });
    found.split_off(fitting.count())
}

/// An archive that a runner has sent. Nothing in it is trusted.
pub struct ChangedFiles {
    manifest: Manifest,
    unpacked: TempDir,
}

impl ChangedFiles {
    pub fn open(archive: &Path) -> Result<Self> {
        let mut private = tempfile::Builder::new();
        let private = private.permissions(Permissions::from_mode(0o700));
        let unpacked = private.tempdir().doing("write in", &std::env::temp_dir())?;
        // Use a subdirectory, since an archive can change the mode of its target directory.
        unpack(archive, &contents(&unpacked))?;
        let file = plain_file(&unpacked, MANIFEST).doing("read", "the list of files".as_ref())?;
        let json = read_bytes(&file, limits::CHANGED_FILES_LIST_BYTES)?;
        let mut manifest: Manifest = serde_json::from_slice(&json)
            .map_err(|error| Problem::invalid(format!("the list of files is broken: {error}")))?;
        limits::check_count("changed files", manifest.changes.len(), limits::CHANGED_FILES)?;
        let total = manifest.changes.iter().map(Change::size).fold(0, u64::saturating_add);
        limits::check("what the job wrote", total, limits::CHANGED_FILES_BYTES)?;
        manifest.changes.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(Self { manifest, unpacked })
    }

    /// The job's root, relative to the top of the source.
    pub fn root(&self) -> &RelativePath {
        &self.manifest.root
    }

    /// The changes sorted by path, so a directory comes before its contents.
    pub fn changes(&self) -> &[Change] {
        &self.manifest.changes
    }

    /// The content of an [`Entry::File`].
    pub fn content(&self, sha256: &Digest, size: u64) -> io::Result<File> {
        let file = plain_file(&self.unpacked, sha256.as_str())?;
        if file.metadata()?.len() != size || hash_file(&file)? != *sha256 {
            return Err(io::Error::other("its copy in the job's archive is damaged"));
        }
        File::open(file)
    }
}

fn contents(unpacked: &TempDir) -> PathBuf {
    unpacked.path().join("contents")
}

/// Returns the path of a regular file. A symlink is refused: it could point to any user file.
fn plain_file(unpacked: &TempDir, name: &str) -> io::Result<PathBuf> {
    let file = contents(unpacked).join(name);
    if !file.symlink_metadata().is_ok_and(|meta| meta.is_file()) {
        return Err(io::Error::other("it is not in the job's archive"));
    }
    // The file still has the mode that the job gave it, which may be unreadable.
    fs::set_permissions(&file, Permissions::from_mode(0o600))?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn largest_files_are_left_out_when_over_either_limit() {
        let file = |size: u64| {
            let after = Some(Entry::File { sha256: Digest::of(""), size, mode: 0o600 });
            (Change { path: String::new(), before: None, after }, size)
        };
        for (count, bytes, left_out) in [(3, 111, &[][..]), (3, 110, &[100]), (1, 111, &[10, 100])]
        {
            let over = keep_smallest(&mut [100, 1, 10].map(file).into(), count, bytes);
            assert_eq!(over.iter().map(|(_, size)| *size).collect::<Vec<_>>(), left_out);
        }
    }
}
