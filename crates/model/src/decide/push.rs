use super::Candidate;
use crate::{Problem, StoredState, Workspace};

/// Makes a user's state current. None when it already is.
pub fn push_state(
    workspace: &mut Workspace,
    candidate: Candidate,
    force: bool,
) -> Result<Option<StoredState>, Problem> {
    let Candidate { blob, about } = candidate;
    if let Some(job) = workspace.running_change() {
        return Err(Problem::conflict(format!("{job} is changing workspace `{}`", workspace.name))
            .hint(format!("wait for it with `tfleet job wait {job}`")));
    }
    let current = workspace.state.as_ref().map(|state| &state.about);
    let unchanged = current.is_some_and(|current| current.digest == about.digest);
    if let Some(current) = current.filter(|_| !force && !unchanged) {
        let fault = match about.header.check_follows(&current.header) {
            Err(error) => Some(error.to_string()),
            Ok(()) if about.header.serial > current.header.serial => None,
            Ok(()) => Some("it differs from the current state, yet has the same serial".to_owned()),
        };
        if let Some(fault) = fault {
            return Err(Problem::conflict(format!("the state was not pushed: {fault}"))
                .hint("--force pushes it anyway; the current state stays as an earlier version"));
        }
    }
    workspace.remember_push(&about.digest);
    // A push is how a root moves from its own backend to managed state.
    let moved = workspace.backend.take().is_some();
    Ok((moved || !unchanged).then(|| workspace.add_state(blob, about)))
}
