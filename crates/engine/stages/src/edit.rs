//! State edits (`state mv`, `state rm`, `state push`, `force-unlock`), which change no resource.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use tfleet_files::{read_bytes, read_text};
use tfleet_releases::Capability;
use tfleet_types::{DeadLockOwner, Problem, Result, StateEdit, limits};
use tokio::process::Command;

use crate::Root;
use crate::var_file_flags;

/// A checked edit, ready to run. It holds `None` if there is nothing to do.
pub struct Edit(Option<Command>);

impl Root {
    /// Returns the state that the backend holds, without taking its lock.
    pub async fn pull_state(&self) -> Result<Vec<u8>> {
        read_bytes(&self.pull_state_file().await?, limits::STATE_BYTES)
    }

    pub(crate) async fn pull_state_file(&self) -> Result<PathBuf> {
        let pull = self.command_with(Capability::BackendVariables, &["state", "pull"]);
        self.ask(pull, "pulled.tfstate").await
    }

    /// Checks the edit as far as possible before anything changes. `pushed` is the state to push.
    pub async fn prepare_edit(
        &self,
        edit: &StateEdit,
        dead: Option<&DeadLockOwner>,
        pushed: Option<&Path>,
    ) -> Result<Edit> {
        let wait = self.lock_timeout_flag();
        let (verb, operands): (&[_], Vec<OsString>) = match edit {
            StateEdit::Import { address, id } => {
                let mut command = self.command(&["import", "-input=false", "-no-color", &wait]);
                command.args(var_file_flags(&self.var_files)).args([address, id]);
                return Ok(Edit(Some(command)));
            }
            StateEdit::Move { from, to } => {
                (&["state", "mv", &*wait], vec![from.into(), to.into()])
            }
            StateEdit::Remove { addresses } => {
                (&["state", "rm", &*wait], addresses.iter().map(Into::into).collect())
            }
            _ if !self.has_own_backend() => {
                return Err(Problem::invalid(
                    "the root uses managed state, so it has no backend to push to or unlock",
                )
                .hint("`tfleet workspace show` says which job holds the workspace"));
            }
            StateEdit::Push { .. } => match pushed {
                Some(file) => (&["state", "push", &*wait], vec![self.decrypt(file).await?.into()]),
                None => return Ok(Edit(None)),
            },
            StateEdit::Unlock { id: Some(id) } => (&["force-unlock", "-force"], vec![id.into()]),
            StateEdit::Unlock { id: None } => match self.orphaned_lock(dead).await? {
                Some(id) => (&["force-unlock", "-force"], vec![id.into()]),
                None => return Ok(Edit(None)),
            },
        };
        let command = |flags: &[&str]| {
            let mut command = self.command_with(Capability::BackendVariables, verb);
            command.arg("-no-color").args(flags).args(&operands);
            command
        };
        if matches!(edit, StateEdit::Move { .. } | StateEdit::Remove { .. }) {
            self.dry_run(edit, command(&["-dry-run"])).await?;
        }
        Ok(Edit(Some(command(&[]))))
    }

    /// Catches mistakes early: a failure after the apply permit would make saved plans stale.
    async fn dry_run(&self, edit: &StateEdit, dry_run: Command) -> Result<()> {
        if self.state_file().is_some_and(|file| !file.exists()) {
            return Err(Problem::not_found("the workspace has no state").hint(
                "name the right one with --workspace or --dir; see `tfleet workspace list`",
            ));
        }
        let said = self.ask(dry_run, "dry-run.txt").await;
        let said = said.map_err(|problem| match edit.has_bare_key() {
            true => {
                problem.hint(r#"quote an address with a key for the shell, as in 'a.b["key"]'"#)
            }
            false => problem,
        })?;
        let StateEdit::Remove { addresses } = edit else { return Ok(()) };
        // The engine succeeds if any one address matches, so check each address here.
        let said = read_text(&said, limits::STATE_BYTES)?;
        let is_found = |address: &&String| {
            let below = |line| str::strip_prefix(line, "Would remove ")?.strip_prefix(*address);
            said.lines()
                .filter_map(below)
                .any(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        match addresses.iter().find(|address| !is_found(address)) {
            Some(address) => Err(Problem::not_found(format!("the state has nothing at {address}"))
                .hint("nothing was removed; `tfleet state pull` shows what is there")),
            None => Ok(()),
        }
    }

    async fn orphaned_lock(&self, dead: Option<&DeadLockOwner>) -> Result<Option<String>> {
        match self.find_lock().await? {
            Some(lock) if dead.is_some_and(|dead| lock.is_of(dead)) => Ok(Some(lock.id)),
            Some(lock) => Err(Problem::conflict(format!(
                "the backend has {lock}, and its holder is not a tfleet runner that is known to be dead"
            ))
            .hint(format!(
                "if you are sure that its holder has stopped, run `tfleet force-unlock {}`",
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
