//! A process that serves a command, and has nothing of its own to save.

use std::io;

use tokio::process::{Child, Command};

use crate::orphans::{self, Awaited};
use crate::shell::Group;

/// By this variable a [`crate::Family`] knows not to wait for it.
pub(crate) const HELPER_MARK: &str = "TFLEET_HELPER";

/// It is killed, with all that it started, when this is dropped.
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
