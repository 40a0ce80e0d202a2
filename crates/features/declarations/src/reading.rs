//! Loads a declaration's current state, and takes the steps that workspaces and templates share.

use serde::Serialize;
use tfleet_api_types::{Approval, DeclarationView, JobRequest};
use tfleet_control::feature::{Stored, Tx};
use tfleet_control::{Control, Error, NewJob, Result};
use tfleet_types::{Digest, Job, JobId, JobRef, Operation, Origin, Principal, ProblemCode, Source};

use crate::declaration::{Declaration, Next, Subject};

pub(crate) struct LoadedDeclaration<'a> {
    control: &'a Control,
    stored: Option<Stored<Declaration>>,
    /// The stored declaration, updated with its job's outcome.
    pub(crate) declaration: Declaration,
    /// The declaration's job, while it is unfinished or is a plan that can still be applied.
    pub(crate) open: Option<Job>,
}

pub(crate) async fn show(control: &Control, subject: &Subject) -> Result<DeclarationView> {
    let LoadedDeclaration { declaration, open, .. } =
        LoadedDeclaration::of(control, subject).await?;
    Ok(declaration.view(open.as_ref()))
}

/// Fingerprints are stored, so a change in how `definition` serializes would rerun every
/// declaration.
pub(crate) async fn fingerprint(
    control: &Control,
    definition: &impl Serialize,
    revision: &str,
) -> Result<Digest> {
    let mut value = serde_json::to_value((definition, revision))?;
    drop_unset(&mut value);
    value.sort_all_objects();
    control.vault().fingerprint(&value.to_string().into()).await
}

/// Drops null, false and empty fields, so that a field added in a later release changes no
/// fingerprint until it is used.
fn drop_unset(value: &mut serde_json::Value) {
    use serde_json::Value::{Array, Bool, Null, Object};
    match value {
        Array(items) => items.iter_mut().for_each(drop_unset),
        Object(fields) => fields.retain(|_, field| {
            drop_unset(field);
            match field {
                Null | Bool(false) => false,
                Array(items) => !items.is_empty(),
                Object(fields) => !fields.is_empty(),
                _ => true,
            }
        }),
        _ => {}
    }
}

impl<'a> LoadedDeclaration<'a> {
    pub(crate) async fn of(control: &'a Control, subject: &Subject) -> Result<Self> {
        let stored = control.db().get::<Declaration>(subject).await?;
        let mut declaration =
            stored.as_deref().cloned().unwrap_or_else(|| Declaration::none(subject.clone()));
        let (mut next, mut open) = (declaration.open_job().cloned(), None);
        // Follow `applied_by`, since a person may have applied the declaration's plan.
        while let Some(id) = next.take() {
            open = control.db().job(&JobRef { team: subject.team().clone(), id }).await?;
            next = open.as_ref().and_then(|job| job.applied_by.clone());
        }
        if let Some(job) = &open {
            declaration.update_from_job(job);
            let is_stale = job.holds_unspent_plan()
                && job.generation
                    != Some(
                        control
                            .workspaces()
                            .workspace_by_key(&job.workspace_key())
                            .await?
                            .generation,
                    );
            open = open.filter(|_| !is_stale && declaration.open_job().is_some());
        }
        Ok(Self { control, stored, declaration, open })
    }

    pub(crate) fn write(&self, after: &Declaration, tx: &mut Tx) -> Result<()> {
        tx.change(self.stored.as_ref(), Some(after))
    }

    pub(crate) async fn save(&self, after: &Declaration) -> Result<()> {
        self.control.db().change(self.stored.as_ref(), Some(after)).await
    }

    /// Advances the current version: saves its outcome, or applies its approved plan. Returns true
    /// if the caller must start a new job for it.
    pub(crate) async fn move_on(&self, principal: &Principal, approval: &Approval) -> Result<bool> {
        match self.declaration.next(self.open.as_ref(), approval, self.control.now()) {
            Next::Start => return Ok(true),
            Next::Nothing => self.save(&self.declaration).await?,
            Next::Apply(job) => {
                let request = JobRequest::new(Operation::Apply, Source::Plan { job });
                match self.start(&self.declaration, principal, request, None).await {
                    Err(Error::Refused(why)) if why.code == ProblemCode::Stale => return Ok(true),
                    started => started?,
                }
            }
        }
        Ok(false)
    }

    /// The declaration to start a job for: `changed`, or else this one if it is due another try.
    pub(crate) async fn due(
        &self,
        changed: Option<Declaration>,
        principal: &Principal,
        approval: &Approval,
    ) -> Result<Option<Declaration>> {
        match changed {
            Some(changed) => Ok(Some(changed)),
            None => Ok(self.move_on(principal, approval).await?.then(|| self.declaration.clone())),
        }
    }

    pub(crate) fn extra_writes<'b>(
        &'b self,
        version: &'b Declaration,
    ) -> impl Fn(Option<&JobId>, &mut Tx) -> Result<()> + Sync + 'b {
        move |job, tx| self.write(&version.running(job), tx)
    }

    /// `inputs_of` is an earlier job whose inputs the new one takes.
    pub(crate) async fn start(
        &self,
        version: &Declaration,
        principal: &Principal,
        request: JobRequest,
        inputs_of: Option<JobId>,
    ) -> Result<()> {
        let job = NewJob::of_user(
            self.control.new_job_id(),
            principal,
            JobRequest { wait_for_approval: true, ..request },
        )?;
        let job = NewJob { origin: Origin::Declaration, inputs_of, ..job };
        let job = job.with_writes(&self.extra_writes(version))?;
        self.control.jobs().submit(job).await.map(drop)
    }

    /// Cancels the open job or discards its plan, unless the apply has begun.
    pub(crate) async fn withdraw(&self, principal: &Principal) -> Result<()> {
        match &self.open {
            Some(job) => self.control.jobs().withdraw_job(&job.reference(), &principal.name).await,
            None => Ok(()),
        }
    }
}
