//! Free disk space, and how much of it one job may use.

use std::io;
use std::path::Path;

/// When less than this is free, a job may use only half of what is left. The rest is reserved so
/// that all jobs can still write their states.
pub const LOW_DISK_BYTES: u64 = 1 << 30;

/// The bytes that an unprivileged user can still write on the file system of `path`.
#[allow(clippy::useless_conversion, reason = "the types differ between systems")]
pub fn free_disk(path: &Path) -> io::Result<u64> {
    let stats = nix::sys::statvfs::statvfs(path)?;
    // A file system without a size, such as ramfs, reports zero for everything.
    if stats.blocks() == 0 {
        return Ok(u64::MAX);
    }
    Ok(u64::from(stats.blocks_available()).saturating_mul(u64::from(stats.fragment_size())))
}

/// The most that one job may take of `free` bytes.
pub fn job_disk_limit(free: u64) -> u64 {
    free - free.min(LOW_DISK_BYTES) / 2
}
