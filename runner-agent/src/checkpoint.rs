//! Guarding the state while the engine writes it.
//!
//! Terraform truncates its state file in place after each resource, so most reads find it empty,
//! and a kill usually leaves it so. We keep the last whole state that we saw.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use bytes::Bytes;
use parking_lot::Mutex;
use tfleet_api_types::{Checkpoint, JobUploadKind};
use tfleet_client::{Client, Payload};
use tfleet_files::Context;
use tfleet_types::{StateHeader, limits};

use crate::Result;

const UPLOAD_EVERY: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(20);

type Stamp = (u64, SystemTime);

pub(crate) struct StateGuard {
    file: PathBuf,
    salvage: PathBuf,
    seen: Mutex<LastState>,
}

#[derive(Default)]
struct LastState {
    stamp: Option<Stamp>,
    header: Option<StateHeader>,
    /// The last complete state, or `None` until the engine has written one.
    state: Option<Bytes>,
}

/// The state when the engine has ended.
pub(crate) struct FinalState {
    pub(crate) state: Option<Bytes>,
    /// The state file is incomplete, so `state` is an earlier copy.
    pub(crate) damaged: bool,
}

fn stamp(path: &Path) -> Option<Stamp> {
    let meta = fs::metadata(path).ok()?;
    Some((meta.len(), meta.modified().ok()?))
}

/// Reads the file if it holds a complete state.
pub(crate) fn read_state(path: &Path) -> Option<(StateHeader, Bytes)> {
    let mut state = Vec::new();
    File::open(path).ok()?.take(limits::STATE_BYTES).read_to_end(&mut state).ok()?;
    Some((StateHeader::parse(&state).ok()?, state.into()))
}

impl StateGuard {
    /// `current` describes the state that `file` starts with.
    pub(crate) fn new(file: PathBuf, current: Option<StateHeader>, salvage: &Path) -> Result<Self> {
        File::options().append(true).create(true).open(&file).doing("write", &file)?;
        // The engines write in place, so a hard link stays current and outlives the work directory.
        // Across file systems the link fails, and only our checkpoints remain.
        let _ = fs::hard_link(&file, salvage.join("live.tfstate"));
        let seen = LastState { stamp: stamp(&file), header: current, state: None };
        Ok(Self { file, salvage: salvage.to_owned(), seen: Mutex::new(seen) })
    }

    /// Keeps the file's content if it is a complete state that follows the last one seen.
    fn look(&self) {
        let before = stamp(&self.file);
        if before.is_none_or(|(size, _)| size == 0) || before == self.seen.lock().stamp {
            return;
        }
        // Check that the file did not change meanwhile: bytes from two writes could
        // parse by chance.
        let Some((header, state)) = read_state(&self.file).filter(|_| stamp(&self.file) == before)
        else {
            return;
        };
        let mut seen = self.seen.lock();
        seen.stamp = before;
        if seen.header.as_ref().is_none_or(|last| header.check_follows(last).is_ok()) {
            keep_for_salvage(&self.salvage, "checkpoint.tfstate", &state);
            (seen.header, seen.state) = (Some(header), Some(state));
        }
    }

    pub(crate) async fn keep_polling(&self) {
        loop {
            let started = Instant::now();
            self.look();
            // A large state gets a tenth of a core at most.
            tokio::time::sleep(LOOK_EVERY.max(started.elapsed() * 10)).await;
        }
    }

    pub(crate) async fn keep_uploading(&self, client: &Client) {
        let mut uploaded = None;
        loop {
            tokio::time::sleep(UPLOAD_EVERY).await;
            let latest = self.seen.lock().state.clone();
            let Some(state) = latest.filter(|state| uploaded.as_ref() != Some(state)) else {
                continue;
            };
            let upload = async {
                let digest = client
                    .job_upload(JobUploadKind::Checkpoint, &Payload::Bytes(state.clone()))
                    .await?;
                client.checkpoint(&Checkpoint { digest, backup: false }).await
            };
            // After a failure, the next checkpoint or the final report sends the state.
            if upload.await.is_ok() {
                uploaded = Some(state);
            }
        }
    }

    /// Call this once the engine has ended.
    pub(crate) fn final_state(&self) -> FinalState {
        let seen = self.seen.lock();
        match read_state(&self.file) {
            Some((_, state)) => FinalState { state: Some(state), damaged: false },
            None => {
                let never_written = seen.header.is_none() && stamp(&self.file) == seen.stamp;
                FinalState { state: seen.state.clone(), damaged: !never_written }
            }
        }
    }
}

/// Leaves a copy of the state where the compute provider looks if this agent dies. It is only a
/// fallback, so errors are ignored.
pub(crate) fn keep_for_salvage(salvage: &Path, name: &str, state: &[u8]) {
    let staged = salvage.join("staged");
    let _ = fs::write(&staged, state).and_then(|()| fs::rename(&staged, salvage.join(name)));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state(lineage: &str, serial: u64) -> String {
        format!(r#"{{"version":4,"lineage":"{lineage}","serial":{serial}}}"#)
    }

    #[test]
    fn last_whole_state_outlives_a_truncated_file() {
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("terraform.tfstate");
        let guard = StateGuard::new(file.clone(), None, dir.path()).unwrap();
        assert!(!guard.final_state().damaged, "an apply may have nothing to write");

        for content in [&state("a", 20), &state("a", 1), &state("other", 30), r#"{"version""#, ""] {
            fs::write(&file, content).unwrap();
            guard.look();
        }
        let last = guard.final_state();
        assert!(last.damaged);
        assert_eq!(last.state.unwrap(), state("a", 20));
        assert_eq!(
            fs::read_to_string(dir.path().join("checkpoint.tfstate")).unwrap(),
            state("a", 20)
        );
    }
}
