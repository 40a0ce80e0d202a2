//! The engine's commands that take the place of a plan: `test` and `state show`.

use std::path::PathBuf;

use tfleet_releases::Capability;
use tfleet_types::{Problem, Result};

use crate::{Root, var_file_flags};

impl Root {
    pub(crate) fn require(&self, capability: Capability, what: &str, hint: &str) -> Result<()> {
        match self.engine.has(capability) {
            true => Ok(()),
            false => {
                Err(Problem::invalid(format!("{} has no {what}", self.engine.version)).hint(hint))
            }
        }
    }

    pub fn check_can_test(&self) -> Result<()> {
        self.require(Capability::Test, "`test` command", "use version 1.6 or later")
    }

    pub async fn test(&self, filters: &[String]) -> Result<()> {
        let mut command = self.command(&["test", "-json"]);
        command
            .args(var_file_flags(&self.var_files))
            .args(filters.iter().map(|file| format!("-filter={file}")));
        self.run(command, None).await?.check()
    }

    /// Logs the resource, and returns a file with the same masked text.
    pub async fn show_resource(&self, address: &str) -> Result<PathBuf> {
        let mut command =
            self.command_with(Capability::BackendVariables, &["state", "show", "-no-color"]);
        command.arg(address);
        if self.has_own_backend() || self.may_encrypt() {
            self.hide_secrets_of_state().await?;
        }
        let shown = self.ask(command, "resource.txt").await.map_err(|problem| {
            problem.hint(format!(
                "the state has nothing at {address}, or the job's log says what else is wrong"
            ))
        });
        self.publish_diff(&shown?).await
    }
}
