//! Encrypting and decrypting a copy of a state with the root's own OpenTofu keys.
//!
//! `state pull` always decrypts and `state push` always encrypts. So a push to a file, by way of a
//! `local` backend, encrypts a copy, and a pull from that file decrypts it.

use std::fs;
use std::fs::File;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use serde_json::json;
use tfleet_files::{Context, read_bytes, relative};
use tfleet_hcl::{Block, documents_in};
use tfleet_releases::Capability;
use tfleet_types::{CliWorkspace, EngineKind, Result, StateHeader, limits, with_serial};

use crate::{Root, flag};

fn is_encrypted(state: &[u8]) -> bool {
    StateHeader::parse(state).is_ok_and(|header| header.resources.is_none())
}

impl Root {
    pub(crate) fn may_encrypt(&self) -> bool {
        // In a JSON file, the `encryption` block is parsed as an attribute.
        let encrypts = |it: &Block| {
            it.body.blocks("encryption").next().is_some() || it.body.value("encryption").is_some()
        };
        self.engine.version.kind == EngineKind::Tofu
            && (self.shell.var("TF_ENCRYPTION").is_some()
                || documents_in(&self.dir).any(|file| file.body.blocks("terraform").any(encrypts)))
    }

    /// Encrypts a pulled state if the root uses state encryption.
    pub async fn encrypt(&self, state: Vec<u8>) -> Result<Vec<u8>> {
        if !self.may_encrypt() {
            return Ok(state);
        }
        let scratch = self.work.scratch();
        let dir = tempfile::tempdir_in(&scratch).doing("write in", &scratch)?;
        let (clear, encrypted) = (dir.path().join("clear"), dir.path().join("encrypted"));
        // `state push` increments the serial.
        let serial = StateHeader::parse(&state).map_or(0, |it| it.serial.saturating_sub(1));
        fs::write(&clear, with_serial(&state, serial).as_ref().unwrap_or(&state))
            .doing("write", &clear)?;
        self.run_on_state_file(&encrypted, "push", Some(&clear)).await?;
        let encrypted = read_bytes(&encrypted, limits::STATE_BYTES)?;
        Ok(if is_encrypted(&encrypted) { encrypted } else { state })
    }

    /// Returns a file with `state` decrypted, since `state push` reads only plain text.
    pub(crate) async fn decrypt(&self, state: &Path) -> Result<PathBuf> {
        match is_encrypted(&read_bytes(state, limits::STATE_BYTES)?) {
            true => self.run_on_state_file(state, "pull", None).await,
            false => Ok(state.to_owned()),
        }
    }

    /// Runs `state VERB` with `state` in place of the backend, and returns the file with its output.
    async fn run_on_state_file(
        &self,
        state: &Path,
        verb: &str,
        operand: Option<&Path>,
    ) -> Result<PathBuf> {
        // Override files apply in name order, so this one wins. It is removed on return.
        let mut named = tempfile::Builder::new();
        let named = named.prefix("zzz_tfleet_").suffix("_override.tf.json");
        let file = named.tempfile_in(&self.dir).doing("write in", &self.dir)?;
        let backend = json!({"local": {"path": relative(&self.dir, state).to_string_lossy()}});
        serde_json::to_writer::<&File, _>(
            file.as_file(),
            &json!({"terraform": {"backend": backend}}),
        )
        .doing("write", file.path())?;

        // A separate data directory leaves the root initialised with its real backend.
        let (scratch, installed) = (self.work.scratch(), self.dir.join(".terraform"));
        let data_dir = tempfile::tempdir_in(&scratch).doing("write in", &scratch)?;
        for name in ["modules", "providers"] {
            let target = installed.join(name);
            fs::create_dir_all(&target).doing("make", &target)?;
            symlink(&target, data_dir.path().join(name)).doing("link", &target)?;
        }

        let mut init = self.command_with(Capability::EarlyVariables, &["init"]);
        init.args(["-no-color", "-get=false"])
            .arg(flag("-plugin-dir", &installed.join("providers")));
        // This variable may hold the real backend's settings.
        init.env_remove("TF_CLI_ARGS_init");
        let mut command = self.command_with(Capability::BackendVariables, &["state", verb]);
        command.args(operand);
        for command in [&mut init, &mut command] {
            command.env("TF_DATA_DIR", data_dir.path());
            command.env("TF_WORKSPACE", CliWorkspace::default().as_str());
        }
        self.ask(init, "init.txt").await?;
        self.ask(command, "state-file.out").await
    }
}
