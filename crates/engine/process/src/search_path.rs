//! Finding programs on `PATH`.

use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use crate::Shell;

pub fn program_on_path(name: &str, shell: &Shell) -> Option<PathBuf> {
    find_all_on_path(shell.var("PATH")?, name).into_iter().next()
}

pub fn find_all_on_path(search_path: &OsStr, name: &str) -> Vec<PathBuf> {
    let mut found: Vec<PathBuf> = Vec::new();
    for dir in std::env::split_paths(search_path) {
        let path = dir.join(name);
        let runs =
            path.metadata().is_ok_and(|m| m.is_file() && m.permissions().mode() & 0o111 != 0);
        // A relative entry would find a program that the job's own files brought.
        if dir.is_absolute() && runs && !found.contains(&path) {
            found.push(path);
        }
    }
    found
}
