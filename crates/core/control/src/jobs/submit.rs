//! Accepting jobs. Every job goes through [`Jobs::submit`], so no entry point can skip a rule.

use std::time::Duration;
use tfleet_types::PlanApproval;
use tfleet_types::limits;
use tfleet_types::shorten;

use tfleet_api_types::{JobRequest, JobView, WebhookPayload};
use tfleet_config::Repository;
use tfleet_decisions::{AdmissionRequest, admit};
use tfleet_types::{
    Job, JobRef, Principal, Problem, ProblemCode, Source, StateKind, StateVersion, TeamName,
    WorkspaceRef,
};

use crate::jobs::views::is_approved;
use crate::storage::blob_keys;
use crate::storage::db::{Stored, Tx};
use crate::storage::records::{OutboxEntry, SeenRequest};
use crate::{AuditEvent, Error, Idempotency, Jobs, NewJob, Result, WorkspaceLookup};

/// How long a request's key is remembered: longer than any webhook sender keeps retrying.
const REPEAT_MEMORY: Duration = Duration::from_secs(7 * 24 * 3600);

#[derive(Debug)]
pub struct Submitted {
    pub job: JobView,
    /// Whether an earlier copy of the request had already created the job.
    pub repeated: bool,
}

impl Jobs {
    /// Checks and records a job. A repeated request gets the job that the first one created.
    pub async fn submit(&self, mut new: NewJob<'_>) -> Result<Job> {
        new.authority.check_may_start(&new.kind)?;
        new.request.operation = new.kind.operation();
        let at = JobRef { team: new.authority.principal().team, id: new.id.clone() };
        let has_inputs = self.store_inputs(&at, &new.request.inputs).await?;
        let result = match new.extra_writes.take() {
            Some(extra) => {
                let mut tx = Tx::default();
                tx.append(extra);
                // Boxed, or each caller's future would be as large.
                Box::pin(self.record(&new, tx)).await
            }
            None => {
                let once = || async {
                    match self.earlier_copy(&new, &at).await? {
                        Some(job) => Ok(job),
                        None => self.record(&new, Tx::default()).await,
                    }
                };
                self.db.retrying(once).await
            }
        };

        // After any other error the commit may still have succeeded, and the job then needs its
        // inputs.
        let is_unused = match &result {
            Ok(job) => job.id != at.id,
            Err(error) => matches!(error, Error::Refused(_) | Error::Raced),
        };
        if has_inputs && is_unused {
            self.discard_inputs(&at).await;
        }
        result.inspect(|job| {
            tracing::info!(job = %job.id, pool = %job.pool, repeated = job.id != at.id, "accepted");
        })
    }

    /// Calls [`Self::submit`] for an API request.
    pub async fn submit_request(
        &self,
        principal: &Principal,
        request: &JobRequest,
        idempotency_key: Option<&str>,
    ) -> Result<Submitted> {
        let new = NewJob::of_user(self.new_job_id(), principal, request.clone())?;
        self.submit_once(new.with_key("api", idempotency_key)?).await
    }

    /// Calls [`Self::submit`] for a verified webhook. Each `delivery` creates at most one job.
    pub async fn submit_webhook(
        &self,
        repository: &Repository,
        delivery: &str,
        payload: WebhookPayload,
    ) -> Result<Submitted> {
        let id = self.new_job_id();
        let job =
            self.submit(NewJob::of_webhook(id.clone(), repository, delivery, payload)?).await?;
        Ok(Submitted { repeated: job.id != id, job: self.summary(job).await? })
    }

    /// Submits a job, but fails if the user's idempotency key belongs to a different request.
    pub(crate) async fn submit_once(&self, new: NewJob<'_>) -> Result<Submitted> {
        let (id, workspace) = (new.id.clone(), new.request.workspace.clone());
        let is_change = new.kind.is_change();
        let job = self.summary(self.submit(new).await?).await?;
        if workspace.is_some_and(|name| name != job.workspace)
            || is_change != job.operation.is_change()
        {
            let message = format!("the idempotency key belongs to another request: {}", job.id);
            return Err(Problem::conflict(message).into());
        }
        Ok(Submitted { repeated: job.id != id, job })
    }

    async fn earlier_copy(&self, new: &NewJob<'_>, at: &JobRef) -> Result<Option<Job>> {
        match &new.idempotency {
            None => Ok(None),
            Some(Idempotency::JobId) => Ok(self.db.get::<Job>(at).await?.map(|it| it.record)),
            Some(key) => self.job_with_key(&at.team, key).await,
        }
    }

    /// The job that an earlier request with this key made.
    pub async fn job_with_key(&self, team: &TeamName, key: &Idempotency) -> Result<Option<Job>> {
        let Idempotency::Key(key) = key else { return Ok(None) };
        let Some(seen) = self.db.get::<SeenRequest>(&(team.clone(), key.clone())).await? else {
            return Ok(None);
        };
        Ok(Some(self.job(&JobRef { team: team.clone(), id: seen.record.job }).await?.record))
    }

    /// Checks that the source exists, and returns the plan job that it names, if any.
    async fn check_source(&self, team: &TeamName, source: &Source) -> Result<Option<Stored<Job>>> {
        match source {
            Source::Plan { job } => {
                Ok(Some(self.job(&JobRef { team: team.clone(), id: job.clone() }).await?))
            }
            Source::Upload { bundle, .. } => {
                self.storage().keep_bundle(team, bundle).await?;
                match self.ports.blobs.size(&blob_keys::bundle(team, bundle)?).await? {
                    Some(_) => Ok(None),
                    None => {
                        Err(Problem::invalid(format!("bundle {bundle} was not uploaded")).into())
                    }
                }
            }
            Source::Git(_) => Ok(None),
        }
    }

    async fn record(&self, new: &NewJob<'_>, mut tx: Tx) -> Result<Job> {
        let NewJob { id, authority, origin, kind, request, .. } = new;
        let (principal, now) = (authority.principal(), self.now());
        let team = &principal.team;
        let plan = self.check_source(team, &request.source).await?;
        let admission = AdmissionRequest {
            id: id.clone(),
            now,
            authority,
            origin: *origin,
            kind,
            request,
            plan: plan.as_deref(),
        };
        let WorkspaceLookup { stored: before, mut workspace, .. } =
            self.workspaces().workspace_for(&admission).await?;
        let applied_plan = plan.as_ref().filter(|_| kind.applies_a_plan());
        let rival = match applied_plan {
            Some(plan) => self.queued_apply(plan).await?.filter(is_approved),
            None => None,
        };
        let admitted =
            admit(&admission, &mut workspace, self.config()).and_then(|job| match rival {
                Some(Job { id, actor, .. }) => Err(Problem::new(
                    ProblemCode::Stale,
                    format!("{actor} has already approved the plan, and {id} is to apply it"),
                )),
                None => Ok(job),
            });
        let mut job = match admitted {
            Ok(job) => job,
            Err(refusal) => {
                // The refusal may be caused by a job that a duplicate of this request just created.
                let at = JobRef { team: team.clone(), id: id.clone() };
                let has_copy = self.earlier_copy(new, &at).await?.is_some();
                return Err(if has_copy { Error::Raced } else { refusal.into() });
            }
        };
        job.spec.inputs_of = new.inputs_of.clone().or(job.spec.inputs_of);
        job.cause = new.cause.as_ref().map(|it| shorten(it, 1000)).or(job.cause);
        let review = &mut job.review;
        review.requester = new.requester.clone().or(review.requester.take());
        review.meets_requirements |= new.meets_requirements;
        review.approvals = new
            .reviewers
            .iter()
            .take(limits::APPROVALS)
            .map(|by| PlanApproval { by: by.clone(), at: now, is_review: true })
            .collect();
        self.check_freezes(&job, &workspace).await?;
        let needs_approval =
            self.check_new_job(&mut job, plan.as_deref(), &workspace, &request.inputs).await?;

        if let Some(name) = new.inherit_state_from.clone() {
            let from = WorkspaceRef { team: team.clone(), name };
            if let Some(state) = self.workspaces().add_deletion(&from, &mut tx).await?.state {
                let about = StateVersion { kind: StateKind::Restored, ..state.about };
                tx.create(&workspace.add_state(state.blob, about))?;
            }
        }
        tx.create(&OutboxEntry::announce(&mut job, now))?;
        tx.create(&job)?;
        if let Some(plan) = applied_plan {
            tx.change(
                Some(plan),
                Some(&Job { queued_apply: Some(job.id.clone()), ..plan.record.clone() }),
            )?;
        }
        tx.create(
            &self.audit_log().audit_entry(&principal, AuditEvent::queuing(&job, needs_approval)),
        )?;
        tx.change(before.as_ref(), Some(&workspace))?;
        if let Some(Idempotency::Key(key)) = &new.idempotency {
            let expires_at = now + REPEAT_MEMORY.min(self.config().jobs.retention);
            let (team, key) = (team.clone(), key.clone());
            tx.create(&SeenRequest { team, key, job: job.id.clone(), expires_at })?;
        }
        self.db.commit(tx).await?;
        for (by, event) in AuditEvent::of_a_pull_request(&job) {
            self.audit_log().audit(&by, event).await?;
        }
        Ok(job)
    }
}
