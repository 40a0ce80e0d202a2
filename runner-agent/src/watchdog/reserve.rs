//! Reserves disk space for a job that changes state, so it can save the state if the disk fills up.

use std::fs::File;
use std::path::Path;

use tfleet_files::Context;
use tfleet_types::Problem;

use super::{MIB, mib};
use crate::Result;

/// The engine keeps one copy, the agent two and the server one.
const COPIES_OF_A_STATE: u64 = 4;
/// Room for what the apply adds to its state and its log.
const GROWTH_BYTES: u64 = 16 * MIB;

/// The reserved space, in two halves. The first is freed to keep going, and the
/// second to stop safely.
#[derive(Default)]
pub(super) struct Reserve {
    /// The files are unlinked, so their space is freed however the agent ends.
    halves: Vec<File>,
    /// With less free space than this, the engine's next write could fail.
    needed: u64,
}

impl Reserve {
    /// Reserves the space. Fails if the disk is too full for the job's state to fit.
    pub(super) fn take(dir: &Path, state_bytes: u64, free: u64) -> Result<Self> {
        let copies = state_bytes * COPIES_OF_A_STATE;
        if free < copies + MIB {
            let message = format!("the runner's disk is full: {} is free", mib(free));
            return Err(Problem::failed(message)
                .hint("nothing was changed; free space on the runner's disk"));
        }
        let half = (copies + GROWTH_BYTES).min(free / 8);
        let halves = [(); 2].map(|()| tempfile::tempfile_in(dir).doing("write in", dir));
        let halves = halves.into_iter().collect::<Result<Vec<_>>>()?;
        #[cfg(target_os = "linux")]
        for file in &halves {
            // Some file systems cannot set space aside.
            let _ = nix::fcntl::posix_fallocate(file, 0, half.cast_signed());
        }
        Ok(Self { halves, needed: (state_bytes + MIB).min(half / 2) })
    }

    /// Frees one half if the disk is nearly full. Returns true if that was the last half.
    pub(super) fn draw_on(&mut self, free: u64) -> bool {
        free < self.needed && self.halves.pop().is_some() && self.halves.is_empty()
    }
}
