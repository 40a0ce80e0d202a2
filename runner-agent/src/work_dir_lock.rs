//! Locks a workspace's directory. Its path is the same for every job, so runners that share a disk
//! must take turns.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tfleet_files::{Context, lock};
use tfleet_log::Log;
use tfleet_process::RunnerProcesses;
use tfleet_types::MachineId;

use crate::Result;

pub(crate) struct WorkDirLock {
    /// No other job uses this directory while the lock is held.
    pub(crate) dir: PathBuf,
    pub(crate) waited: bool,
    /// The lock file. It holds our machine's id until the lock is released cleanly.
    lock: File,
}

impl WorkDirLock {
    pub(crate) async fn take(home: &Path, machine: &MachineId, log: &Log) -> Result<Self> {
        fs::create_dir_all(home).doing("make", home)?;
        let (dir, path) = (home.canonicalize().doing("read", home)?.join("job"), home.join("lock"));
        let mut waited = false;
        let lock = lock(&path, || {
            log.info("Waiting for another job to leave the workspace's directory");
            waited = true;
        })
        .await?;

        // Killing an agent releases its lock, but its engine may still be running.
        let last = fs::read_to_string(&path).doing("read", &path)?;
        let still_there = || !last.is_empty() && !RunnerProcesses::of(&last, None).is_empty();
        if still_there() {
            log.info(&format!("Waiting for the processes of {last} to end"));
            waited = true;
        }
        while still_there() {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
        let noted =
            lock.set_len(0).and_then(|()| lock.write_all_at(machine.as_str().as_bytes(), 0));
        noted.doing("write", &path)?;
        Ok(Self { dir, waited, lock })
    }
}

impl Drop for WorkDirLock {
    fn drop(&mut self) {
        // If this fails, the next job looks for our processes and finds none.
        let _ = self.lock.set_len(0);
    }
}
