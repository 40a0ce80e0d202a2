//! Pushing a state to a workspace, and rolling back to an earlier version.

use tfleet_api_types::StateImport;
use tfleet_types::limits;
use tfleet_types::{
    EngineKind, Problem, StateKind, StateVersion, StoredState, Timestamp, Workspace,
};

use crate::ParsedState;

/// Makes a user's state current. Returns `None` if that state is already current.
pub fn push_state(
    workspace: &mut Workspace,
    candidate: ParsedState,
    force: bool,
) -> Result<Option<StoredState>, Problem> {
    let ParsedState { blob, about } = candidate;
    check_no_running_change(workspace)?;
    let current = workspace.state.as_ref().map(|state| &state.about);
    let unchanged = current.is_some_and(|current| current.digest == about.digest);
    if let Some(current) = current.filter(|_| !force && !unchanged) {
        check_newer(&about, current).map_err(|fault| {
            Problem::conflict(format!("the state was not pushed: {fault}"))
                .hint("--force pushes it anyway; the current state stays as an earlier version")
        })?;
    }
    workspace.remember_push(&about.digest);
    // A push is how a root moves from its own backend to managed state.
    let moved = workspace.backend.take().is_some();
    workspace.backend_state = None;
    Ok((moved || !unchanged).then(|| workspace.add_state(blob, about)))
}

pub(crate) fn check_newer(new: &StateVersion, current: &StateVersion) -> Result<(), Problem> {
    new.header
        .check_follows(&current.header)
        .map_err(|error| Problem::conflict(error.to_string()))?;
    if new.header.serial == current.header.serial {
        return Err(Problem::conflict(
            "it differs from the current state, yet has the same serial",
        ));
    }
    Ok(())
}

/// Adds the next version of a history that is being copied, unless anything else has written the
/// state. Returns `None` if that version is already current.
pub fn import_state(
    workspace: &mut Workspace,
    ParsedState { blob, about }: ParsedState,
    StateImport { id, previous, created_at }: &StateImport,
) -> Result<Option<StoredState>, Problem> {
    limits::check("the imported state's id", id.len() as u64, limits::LABEL_BYTES)?;
    check_no_running_change(workspace)?;
    let current = workspace.state.as_ref().and_then(|state| state.about.imported_id.as_ref());
    if current == Some(id) {
        return Ok(None);
    }
    if current != previous.as_ref() || current.is_none() && workspace.has_state() {
        let name = &workspace.name;
        return Err(Problem::conflict(format!(
            "workspace `{name}` has a state that was written here"
        )));
    }
    let about = StateVersion { imported_id: Some(id.clone()), created_at: *created_at, ..about };
    Ok(Some(workspace.add_state(blob, about)))
}

/// Copies a stored version to a new current version. Returns `None` if it is already current.
pub fn roll_back(
    workspace: &mut Workspace,
    to: &StoredState,
    actor: &str,
    now: Timestamp,
) -> Result<Option<StoredState>, Problem> {
    check_no_running_change(workspace)?;
    if let Some(backend) = &workspace.backend {
        let (name, version) = (&workspace.name, to.about.version);
        let engine = workspace.engine.unwrap_or(EngineKind::Terraform).binary();
        let pull = format!("tfleet state pull --workspace {name} --version {version}");
        return Err(Problem::conflict(format!(
            "workspace `{name}` keeps its state in its {backend} backend"
        ))
        .hint(format!("write that version there with `{pull} | {engine} state push -force -`")));
    }
    if workspace.state.as_ref().is_some_and(|current| current.about.digest == to.about.digest) {
        return Ok(None);
    }
    let about = StateVersion {
        kind: StateKind::Restored,
        aside: false,
        job: None,
        actor: actor.to_owned(),
        created_at: now,
        imported_id: None,
        ..to.about.clone()
    };
    Ok(Some(workspace.add_state(to.blob.clone(), about)))
}

/// An interrupted job may still hold its workspace but cannot write state, so it does not count.
fn check_no_running_change(workspace: &Workspace) -> Result<(), Problem> {
    workspace.check_not_locked()?;
    match workspace.running_change().filter(|&job| workspace.interrupted.as_ref() != Some(job)) {
        Some(job) => {
            Err(Problem::conflict(format!("{job} is changing workspace `{}`", workspace.name))
                .hint(format!("wait for it with `tfleet job wait {job}`")))
        }
        None => Ok(()),
    }
}
