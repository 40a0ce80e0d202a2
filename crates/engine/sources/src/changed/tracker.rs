//! Noticing which files a plan or an apply changes.
//!
//! Only those two commands are watched, so files written by init, tfleet or the server's hooks
//! never count as changes. Changes are found from file metadata, without reading a large tree.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use tfleet_files::{Context, WorkDir, read_json, relative};
use tfleet_hcl::backend::{ERRORED_STATE_FILE, STATE_FILE};
use tfleet_hcl::lock_file;
use tfleet_log::Log;
use tfleet_terragrunt::CACHE_DIR;
use tfleet_types::{Hasher, LogKind, Result};

use super::{Entry, is_absent};
use crate::listing::{Stamp, list_below};

/// Internal files of the engine and git, which are ignored anywhere in the tree.
const UNWATCHED: [&str; 7] = [
    lock_file::NAME,
    ".terraform/providers",
    ".terraform/terraform.tfstate",
    ".git/index",
    ".git/lfs",
    ".git/modules",
    ".git/objects",
];
/// The name prefixes of state files, which are ignored in the engine's working directory.
const STATE_FILES: [&str; 3] = [STATE_FILE, ".terraform.tfstate.", ERRORED_STATE_FILE];

/// The paths that have changed so far, relative to the job's directory. The ledger is stored there,
/// so a saved plan carries it to the apply.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Ledger(pub(super) BTreeMap<String, Touched>);

#[derive(Serialize, Deserialize)]
pub(super) struct Touched {
    /// Whether the path existed before its first change.
    pub(super) existed: bool,
    /// The original entry, if it came in the job's archive.
    pub(super) before: Option<Entry>,
    /// For a path in Terragrunt's cache, the path in the unit that Terragrunt copies it from.
    pub(super) in_unit: Option<String>,
}

impl Ledger {
    fn file(work: &WorkDir) -> PathBuf {
        work.base().join("changed-files.json")
    }

    pub(super) fn load(work: &WorkDir) -> Result<Self> {
        let file = Self::file(work);
        if file.exists() { read_json(&file) } else { Ok(Self::default()) }
    }

    fn save(&self, work: &WorkDir) -> Result<()> {
        let file = Self::file(work);
        fs::write(&file, serde_json::to_vec(self).doing("write", &file)?).doing("write", &file)
    }
}

/// Records which files a job changes, by comparing listings of its tree.
pub struct Tracker {
    work: WorkDir,
    /// Where the engine runs.
    dir: PathBuf,
    /// The Terragrunt unit's directory, if any. `dir` is then inside the unit's cache.
    unit: Option<PathBuf>,
    log: Log,
    /// By path. A string is quicker to hash than a `Path`.
    seen: HashMap<OsString, Stamp>,
}

impl Tracker {
    pub fn start(work: &WorkDir, dir: &Path, unit: Option<&Path>, log: &Log) -> Self {
        let (dir, unit) = (dir.to_owned(), unit.map(Path::to_owned));
        let tracker = Self { work: work.clone(), dir, unit, log: log.clone(), seen: [].into() };
        Self { seen: tracker.list(), ..tracker }
    }

    /// Records everything that has changed since the previous listing.
    pub fn note_engine(&mut self) {
        self.note(|_| true);
    }

    /// Records what a unit's hooks changed, except in the cache, which Terragrunt refills.
    pub fn note_terragrunt(&mut self) {
        if let Some(cache) = self.unit.as_ref().map(|unit| unit.join(CACHE_DIR)) {
            self.note(|path| !path.starts_with(&cache));
        }
    }

    /// A failure is only logged, since the engine's result must still be reported.
    fn note(&mut self, counts: impl Fn(&Path) -> bool) {
        let now = self.list();
        let written = now.iter().filter(|(path, stamp)| self.seen.get(*path) != Some(stamp));
        // A path that can no longer be listed, say for lack of permission, is not deleted.
        let is_gone = |path: &Path| path.symlink_metadata().is_err_and(|error| is_absent(&error));
        let removed =
            self.seen.iter().filter(|(it, _)| !now.contains_key(*it) && is_gone(it.as_ref()));
        let changed = written.chain(removed).map(|(path, _)| Path::new(path));
        let changed: Vec<_> = changed.filter(|path| counts(path)).collect();
        if !changed.is_empty()
            && let Err(problem) = self.record(&changed)
        {
            self.log.write(LogKind::Warning, &format!("Changed files were not kept: {problem}"));
        }
        self.seen = now;
    }

    fn list(&self) -> HashMap<OsString, Stamp> {
        let top = self.work.above_tree();
        let listed = list_below(&top, |path| self.watches(path)).flatten();
        listed.map(|(path, meta)| (path.into(), Stamp::of(&meta))).collect()
    }

    fn stamp_of(&self, path: &Path) -> Option<&Stamp> {
        self.seen.get(path.as_os_str())
    }

    fn watches(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_state = STATE_FILES.iter().any(|start| name.starts_with(start))
            && path.parent() == Some(&self.dir);
        let is_foreign_cache = name == CACHE_DIR && path.parent() != self.unit.as_deref();
        let is_unwatched = |end: &&str| end.ends_with(&*name) && path.ends_with(end);
        !(is_state || is_foreign_cache || UNWATCHED.iter().any(is_unwatched))
    }

    fn record(&self, changed: &[&Path]) -> Result<()> {
        let mut ledger = Ledger::load(&self.work)?;
        let name_of =
            |path: &Path| relative(self.work.base(), path).into_os_string().into_string().ok();
        let mut originals = self.originals(changed)?;
        for &path in changed {
            let Some(name) = name_of(path) else {
                let warning = format!("{path:?} was not kept: its name is not UTF-8");
                self.log.write(LogKind::Warning, &warning);
                continue;
            };
            let existed = self.stamp_of(path).is_some();
            let in_unit = self.unit.as_ref().zip(path.strip_prefix(&self.dir).ok());
            // A module's own file keeps its cache path: a copy in the unit would shadow it.
            let in_unit = in_unit.map(|(unit, below)| unit.join(below));
            let in_unit = in_unit.filter(|it| !existed || self.stamp_of(it).is_some());
            let in_unit = in_unit.as_deref().and_then(name_of);
            let before = originals.remove(path);
            ledger.0.entry(name).or_insert(Touched { existed, before, in_unit });
        }
        ledger.save(&self.work)
    }

    /// Looks up the pre-existing `paths` in the job's archive. A git source has no archive.
    fn originals(&self, paths: &[&Path]) -> Result<HashMap<PathBuf, Entry>> {
        let old = paths.iter().filter(|path| self.stamp_of(path).is_some());
        let mut found: HashMap<_, _> = old.map(|path| (path.to_path_buf(), None)).collect();
        let archive = self.work.source_archive();
        if !found.is_empty() && archive.exists() {
            find_in(&archive, &self.work.top_of_archive(), &mut found).doing("read", &archive)?;
        }
        // A bundle need not list the directories that hold its files.
        let directory = |path| {
            (self.stamp_of(path) == Some(&Stamp::Directory)).then_some(Entry::Directory { mode: 0 })
        };
        let entry = |(path, entry): (_, &Option<Entry>)| {
            Some((PathBuf::clone(path), entry.clone().or_else(|| directory(path))?))
        };
        Ok(found.iter().filter_map(entry).collect())
    }
}

/// Fills in the files and links of `wanted` from an archive that was unpacked at `top`.
fn find_in(
    archive: &Path,
    top: &Path,
    wanted: &mut HashMap<PathBuf, Option<Entry>>,
) -> io::Result<()> {
    for entry in tar::Archive::new(zstd::Decoder::new(File::open(archive)?)?).entries()? {
        let mut entry = entry?;
        let Some(slot) = wanted.get_mut(&top.join(entry.path()?)) else { continue };
        if let Some(target) = entry.link_name()? {
            *slot = Some(Entry::Link { target: target.into_owned() });
        } else if entry.header().entry_type().is_file() {
            let (mut hasher, mode) = (Hasher::default(), entry.header().mode()? & 0o777);
            let size = io::copy(&mut entry, &mut hasher)?;
            *slot = Some(Entry::File { sha256: hasher.finish(), size, mode });
        }
    }
    Ok(())
}
