//! What the control plane does for the feature that makes workspaces from templates.

use tfleet_model::decide::Application;
use tfleet_model::wire::{JobRequest, TemplateBrief};
use tfleet_model::{
    Digest, Job, JobId, Principal, Secret, TeamName, TemplateRun, Workspace, WorkspaceName,
    WorkspaceRef, limits,
};

use crate::db::Tx;
use crate::submit::{Extras, request_key};
use crate::{Control, Result, blob_keys};

/// A template's job, which the feature has checked that `principal` may ask for.
pub struct Commission<'a> {
    pub id: JobId,
    pub principal: &'a Principal,
    pub request: JobRequest,
    pub run: TemplateRun,
    pub idempotency_key: Option<&'a str>,
    /// A workspace that is deleted, and leaves its state to the job's.
    pub takes_over: Option<WorkspaceName>,
}

fn stored_key(key: Option<&str>) -> Result<Option<Digest>> {
    key.map(|key| request_key("template", key)).transpose()
}

impl Control {
    /// Commits the job and `tx` together, or loses the race.
    pub async fn commission(&self, commission: Commission<'_>, mut tx: Tx) -> Result<Job> {
        let Commission { id, principal, request, run, idempotency_key, takes_over } = commission;
        let team = &principal.team;
        self.check_source(team, &request.source).await?;
        let mut bequest = None;
        if let Some(name) = takes_over {
            let at = WorkspaceRef { team: team.clone(), name };
            bequest = Some(self.delete_workspace(&at, &mut tx).await?);
        }
        let application = Application {
            id,
            now: self.now(),
            principal,
            repository: None,
            occasion: None,
            request: &request,
            comparison: None,
            template: Some(&run),
            plan: None,
        };
        let key = stored_key(idempotency_key)?;
        let extras = Extras { tx, bequest: bequest.as_ref(), ..Extras::default() };
        let job = self.record_with(&application, &key, extras).await?;
        tracing::info!(job = %job.id, pool = %job.pool, template = %run.template, "accepted");
        Ok(job)
    }

    /// The job of an earlier commission with this key.
    pub async fn commissioned(&self, team: &TeamName, key: Option<&str>) -> Result<Option<Job>> {
        self.earlier_job(team, stored_key(key)?.as_ref()).await
    }

    /// Adds the deletion to `tx`, and returns the workspace as it was.
    pub async fn delete_workspace(&self, at: &WorkspaceRef, tx: &mut Tx) -> Result<Workspace> {
        let before = self.workspace(at).await?;
        let mut after = before.record.clone();
        after.delete()?;
        tx.change(Some(&before), Some(&after))?;
        Ok(before.record)
    }

    pub async fn has_bundle(&self, team: &TeamName, digest: &Digest) -> Result<bool> {
        self.has_blob(&blob_keys::bundle(team, digest)?).await
    }

    /// None if it is gone, and a refusal if it is over `limit`.
    pub async fn read_bundle(
        &self,
        team: &TeamName,
        digest: &Digest,
        limit: u64,
    ) -> Result<Option<Vec<u8>>> {
        let key = blob_keys::bundle(team, digest)?;
        let Some(size) = self.ports.blobs.size(&key).await? else { return Ok(None) };
        limits::check("what the import found", size, limit)?;
        Ok(self.read_blob(&key).await?)
    }

    /// Encrypts as for a variable set. The result opens only with the same `place`.
    pub async fn seal(&self, secret: &Secret, place: &str) -> Result<String> {
        self.vault().await?.seal(secret, place, &*self.ports.entropy)
    }

    /// A hash against which nobody without the key can try guesses.
    pub async fn fingerprint(&self, secret: &Secret) -> Result<Digest> {
        Ok(self.vault().await?.fingerprint(secret))
    }

    pub async fn open_seal(&self, sealed: &str, place: &str) -> Result<Option<Secret>> {
        Ok(self.vault().await?.open(sealed, place))
    }

    pub(crate) async fn brief(&self, job: &Job) -> Result<Option<TemplateBrief>> {
        let Some(run) = job.spec.template.as_deref().cloned() else { return Ok(None) };
        let mut variables = Vec::new();
        for feature in &self.extensions.features {
            variables.extend(feature.template_variables(self, job).await?);
        }
        let server_url = self.public_url().unwrap_or_default().to_owned();
        Ok(Some(TemplateBrief { run, variables, server_url }))
    }
}
