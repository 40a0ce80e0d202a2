//! Detects that a command failed on a full disk, where it may have had no room to log an error.

use std::io::{ErrorKind, Write};
use std::path::Path;

use tfleet_types::{Diagnostic, Problem};

/// An engine frees a few blocks as it exits, so a smaller probe could succeed on a full disk.
const PROBE_BYTES: usize = 1024 * 1024;

/// Whether the engine could write its state neither to the backend nor to `errored.tfstate`.
pub(crate) fn is_lost_state(error: &Diagnostic) -> bool {
    error.summary == "Failed to create local state file"
}

/// Whether the disk is full. `errors` come from a command that has just failed in `dir`.
pub(crate) fn is_full(dir: &Path, errors: &[Diagnostic]) -> bool {
    // Check the errors too, since another job may have freed space since the failure.
    let says_so =
        |it: &Diagnostic| is_lost_state(it) && it.detail.contains("no space left on device");
    // A real write also detects a quota or a lack of inodes, which a count of free
    // bytes would miss.
    let probe = || tempfile::tempfile_in(dir)?.write_all(&vec![1; PROBE_BYTES]);
    errors.iter().any(says_so)
        || probe()
            .is_err_and(|it| matches!(it.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
}

pub(crate) fn full(command: &str) -> Problem {
    Problem::failed(format!("`{command}` failed because the runner's disk is full")).hint(
        "free space on the runner's disk; after an apply, `tfleet workspace recover` says what the state lacks",
    )
}
