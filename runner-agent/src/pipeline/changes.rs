//! The apply permit, and all that needs it: an apply, a state edit or a test.

use super::{JobOutput, Pipeline, unless_stopped};
use crate::checkpoint::{StateGuard, keep_for_salvage, read_state};
use crate::{Result, results};
use bytes::Bytes;
use std::os::unix::fs::symlink;
use std::sync::Arc;
use std::time::Duration;
use tfleet_api_types::Permit;
use tfleet_api_types::{Checkpoint, JobDownload, JobUploadKind, PermitRequest};
use tfleet_client::{Payload, nonce};
use tfleet_config::HookPoint;
use tfleet_files::relative;
use tfleet_stages::{Root, hide_credentials};
use tfleet_types::StepPoint;
use tfleet_types::{LockOwner, LogKind, Problem, StateEdit, StateHeader};

impl Pipeline<'_> {
    pub(super) async fn request_permit(&self, root: &mut Root) -> Result<()> {
        // The response may be lost after the permit was granted, so retry until
        // answered or stopped.
        let client = self.client.retrying_for(Duration::MAX);
        let permit = unless_stopped(&self.shell, async {
            let update = self.journal.flush(&client).await?;
            client.permit(&PermitRequest { nonce: nonce(), update }).await
        })
        .await?;
        self.stop_signal.begin_apply();

        let Permit { access, variable_sets } = permit;
        if variable_sets.is_none()
            && access == self.assignment.access
            && !self.credentials.lock().has_tokens
        {
            return Ok(());
        }
        let variable_sets = variable_sets.as_ref().unwrap_or(&self.assignment.variable_sets);
        variable_sets.refusal.clone().map_or(Ok(()), Err)?;
        // A renewal that is under way must not write a plan's token over the new one.
        self.credentials.lock().stop_renewing();
        let new =
            unless_stopped(&self.shell, self.credential_source.start(access, variable_sets, true))
                .await?;
        crate::credentials::update(&mut root.shell.env, &self.engine_shell.env, &new.for_engine);
        hide_credentials(&root.shell, &self.log);
        let roles = new.roles.clone();
        *self.credentials.lock() = new;
        match roles {
            Some(roles) => unless_stopped(&self.shell, roles.check()).await,
            None => Ok(()),
        }
    }

    pub(super) fn guard_state(
        &self,
        root: &Root,
        output: &mut JobOutput,
    ) -> Result<Option<Arc<StateGuard>>> {
        if let Some(state) = root.state_file().and_then(|file| std::fs::read(file).ok()) {
            results::note_state(&mut output.results, &state, &self.log);
        }
        let current = self.assignment.state.managed.as_ref().map(|state| state.header.clone());
        root.state_file()
            .map(|file| StateGuard::new(file, current, &self.salvage).map(Arc::new))
            .transpose()
    }

    pub(super) async fn apply(
        &self,
        root: &Root,
        guard: Option<&StateGuard>,
        output: &mut JobOutput,
    ) -> Result<()> {
        // If the agent dies, the engine may still write `errored.tfstate`, so link to it. The link
        // is relative, since its reader may be outside our sandbox.
        let _ = self.salvage.canonicalize().and_then(|salvage| {
            symlink(relative(&salvage, &root.errored_state_file()), salvage.join("errored.tfstate"))
        });
        let applied = root.apply(&self.assignment.options, self.salvage.join("apply.log")).await;
        output.errored_state = read_state(&root.errored_state_file()).map(|(_, state)| state);
        if let Some(state) = &output.errored_state {
            keep_for_salvage(&self.salvage, "errored.tfstate", state);
        }
        let last = guard.map(StateGuard::final_state);
        let damaged = last.as_ref().is_some_and(|last| last.damaged);
        output.state = last.and_then(|last| last.state);
        if let Some(state) = &output.state {
            keep_for_salvage(&self.salvage, "final.tfstate", state);
        }
        output.state_may_lack_resources = applied.cut_off || damaged;
        self.journal.note(|progress| progress.applied = Some(applied.finished));
        if output.state_may_lack_resources {
            let workspace = &self.assignment.workspace;
            let warning =
                format!("The state may lack resources; see `tfleet workspace recover {workspace}`");
            self.log.write(LogKind::Warning, &warning);
        }
        output.results.outputs = applied.outputs?;
        if damaged {
            return Err(Problem::failed("the engine left its state file damaged"));
        }
        if self.has_hooks_from(HookPoint::AfterApply) {
            root.hide_secrets_of_state().await?;
        }
        if let Err(problem) = self.keep_hidden_outputs(root, output).await {
            self.log
                .write(LogKind::Warning, &format!("Sensitive outputs were not kept: {problem}"));
        }
        self.steps(StepPoint::AfterApply, root).await?;
        self.hooks(HookPoint::AfterApply, Some(root)).await
    }

    /// Uploads sensitive outputs, unless the control plane can read them from the managed state. It
    /// cannot if the state is encrypted or in the root's own backend.
    pub(super) async fn keep_hidden_outputs(
        &self,
        root: &Root,
        output: &mut JobOutput,
    ) -> Result<()> {
        results::mask(&mut output.results, &self.log);
        let is_encrypted =
            |state: &Bytes| StateHeader::parse(state).is_ok_and(|it| it.resources.is_none());
        if output.results.outputs.values().any(|output| output.sensitive)
            && (root.has_own_backend() || output.state.as_ref().is_some_and(is_encrypted))
        {
            let outputs = Payload::File(root.outputs_in_clear().await?);
            output.artifacts.outputs = Some(self.upload_artifact(outputs).await?);
        }
        Ok(())
    }

    pub(super) async fn edit(
        &self,
        root: &mut Root,
        edit: &StateEdit,
        output: &mut JobOutput,
    ) -> Result<()> {
        let pushed = match edit {
            &StateEdit::Push { version } => {
                Some(self.download(JobDownload::State { version }, "pushed.tfstate").await?)
            }
            _ => None,
        };
        if matches!(edit, StateEdit::Import { .. }) {
            self.place_outputs(root).await?;
        }
        let dead_locker = self.assignment.state.dead_locker.as_ref();
        // The command takes the environment as it is now, so it needs the permit's tokens first.
        let has_tokens = self.credentials.lock().has_tokens;
        if has_tokens {
            self.request_permit(root).await?;
        }
        let command = root.prepare_edit(edit, dead_locker, pushed.as_deref()).await?;
        let guard = self.guard_state(root, output)?;
        if !has_tokens {
            self.request_permit(root).await?;
        }
        // Managed state needs no backup, since the server already stores it.
        if root.has_own_backend() {
            unless_stopped(&self.shell, self.back_up(root, output)).await?;
        }
        let edited = root.edit(command).await;
        output.state = guard.and_then(|guard| guard.final_state().state);
        output.errored_state = read_state(&root.errored_state_file()).map(|(_, state)| state);
        edited?;
        // Back up the pushed state too, since recovery compares with the latest copy.
        if pushed.is_some() {
            unless_stopped(&self.shell, self.back_up(root, output)).await?;
        }
        Ok(())
    }

    pub(super) async fn back_up(&self, root: &Root, output: &mut JobOutput) -> Result<()> {
        let state = root.pull_state().await?;
        // A backend with no state returns nothing, or a state without a lineage.
        if state.trim_ascii().is_empty()
            || StateHeader::parse(&state).is_ok_and(|state| state.lineage.is_empty())
        {
            return Ok(());
        }
        let state = root.encrypt(state).await?;
        results::note_state(&mut output.results, &state, &self.log);
        let digest =
            self.client.job_upload(JobUploadKind::State, &Payload::Bytes(state.into())).await?;
        self.client.checkpoint(&Checkpoint { digest, backup: true }).await?;
        self.log.info("Saved the backend's state; see `tfleet state list`");
        Ok(())
    }

    pub(super) async fn test(&self, root: &mut Root, filters: &[String]) -> Result<()> {
        root.check_can_test()?;
        self.place_outputs(root).await?;
        self.hooks(HookPoint::BeforeApply, Some(root)).await?;
        self.request_permit(root).await?;
        root.test(filters).await
    }

    /// Fails at once if the job would wait an hour for a dead runner's lock. Then reports our host
    /// and the time, by which our own lock can be recognised if this runner dies.
    pub(super) async fn prepare_to_lock(&self, root: &Root) -> Result<()> {
        if let Some(dead) = &self.assignment.state.dead_locker {
            root.check_no_orphaned_lock(dead).await?;
        }
        let host = nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into_owned();
        self.journal
            .note(|progress| progress.locker = Some(LockOwner { host, since: crate::now() }));
        unless_stopped(&self.shell, self.journal.commit(&self.client)).await
    }
}
