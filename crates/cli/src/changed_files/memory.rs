//! Records in `TFLEET_HOME` that help to copy a job's changed files to this machine.
//!
//! A client of a server may have no writable `TFLEET_HOME`. Then nothing is recorded, and fewer
//! files are copied. The others stay available through `tfleet job files`.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use serde::Serialize;
use serde::de::DeserializeOwned;
use tempfile::NamedTempFile;
use tfleet_local::home_path;
use tfleet_sources::{Delivered, Destination};
use tfleet_types::{Digest, JobId};

const PLANS: &str = "plan-directories";
const DELIVERED: &str = "written-files";
/// Three times as long as a plan is kept by default.
const PLAN_MEMORY: Duration = Duration::from_secs(90 * 24 * 3600);

/// Records the plan's directory, so that `apply --plan` finds it from any working directory.
pub(crate) fn remember_plan(plan: &JobId, destination: &Destination) {
    let Some(file) = file(PLANS, plan.as_str().as_bytes()) else { return };
    let others = file.parent().into_iter().flat_map(fs::read_dir).flatten().flatten();
    let age = |entry: &fs::DirEntry| entry.metadata().ok()?.modified().ok()?.elapsed().ok();
    for old in others.filter(|entry| age(entry) > Some(PLAN_MEMORY)) {
        let _ = fs::remove_file(old.path());
    }
    let _ = write(&file, destination);
}

pub(crate) fn destination_of_plan(plan: &JobId) -> Option<Destination> {
    read(&file(PLANS, plan.as_str().as_bytes())?)
}

pub(crate) fn delivered(root: &Path) -> Delivered {
    file(DELIVERED, root.as_os_str().as_bytes()).and_then(|file| read(&file)).unwrap_or_default()
}

pub(super) fn remember_delivered(root: &Path, delivered: &Delivered) {
    if let Some(file) = file(DELIVERED, root.as_os_str().as_bytes()) {
        let _ = write(&file, delivered);
    }
}

fn file(kind: &str, key: &[u8]) -> Option<PathBuf> {
    Some(home_path().ok()?.join(kind).join(Digest::of(key).as_str()))
}

fn read<T: DeserializeOwned>(file: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}

fn write(file: &Path, value: &impl Serialize) -> io::Result<()> {
    let dir = file.parent().ok_or(io::ErrorKind::InvalidInput)?;
    fs::DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
    let staged = NamedTempFile::new_in(dir)?;
    fs::write(&staged, serde_json::to_vec(value)?)?;
    staged.persist(file)?;
    Ok(())
}
