//! Changing a state, and no resource.

use std::ffi::OsString;
use std::path::Path;

use tfleet_model::{DeadLocker, Problem, StateEdit, limits};
use tokio::process::Command;

use super::Root;
use super::plan::LOCK_TIMEOUT;
use crate::Result;
use crate::engine::Feature;
use crate::files::read_bytes;

/// An edit that has been checked; none where there is nothing to do.
pub struct Edit(Option<Command>);

impl Root {
    /// The state that the backend holds. It takes no lock.
    pub async fn pull_state(&self) -> Result<Vec<u8>> {
        let pull = self.command_with(Feature::BackendVariables, &["state", "pull"]);
        read_bytes(&self.ask(pull, "pulled.tfstate").await?, limits::STATE_BYTES)
    }

    /// Refuses what it can before anything is changed. `pushed` is the file of a push.
    pub async fn prepare_edit(
        &self,
        edit: &StateEdit,
        dead: Option<&DeadLocker>,
        pushed: Option<&Path>,
    ) -> Result<Edit> {
        let (verb, operands): (&[_], Vec<OsString>) = match edit {
            StateEdit::Move { from, to } => {
                (&["state", "mv", LOCK_TIMEOUT], vec![from.into(), to.into()])
            }
            StateEdit::Remove { addresses } => {
                (&["state", "rm", LOCK_TIMEOUT], addresses.iter().map(Into::into).collect())
            }
            _ if !self.has_own_backend() => {
                return Err(Problem::invalid(
                    "the root has managed state, and so no backend and no lock",
                )
                .hint("`tfleet workspace show` says which job holds the workspace"));
            }
            StateEdit::Push { .. } => {
                (&["state", "push", LOCK_TIMEOUT], pushed.into_iter().map(Into::into).collect())
            }
            StateEdit::Unlock { id: Some(id) } => (&["force-unlock", "-force"], vec![id.into()]),
            StateEdit::Unlock { id: None } => match self.orphaned_lock(dead).await? {
                Some(id) => (&["force-unlock", "-force"], vec![id.into()]),
                None => return Ok(Edit(None)),
            },
        };
        let mut command = self.command_with(Feature::BackendVariables, verb);
        command.arg("-no-color").args(operands);
        Ok(Edit(Some(command)))
    }

    async fn orphaned_lock(&self, dead: Option<&DeadLocker>) -> Result<Option<String>> {
        match self.find_lock().await? {
            Some(lock) if dead.is_some_and(|dead| lock.is_of(dead)) => Ok(Some(lock.id)),
            Some(lock) => Err(Problem::conflict(format!(
                "the backend has {lock}, and that was no dead runner of ours"
            ))
            .hint(format!(
                "if its holder is dead all the same, run `tfleet force-unlock {}`",
                lock.id
            ))),
            None => {
                self.log.info("The backend is not locked");
                Ok(None)
            }
        }
    }

    pub async fn edit(&self, Edit(command): Edit) -> Result<()> {
        let Some(command) = command else { return Ok(()) };
        self.run(command, None).await?.check()
    }
}
