//! The checks that `doctor` and `backup` run on the data in `TFLEET_HOME`.

use std::path::Path;

use tfleet_app::{Error, Inventory};
use tfleet_files::Context;
use tfleet_local::{FileSecrets, Home};
use tfleet_ports::BlobKey;
use tfleet_types::Problem;

use crate::storage::database_problem;

const MB: u64 = 1_000_000;
/// With less free space than this, an ordinary job may not fit.
const FULL_DISK: u64 = 100 * MB;
const NEARLY_FULL_DISK: u64 = 1000 * MB;

/// A problem that a check found.
pub struct Fault {
    pub problem: Problem,
    /// Whether this is an error rather than a warning.
    pub is_serious: bool,
}

fn serious(problem: Problem) -> Fault {
    Fault { problem, is_serious: true }
}

pub fn check_disks(home: &Home) -> Vec<Fault> {
    let fault = |(dir, free): (std::path::PathBuf, u64)| {
        let message = format!(
            "the disk of {} has only {:.1} MB free",
            dir.display(),
            free as f64 / MB as f64
        );
        let hint = "make room or add space; a shorter `jobs.retention` keeps fewer logs and plans";
        Fault { problem: Problem::failed(message).hint(hint), is_serious: free < FULL_DISK }
    };
    home.free_space().into_iter().filter(|(_, free)| *free < NEARLY_FULL_DISK).map(fault).collect()
}

/// Checks the database, the keys and every stored file. Safe while a server is running.
pub async fn check_data(home: &Home) -> Vec<Fault> {
    let read = || home.check_database(Inventory::RECORDS).map(|items| Inventory::of(&items));
    let mut faults = Vec::new();
    let before = read().unwrap_or_else(|error| {
        faults.push(serious(database_problem(home, error)));
        Inventory::default()
    });
    let secrets = FileSecrets::new(home.secrets());
    for key in &before.keys {
        let checked = key.read_from(&secrets).await;
        faults.extend(checked.err().map(|error: Error| serious(error.into())));
    }
    let found = match home.check_blobs().doing("read", &home.blobs()) {
        Ok(found) => found,
        Err(problem) => return faults.into_iter().chain([serious(problem)]).collect(),
    };
    let damaged = found.iter().filter(|(_, is_whole)| !**is_whole);
    faults.extend(damaged.map(|(key, _)| file_fault(home.path(), &before, key, false)));

    let missing: Vec<_> = before.files().filter(|key| !found.contains_key(key)).collect();
    if !missing.is_empty() {
        // A file may have been deleted meanwhile, together with its record.
        let after = read().unwrap_or_default();
        let missing = missing.into_iter().filter(|key| after.names(key));
        faults.extend(missing.map(|key| file_fault(home.path(), &after, key, true)));
    }
    faults
}

fn file_fault(home: &Path, inventory: &Inventory, key: &BlobKey, is_missing: bool) -> Fault {
    let (file, home) = (inventory.describe(key), home.display());
    let fault = if is_missing { "missing" } else { "damaged" };
    let from_a_backup = format!("take it from a backup: `tar -xf BACKUP -C {home} blobs/{key}`");
    // Users discard a damaged file by deleting it, so a missing file is only a warning, unless it
    // is a current state.
    let may_go = !is_missing && !file.is_current_state;
    let fixes = [
        file.how_to_send_again,
        (!file.is_cache).then_some(from_a_backup),
        may_go.then(|| "delete the file, to do without it".into()),
    ];
    let problem = Problem::failed(format!("{} is {fault}: {home}/blobs/{key}", file.what))
        .hint(fixes.into_iter().flatten().collect::<Vec<_>>().join("; or "));
    Fault { problem, is_serious: file.is_current_state || !(is_missing || file.is_cache) }
}
