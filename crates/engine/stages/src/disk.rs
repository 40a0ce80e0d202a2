//! Telling that a command failed for want of space, of which it may have had no room to speak.

use std::io::{ErrorKind, Write};
use std::path::Path;

use tfleet_types::{Diagnostic, Problem};

/// An engine frees a few blocks as it exits.
const PROBE_BYTES: usize = 1024 * 1024;

/// The engine could write its state neither to the backend nor to `errored.tfstate`.
pub(crate) fn is_lost_state(error: &Diagnostic) -> bool {
    error.summary == "Failed to create local state file"
}

/// `errors` are those of a command that has just failed in `dir`.
pub(crate) fn is_full(dir: &Path, errors: &[Diagnostic]) -> bool {
    // Another job may have made room since.
    let says_so =
        |it: &Diagnostic| is_lost_state(it) && it.detail.contains("no space left on device");
    // A write also meets a quota or a lack of inodes, which a count of free bytes would miss.
    let probe = || tempfile::tempfile_in(dir)?.write_all(&vec![1; PROBE_BYTES]);
    errors.iter().any(says_so)
        || probe()
            .is_err_and(|it| matches!(it.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded))
}

pub(crate) fn full(command: &str) -> Problem {
    Problem::failed(format!("`{command}` failed because the runner's disk is full")).hint(
        "make room there; after an apply, `tfleet workspace recover` says what the state lacks",
    )
}
