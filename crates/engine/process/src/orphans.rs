//! Makes this process a subreaper. A daemon then stays our descendant however it detaches, and can
//! be killed when its job ends.

use std::collections::BTreeSet;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::process::{Child, Command};

/// The children whose exit status is awaited elsewhere. `None` until `adopt_orphans` is called.
static AWAITED: Mutex<Option<BTreeSet<u32>>> = Mutex::new(None);

fn awaited() -> MutexGuard<'static, Option<BTreeSet<u32>>> {
    AWAITED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Adopts orphaned descendants, on Linux only. Call this only in a program whose children are all
/// started by a [`crate::Shell`].
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    if nix::sys::prctl::set_child_subreaper(true).is_ok() {
        awaited().get_or_insert_default();
    }
}

/// Stops `reap` from collecting a child's exit status, until this guard is dropped.
pub(crate) struct Awaited(Option<u32>);

pub(crate) fn spawn(command: &mut Command) -> io::Result<(Child, Awaited)> {
    let mut awaited = awaited();
    let child = command.spawn()?;
    let id = child.id();
    awaited.iter_mut().for_each(|ids| ids.extend(id));
    Ok((child, Awaited(id)))
}

impl Drop for Awaited {
    fn drop(&mut self) {
        if let (Some(ids), Some(id)) = (awaited().as_mut(), self.0) {
            ids.remove(&id);
        }
    }
}

/// Reaps dead orphans, since a script may be waiting for their process ids to disappear.
pub(crate) fn reap() {
    #[cfg(target_os = "linux")]
    if let Some(awaited) = awaited().as_ref() {
        use nix::sys::wait::{Id, WaitPidFlag as Flag, waitid, waitpid};
        let peek = || waitid(Id::All, Flag::WEXITED | Flag::WNOHANG | Flag::WNOWAIT).ok()?.pid();
        while let Some(dead) = peek().filter(|it| !awaited.contains(&it.as_raw().cast_unsigned())) {
            let _ = waitpid(dead, Some(Flag::WNOHANG));
        }
    }
}
