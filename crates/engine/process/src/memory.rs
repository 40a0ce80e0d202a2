use sysinfo::System;

/// The bytes that processes could still take, within this container if there is one.
pub fn available_memory() -> u64 {
    let mut system = System::new();
    system.refresh_memory();
    // A group's free memory leaves out the page cache, which gives way.
    let in_group = system.cgroup_limits().map(|group| group.total_memory.saturating_sub(group.rss));
    system.available_memory().min(in_group.unwrap_or(u64::MAX))
}

/// The bytes of memory that this machine has, or this container if there is one. No limit if
/// that is hidden from this process.
pub fn total_memory() -> u64 {
    let mut system = System::new();
    system.refresh_memory();
    match system.total_memory() {
        0 => u64::MAX,
        total => system.cgroup_limits().map_or(total, |group| group.total_memory),
    }
}
