//! Saves the Terraform states that a dead agent had not uploaded.

use std::path::{Path, PathBuf};
use std::{fs, io};

use tfleet_api_types::SALVAGE_DIR;
use tfleet_ports::{BlobKey, Blobs, Unavailable};
use tfleet_types::{Digest, MachineId, limits};
use tokio::process::Command;

use super::sandbox::{AGENT_DIR, DISK, SYSTEM_PATH};
use crate::durable::{if_found, names_in};

type AnyError = Box<dyn std::error::Error + Send + Sync>;

/// The files that a machine leaves once all its processes are gone.
pub(super) struct Leftovers {
    machine_dir: PathBuf,
    dir: PathBuf,
    /// The sandbox's disk, if the job is untrusted. Nothing outside it is read, so a symlink cannot
    /// expose another workspace's state. Unreadable files in it are skipped, so a job cannot keep
    /// its machine from being removed.
    fence: Option<PathBuf>,
}

impl Leftovers {
    /// Infers the layout from the directory, since another provider may have made it before a
    /// restart. Nothing is salvaged from a microVM: the host does not read a guest-written disk.
    pub(super) fn of(machine_dir: &Path) -> Self {
        let fence = Some(machine_dir.join(DISK)).filter(|disk| disk.is_dir());
        let agent_dir = fence.as_ref().map_or(machine_dir.to_owned(), |disk| disk.join(AGENT_DIR));
        Self { machine_dir: machine_dir.to_owned(), dir: agent_dir.join(SALVAGE_DIR), fence }
    }

    pub(super) async fn clear(self) -> io::Result<()> {
        if self.fence.is_none() {
            return if_found(tokio::fs::remove_dir_all(self.machine_dir).await).map(drop);
        }
        // Use `rm`, so that deeply nested directories cannot overflow our stack.
        let script = r#"rm -rf "$1" 2>/dev/null || { chmod -R u+rwx "$1" && rm -rf "$1"; }"#;
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script, "sh"]).arg(self.machine_dir).env("PATH", SYSTEM_PATH);
        match command.output().await? {
            output if output.status.success() => Ok(()),
            output => Err(io::Error::other(String::from_utf8_lossy(&output.stderr).into_owned())),
        }
    }

    pub(super) async fn salvage(
        &self,
        machine: &MachineId,
        blobs: &dyn Blobs,
    ) -> Result<(), Unavailable> {
        let save = async || -> Result<(), AnyError> {
            for path in self.files()? {
                let content = tokio::fs::read(path).await?;
                let key = BlobKey::salvage(machine).join(Digest::of(&content))?;
                blobs.put(&key, content.into()).await?;
            }
            Ok(())
        };
        let failed = |error| Unavailable::because(format!("salvage {}", self.dir.display()), error);
        save().await.map_err(failed)
    }

    fn files(&self) -> Result<Vec<PathBuf>, AnyError> {
        let names = names_in::<String>(&self.dir, "");
        let names = if self.fence.is_some() { names.unwrap_or_default() } else { names? };
        let mut files = Vec::new();
        for path in names.iter().take(limits::SALVAGED_FILES).map(|name| self.dir.join(name)) {
            let is_wanted = match &self.fence {
                Some(fence) => {
                    is_within(&path, fence).unwrap_or(false) && is_worth_it(&path).unwrap_or(false)
                }
                None => is_worth_it(&path)?,
            };
            files.extend(is_wanted.then_some(path));
        }
        Ok(files)
    }
}

/// Whether `path` leads to a plain file below `fence` that can be read.
fn is_within(path: &Path, fence: &Path) -> io::Result<bool> {
    let real = path.canonicalize()?;
    Ok(real.starts_with(fence.canonicalize()?) && real.is_file() && fs::File::open(real).is_ok())
}

fn is_worth_it(path: &Path) -> Result<bool, AnyError> {
    let size = if_found(fs::metadata(path))?.map_or(0, |meta| meta.len());
    // The engine's output may be of any size, and the log has most of it.
    if path.extension().is_some_and(|kind| kind == "log") && size > limits::LOG_HEAD_BYTES {
        return Ok(false);
    }
    limits::check("a state", size, limits::STATE_BYTES)?;
    Ok(size > 0)
}
