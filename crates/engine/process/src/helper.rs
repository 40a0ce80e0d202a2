//! A background process that supports a command, and has no state of its own to save.

use std::io;

use tokio::process::{Child, Command};

use crate::orphans::{self, Awaited};
use crate::shell::Group;

/// Marks a helper, so that [`crate::Family`] does not wait for it to finish.
pub(crate) const HELPER_MARK: &str = "TFLEET_HELPER";

/// A running helper. Dropping this kills the helper's whole process group.
pub struct Helper {
    _group: Group,
    pub child: Child,
    _awaited: Awaited,
}

impl Helper {
    pub fn start(command: &mut Command) -> io::Result<Self> {
        let (child, awaited) = orphans::spawn(command.env(HELPER_MARK, "1").process_group(0))?;
        let leader = child.id().and_then(crate::family::pid).ok_or(io::ErrorKind::NotFound)?;
        Ok(Self { _group: Group(leader), child, _awaited: awaited })
    }
}
