//! Lists and kills this process's descendants, and reports what they use.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use nix::sys::signal::{Signal, kill};
use sysinfo::{ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System};

pub struct Descendant {
    id: u32,
    parent: u32,
    /// The process name, which Linux truncates to 15 bytes.
    pub name: String,
    /// In bytes.
    pub memory: u64,
}

/// Lists this process's live descendants, each after its parent.
pub fn descendants() -> Vec<Descendant> {
    let (mut system, bare) = (System::new(), ProcessRefreshKind::nothing().without_tasks());
    let wanted = if cfg!(target_os = "linux") { bare } else { bare.with_memory() };
    system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    let mut children = BTreeMap::<u32, Vec<_>>::new();
    for process in system.processes().values().filter(|it| it.status() != ProcessStatus::Zombie) {
        children.entry(process.parent().map_or(0, |id| id.as_u32())).or_default().push(process);
    }
    let (mut found, mut parents) = (Vec::new(), vec![std::process::id()]);
    while let Some(parent) = parents.pop() {
        for process in children.remove(&parent).unwrap_or_default() {
            let (id, name) = (process.pid().as_u32(), process.name().to_string_lossy().into());
            let memory = own_memory(id).unwrap_or(process.memory());
            found.push(Descendant { id, parent, name, memory });
            parents.push(id);
        }
    }
    found
}

/// A process's resident memory, excluding file-backed pages: copies of one provider share those,
/// and the kernel can drop them.
fn own_memory(process: u32) -> Option<u64> {
    let status = fs::read(format!("/proc/{process}/status")).ok()?;
    let kib = |line: &str| {
        let size = line.strip_prefix("RssAnon:").or(line.strip_prefix("RssShmem:"))?;
        size.trim_end_matches("kB").trim().parse::<u64>().ok()
    };
    Some(String::from_utf8_lossy(&status).lines().filter_map(kib).sum::<u64>() * 1024)
}

impl Descendant {
    /// The `/proc` link of each file that the process has open for writing. Empty except on Linux.
    pub fn open_for_writing(&self) -> impl Iterator<Item = PathBuf> + use<> {
        let links = fs::read_dir(format!("/proc/{}/fd", self.id)).into_iter().flatten().flatten();
        links
            .filter(|link| link.metadata().is_ok_and(|it| it.permissions().mode() & 0o200 != 0))
            .map(|link| link.path())
    }
}

/// Kills all descendants, except those whose name passes `is_spared` and their ancestors.
pub fn kill_descendants_except(is_spared: impl Fn(&str) -> bool) {
    let (mut ancestors, mut doomed) = (Vec::new(), Vec::new());
    for process in descendants().iter().rev() {
        match is_spared(&process.name) || ancestors.contains(&process.id) {
            true => ancestors.push(process.parent),
            false => doomed.extend(crate::family::pid(process.id)),
        }
    }
    // Parents first, or a script would go on to its next command.
    for process in doomed.into_iter().rev() {
        // It fails only when the process has just ended.
        let _ = kill(process, Signal::SIGKILL);
    }
}
