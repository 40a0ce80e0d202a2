//! The lock of an engine that runs on a user's machine, and the states that it uploads.

use tfleet_types::{
    Binding, ClientLock, Job, Problem, ProblemCode, StoredState, Timestamp, Workspace,
};

use crate::ParsedState;
use crate::lifecycle::pass_to;
use crate::push::check_newer;

/// A refused lock does not wait in the queue: its client may have given up, and would never release
/// it. Even the holder is refused, because one user's two terminals look the same.
pub fn take_lock(workspace: &mut Workspace, lock: ClientLock) -> Result<(), Problem> {
    workspace.check_not_held().map_err(|held| Problem { code: ProblemCode::Locked, ..held })?;
    let name = &workspace.name;
    if let Some(Binding { repository, dir }) = &workspace.binding {
        let message = format!(
            "workspace `{name}` is bound to `{dir}` in repository `{repository}`, so an engine on \
             your machine may not change it"
        );
        return Err(Problem::new(ProblemCode::Forbidden, message).hint(
            "use an `import`, `moved` or `removed` block, or tfleet's own commands with --git; a \
             command that only reads takes -lock=false",
        ));
    }
    // Elsewhere a lock serves `import` and `state rm`, which is how an interrupted apply is repaired.
    if workspace.settings.local_execution {
        workspace.check_not_interrupted()?;
    }
    workspace.lock = Some(lock);
    Ok(())
}

/// Passes the workspace to `next`, the first change in its queue.
pub fn release_lock(workspace: &mut Workspace, next: Option<&mut Job>, now: Timestamp) {
    if workspace.lock.take().is_some() {
        workspace.note_change();
        pass_to(workspace, next, now);
    }
}

/// Stores a state that its actor's engine has uploaded. No rule of the workspace applies, since the
/// resources exist by now. Returns the new version, if any, and the reason why it was set aside.
pub fn save_client_state(
    workspace: &mut Workspace,
    ParsedState { blob, mut about }: ParsedState,
    force: bool,
) -> (Option<StoredState>, Result<(), Problem>) {
    let current = workspace.state.as_ref().map(|state| &state.about);
    if current.is_some_and(|current| current.digest == about.digest) {
        return (None, Ok(()));
    }
    let fault = match &workspace.lock {
        Some(lock) if lock.by == about.actor => {
            current.filter(|_| !force).and_then(|current| check_newer(&about, current).err())
        }
        Some(lock) => Some(Problem::conflict(format!("the workspace is {lock}"))),
        None => Some(Problem::conflict("the workspace is not locked")),
    };
    about.aside = fault.is_some();
    if !about.aside {
        workspace.remember_push(&about.digest);
    }
    let stored = workspace.add_state(blob, about);
    let (name, version) = (&workspace.name, stored.about.version);
    let refusal = fault.map(|fault| {
        Problem::conflict(format!("the state was not made current: {fault}")).hint(format!(
            "it is kept as version {version}; `tfleet state rollback {version} --workspace {name}` \
             makes it current"
        ))
    });
    (Some(stored), refusal.map_or(Ok(()), Err))
}
