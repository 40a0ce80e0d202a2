//! Writes a job's changed files to the user's disk, skipping any change that could lose data.

use std::collections::BTreeMap;
use std::fs::Permissions;
use std::io::ErrorKind;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;
use tfleet_terragrunt::CACHE_DIR;

use super::{Change, ChangedFiles, Entry, is_behind_link};
use crate::archive::{Entries, Kind};

/// A job may not write in these, because git, the engine and Terragrunt run code from them.
const RESERVED: [&str; 3] = [".git", ".terraform", CACHE_DIR];

/// Where a job's changed files may be written. All paths are absolute and have no symlinks.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Destination {
    /// The directory that the job's paths are relative to.
    pub top: PathBuf,
    pub root: PathBuf,
    /// The directories that a job may change. This can be narrower than `top`, which outside a
    /// repository may be a whole home directory.
    pub writable: Vec<PathBuf>,
    /// Paths that are neither uploaded nor written, such as a state file or `TFLEET_HOME`.
    pub excluded: Vec<PathBuf>,
}

/// The files that earlier applies of a root wrote to this disk, by absolute path.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Delivered(BTreeMap<PathBuf, Entry>);

impl Delivered {
    /// Adds the delivered files below `top` that are unmodified, even ignored ones. Otherwise every
    /// plan would recreate them. They came from a runner, so uploading them reveals nothing new.
    pub(crate) fn add_to(&self, entries: &mut Entries, top: &Path) {
        for (path, delivered) in &self.0 {
            if !entries.contains_key(path)
                && path.starts_with(top)
                && !is_behind_link(path)
                && Entry::read(path).is_ok_and(|now| now.is_some_and(|it| it.matches(delivered)))
            {
                let kind = match delivered {
                    Entry::File { .. } => Kind::File,
                    Entry::Directory { .. } => Kind::Dir,
                    Entry::Link { target } => Kind::Link(target.clone()),
                };
                entries.insert(path.clone(), kind);
            }
        }
    }
}

/// Why a change was not carried out.
#[derive(Debug, thiserror::Error)]
pub enum Skipped {
    #[error("it lies outside the directories that the job may change")]
    Outside,
    #[error("no job may change {0}")]
    Reserved(String),
    #[error("its path passes through a symbolic link")]
    ThroughLink,
    #[error("it is a link that leads out of the directories that the job may change")]
    LinkLeadsOut,
    #[error("it was changed here since the upload")]
    Modified,
    #[error("another file of that name is here")]
    Occupied,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// The outcome of writing one change to the user's disk.
pub struct Delivery<'a> {
    pub change: &'a Change,
    pub skipped: Option<Skipped>,
}

impl Destination {
    /// Writes each change that is safe to write, and records it in `delivered`.
    pub fn deliver<'a>(
        &self,
        files: &'a ChangedFiles,
        delivered: &mut Delivered,
    ) -> Vec<Delivery<'a>> {
        let (removed, written): (Vec<_>, Vec<_>) =
            files.changes().iter().partition(|change| change.after.is_none());
        // Empty a directory before removing it, and create a directory before filling it.
        let in_order = removed.into_iter().rev().chain(written);
        let deliver =
            |change| Delivery { change, skipped: self.carry_out(change, files, delivered).err() };
        let mut deliveries: Vec<_> = in_order.map(deliver).collect();
        deliveries.sort_by_key(|delivery| &delivery.change.path);
        delivered.0.retain(|path, _| path.symlink_metadata().is_ok());
        deliveries
    }

    fn carry_out(
        &self,
        Change { path, before, after }: &Change,
        files: &ChangedFiles,
        delivered: &mut Delivered,
    ) -> Result<(), Skipped> {
        let path = self.admit(&self.top, path.as_ref())?;
        if is_behind_link(&path) {
            return Err(Skipped::ThroughLink);
        }
        if let Some(Entry::Link { target }) = after {
            self.admit_link(&path, target)?;
        }
        let now = Entry::read(&path)?;
        let is_now = |entry: Option<&Entry>| match (entry, &now) {
            (Some(entry), Some(now)) => entry.matches(now),
            (entry, now) => entry.is_none() && now.is_none(),
        };
        if !is_now(after.as_ref()) {
            if now.is_some() && !is_now(before.as_ref()) && !is_now(delivered.0.get(&path)) {
                return Err(if before.is_some() { Skipped::Modified } else { Skipped::Occupied });
            }
            replace(&path, now.as_ref(), after.as_ref(), files)?;
        }
        match after {
            Some(after) => delivered.0.insert(path, after.clone()),
            None => delivered.0.remove(&path),
        };
        Ok(())
    }

    /// Joins the path `way` to `from`, and checks that a job may write there.
    fn admit(&self, from: &Path, way: &Path) -> Result<PathBuf, Skipped> {
        let mut path = from.to_owned();
        for part in way.components() {
            let name = match part {
                Component::Normal(name) => name,
                Component::CurDir => continue,
                _ => return Err(Skipped::Outside),
            };
            path.push(name);
            // Some file systems ignore case.
            let is_excluded = |it: &PathBuf| it.as_os_str().eq_ignore_ascii_case(&path);
            if RESERVED.iter().any(|it| name.eq_ignore_ascii_case(it))
                || self.excluded.iter().any(is_excluded)
            {
                return Err(Skipped::Reserved(name.to_string_lossy().into_owned()));
            }
        }
        let is_writable = self.writable.iter().any(|dir| path.starts_with(dir));
        if is_writable { Ok(path) } else { Err(Skipped::Outside) }
    }

    /// Refuses a symlink to outside the writable directories: the next upload would send its
    /// target.
    fn admit_link(&self, link: &Path, target: &Path) -> Result<(), Skipped> {
        // Only leading `..` are allowed, since a later one could come after another symlink.
        let is_up = |part: &Component| *part == Component::ParentDir;
        let down: PathBuf = target.components().skip_while(is_up).collect();
        let from = link.ancestors().nth(1 + target.components().take_while(is_up).count());
        let admitted = from.and_then(|from| self.admit(from, &down).ok());
        admitted.map(drop).ok_or(Skipped::LinkLeadsOut)
    }
}

/// Replaces `old` with `new`. A file appears atomically, and never with wider permissions.
fn replace(
    path: &Path,
    old: Option<&Entry>,
    new: Option<&Entry>,
    files: &ChangedFiles,
) -> io::Result<()> {
    let clear = || match old {
        Some(Entry::Directory { .. }) => fs::remove_dir(path),
        Some(_) => fs::remove_file(path),
        None => Ok(()),
    };
    let Some(new) = new else { return clear() };
    let dir = path.parent().ok_or(ErrorKind::InvalidInput)?;
    fs::create_dir_all(dir)?;
    match new {
        Entry::File { sha256, size, mode } => {
            let mut staged = NamedTempFile::new_in(dir)?;
            io::copy(&mut files.content(sha256, *size)?, staged.as_file_mut())?;
            staged.as_file().set_permissions(Permissions::from_mode(mode & 0o777))?;
            match old {
                Some(Entry::File { .. }) => staged.persist(path)?,
                _ => {
                    clear()?;
                    staged.persist_noclobber(path)?
                }
            };
            Ok(())
        }
        Entry::Directory { mode } => {
            clear().and_then(|()| fs::create_dir(path))?;
            fs::set_permissions(path, Permissions::from_mode(mode & 0o777 | 0o700))
        }
        Entry::Link { target } => clear().and_then(|()| symlink(target, path)),
    }
}
