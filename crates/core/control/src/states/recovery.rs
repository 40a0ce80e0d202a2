//! Recovering a workspace after its apply was interrupted.

use tfleet_api_types::{Download, JobRequest, WorkspaceView};
use tfleet_decisions::{Authority, Salvage};
use tfleet_ports::{BlobError, BlobKey};
use tfleet_types::{
    AuditAction, Digest, Job, JobId, JobKind, JobRef, JobStatus, Operation, Principal, Problem,
    Role, StateEdit, StateHeader, StateKind, Step, WorkspaceKey, WorkspaceName,
};

use crate::jobs::step::StepRunner;
use crate::storage::blob_keys;
use crate::workspaces::queries::workspace_of;
use crate::{AuditEvent, NewJob, Result, States, Submitted};

impl States {
    async fn interrupted_job(
        &self,
        principal: &Principal,
        name: &WorkspaceName,
    ) -> Result<Option<Job>> {
        principal.require(Role::Applier, "recover a workspace")?;
        let workspace = self.workspaces().workspace(&workspace_of(principal, name)).await?.record;
        let Some(id) = workspace.interrupted else { return Ok(None) };
        Ok(Some(self.jobs().job(&JobRef { team: workspace.team, id }).await?.record))
    }

    /// Returns the state-edit job that is lost but still holds the workspace, if any.
    async fn lost_edit(&self, at: &WorkspaceKey) -> Result<Option<JobRef>> {
        let Some(holder) = self.workspaces().workspace_by_key(at).await?.record.holder else {
            return Ok(None);
        };
        let job = self.jobs().job(&JobRef { team: at.team.clone(), id: holder.job }).await?;
        Ok((job.status() == JobStatus::Lost && job.spec.kind.edit().is_some())
            .then(|| job.reference()))
    }

    /// Allows applies again after one was interrupted. With `seen`, fails unless that job is the
    /// interrupted one, so that a late request cannot clear a newer interruption.
    pub async fn resume_workspace(
        &self,
        principal: &Principal,
        name: &WorkspaceName,
        seen: Option<&JobId>,
    ) -> Result<WorkspaceView> {
        if let Some(job) = self.interrupted_job(principal, name).await? {
            if seen.is_some_and(|seen| *seen != job.id) {
                return Err(Problem::conflict(format!(
                    "another job, {}, has been interrupted since; review it before you resume",
                    job.id
                ))
                .into());
            }
            // A state edit started during the recovery may have been lost too.
            let edit = self.lost_edit(&job.workspace_key()).await?;
            for job in edit.iter().chain([&job.reference()]) {
                self.jobs()
                    .step(job, StepRunner::OwnRunner, |snapshot| {
                        snapshot.resume_workspace();
                        Ok(())
                    })
                    .await?;
            }
            let act = AuditEvent::new(
                AuditAction::ChangedState,
                "resumed after an apply that was cut off",
            );
            self.audit_log().audit(principal, act.of_job(&job)).await?;
            if !self
                .workspaces()
                .workspace_by_key(&job.workspace_key())
                .await?
                .depends_on_job(&job.id)
            {
                self.jobs().discard_inputs(&job.reference()).await;
            }
        }
        self.workspaces().show_workspace(principal, name).await
    }

    /// Queues a state edit with the interrupted job's source, variables and backend settings.
    pub async fn submit_recovery(
        &self,
        principal: &Principal,
        name: &WorkspaceName,
        edit: StateEdit,
        idempotency_key: Option<&str>,
    ) -> Result<Submitted> {
        let nothing =
            || Problem::conflict(format!("workspace `{name}` has no apply that was cut off"));
        let job = self.interrupted_job(principal, name).await?.ok_or_else(nothing)?;
        let mut request = JobRequest::new(Operation::EditState, job.spec.source.clone());
        if job.source_plan().is_none() {
            request.cli_workspace = Some(job.spec.cli_workspace.clone());
            request.tags.clone_from(&job.spec.tags);
            request.options.engine = job.progress.engine.as_ref().map(|engine| engine.kind);
            request.options.backend_settings.clone_from(&job.spec.options.backend_settings);
        }
        request.inputs = self.agents().stored_inputs(&job).await?.unwrap_or_default();
        request.workspace = Some(name.clone());
        let template = job.spec.kind.template().cloned().map(Box::new);
        let kind = JobKind::EditState { edit, template };
        let new = NewJob::new(self.new_job_id(), Authority::User(principal), kind, request);
        self.jobs().submit_once(new.with_key("api", idempotency_key)?).await
    }

    /// Returns a URL for the JSON array of steps found on a dead runner's disk. Their resource ids
    /// are not masked.
    pub async fn salvaged_steps(
        &self,
        principal: &Principal,
        name: &WorkspaceName,
    ) -> Result<Option<Download>> {
        let Some(job) = self.interrupted_job(principal, name).await? else { return Ok(None) };
        let Some(digest) = job.artifacts.steps.clone() else { return Ok(None) };
        let key = blob_keys::artifact(&job.reference(), job.epoch, &digest)?;
        Ok(Some(Download { from: self.ports.blobs.download_url(&key).await?, digest }))
    }

    /// Stores the files from a dead runner's disk under its job: valid states, oldest first, and
    /// the steps that its engine had printed.
    pub(crate) async fn adopt(&self, job: &Job, found: &[BlobKey]) -> Result<Salvage> {
        let (at, mut salvage) = (job.reference(), Salvage::default());
        for key in found {
            let file = match self.ports.blobs.get(key).await {
                // Skip a damaged file, since the runner's place must still be freed.
                Err(error @ BlobError::Damaged(_)) => {
                    tracing::warn!(job = %job.id, %error, "could not salvage a file");
                    None
                }
                file => file?,
            };
            let Some(file) = file else { continue };
            if StateHeader::parse(&file).is_ok() {
                let digest = Digest::of(&file);
                self.ports.blobs.put(&blob_keys::job_state(&at, job.epoch, &digest)?, file).await?;
                salvage.states.push(self.read_job_state(job, &digest, StateKind::Salvaged).await?);
            } else if let steps @ [_, ..] = &Step::all_in(&file)[..] {
                let json = serde_json::to_vec(steps)?;
                let key =
                    blob_keys::artifact(&at, job.epoch, salvage.steps.insert(Digest::of(&json)))?;
                self.ports.blobs.put(&key, json.into()).await?;
            }
        }
        salvage.states.sort_by_key(|state| state.about.header.serial);
        Ok(salvage)
    }
}
