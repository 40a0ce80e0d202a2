//! Total and available memory, taking container limits into account.

use sysinfo::System;

/// The bytes of memory still available, within this container's limit if there is one.
pub fn available_memory() -> u64 {
    let mut system = System::new();
    system.refresh_memory();
    // A cgroup's free memory excludes the page cache, which the kernel can reclaim. Use its RSS.
    let in_group = system.cgroup_limits().map(|group| group.total_memory.saturating_sub(group.rss));
    system.available_memory().min(in_group.unwrap_or(u64::MAX))
}

/// The bytes of memory that this machine has, or this container if there is one. Returns `u64::MAX`
/// if the process cannot read that.
pub fn total_memory() -> u64 {
    let mut system = System::new();
    system.refresh_memory();
    match system.total_memory() {
        0 => u64::MAX,
        total => system.cgroup_limits().map_or(total, |group| group.total_memory),
    }
}
