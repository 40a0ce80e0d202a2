//! Accepting jobs.

use std::time::Duration;

use tfleet_model::config::Repository;
use tfleet_model::decide::{Application, MAX_ATTEMPTS, admit};
use tfleet_model::wire::{JobRequest, JobView, WebhookPayload};
use tfleet_model::{
    Digest, GitSource, Inputs, Job, JobId, JobRef, Operation, Origin, Principal, Problem, Role,
    Source, StateKind, StateVersion, TeamName, TemplateRun, VariableInput, Workspace, limits,
    millis,
};

use crate::db::Tx;
use crate::records::{Bundle, SeenRequest, Undelivered};
use crate::{Act, Control, Error, Named, Result, blob_keys};

/// Longer than any webhook sender goes on retrying.
const REPEAT_MEMORY: Duration = Duration::from_secs(7 * 24 * 3600);
/// A bundle is kept this much longer than needed, so that most uses need no write to extend it.
const BUNDLE_SLACK: Duration = Duration::from_secs(24 * 3600);

#[derive(Debug)]
pub struct Submitted {
    pub job: JobView,
    /// An earlier copy of the request made the job.
    pub repeated: bool,
}

/// What a feature adds to a job.
#[derive(Default)]
pub(crate) struct Extras<'a> {
    /// It is committed with the job.
    pub(crate) tx: Tx,
    /// The job's workspace starts from the state of this one.
    pub(crate) bequest: Option<&'a Workspace>,
    pub(crate) origin: Option<Origin>,
    pub(crate) inputs_of: Option<JobId>,
}

impl Control {
    /// Records a job. A request that repeats `idempotency_key` gets the job of the first.
    pub async fn submit(
        &self,
        principal: &Principal,
        request: &JobRequest,
        idempotency_key: Option<&str>,
    ) -> Result<Submitted> {
        self.submit_in(None, principal, request, idempotency_key).await
    }

    pub(crate) async fn submit_in(
        &self,
        template: Option<&TemplateRun>,
        principal: &Principal,
        request: &JobRequest,
        idempotency_key: Option<&str>,
    ) -> Result<Submitted> {
        principal.require(Role::Planner, "start jobs")?;
        let key = idempotency_key.map(|key| request_key("api", key)).transpose()?;
        let submitted = self.accept(principal, None, template, request, key).await?;
        let job = &submitted.job;
        if request.workspace.as_ref().is_some_and(|name| *name != job.workspace)
            || request.operation.is_change() != job.operation.is_change()
        {
            let message = format!("the idempotency key belongs to another request: {}", job.id);
            return Err(Problem::conflict(message).into());
        }
        Ok(submitted)
    }

    /// Records the job that a verified webhook asks for, once for each `delivery`.
    pub async fn submit_webhook(
        &self,
        repository: &Repository,
        delivery: &str,
        payload: WebhookPayload,
    ) -> Result<Submitted> {
        let WebhookPayload { operation, reference, commit, dir, variables, .. } = payload;
        let url = repository.url.clone();
        let source = Source::Git(GitSource { url, reference, commit, dir, base: None });
        let mut request = JobRequest::new(operation.unwrap_or(Operation::Plan), source);
        request.workspace = payload.workspace;
        request.cli_workspace = payload.cli_workspace;
        request.options.engine = payload.engine;
        request.shape = payload.shape;
        request.inputs.variables = variables
            .into_iter()
            .map(|(name, json)| VariableInput::Json { name, value: json.get().into() })
            .collect();
        let name = format!("webhook:{}", repository.name);
        let key = request_key(&name, delivery)?;
        let principal = Principal { team: repository.team.clone(), name, role: Role::Applier };
        self.accept(&principal, Some(repository), None, &request, Some(key)).await
    }

    async fn accept(
        &self,
        principal: &Principal,
        repository: Option<&Repository>,
        template: Option<&TemplateRun>,
        request: &JobRequest,
        key: Option<Digest>,
    ) -> Result<Submitted> {
        let team = &principal.team;
        let new = JobRef { team: team.clone(), id: self.new_job_id() };
        let has_inputs = self.store_inputs(&new, &request.inputs).await?;
        let result = self
            .db
            .retrying(|| async {
                if let Some(job) = self.earlier_job(team, key.as_ref()).await? {
                    return Ok(job);
                }
                let plan = self.check_source(team, &request.source).await?;
                let application = Application {
                    id: new.id.clone(),
                    now: self.now(),
                    principal,
                    repository,
                    occasion: None,
                    request,
                    comparison: None,
                    template,
                    plan: plan.as_ref(),
                };
                self.record(&application, &key).await
            })
            .await;

        // After any other error the commit may have been made, and then the job needs its inputs.
        let unused = match &result {
            Ok(job) => job.id != new.id,
            Err(error) => matches!(error, Error::Refused(_)),
        };
        if has_inputs && unused {
            self.discard_inputs(&new).await;
        }
        let job = result?;
        tracing::info!(job = %job.id, pool = %job.pool, repeated = job.id != new.id, "accepted");
        Ok(Submitted { repeated: job.id != new.id, job: self.summary(job).await? })
    }

    /// False if there are none.
    pub(crate) async fn store_inputs(&self, job: &JobRef, inputs: &Inputs) -> Result<bool> {
        if *inputs == Inputs::default() {
            return Ok(false);
        }
        let inputs = serde_json::to_vec(inputs)?;
        limits::check("the job's variables", inputs.len() as u64, limits::INPUTS_BYTES)?;
        self.ports.blobs.put(&blob_keys::inputs(job)?, inputs.into()).await?;
        Ok(true)
    }

    pub(crate) async fn earlier_job(
        &self,
        team: &TeamName,
        key: Option<&Digest>,
    ) -> Result<Option<Job>> {
        let Some(key) = key else { return Ok(None) };
        let Some(seen) = self.db.get::<SeenRequest>(&(team.clone(), key.clone())).await? else {
            return Ok(None);
        };
        Ok(Some(self.job(&JobRef { team: team.clone(), id: seen.record.job }).await?.record))
    }

    /// Makes sure that the source is there, and returns the plan job that it names, if any.
    pub(crate) async fn check_source(
        &self,
        team: &TeamName,
        source: &Source,
    ) -> Result<Option<Job>> {
        match source {
            Source::Plan { job } => {
                Ok(Some(self.job(&JobRef { team: team.clone(), id: job.clone() }).await?.record))
            }
            Source::Upload { bundle, .. } => {
                self.keep_bundle(team, bundle).await?;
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

    pub(crate) async fn record(
        &self,
        application: &Application<'_>,
        key: &Option<Digest>,
    ) -> Result<Job> {
        self.record_with(application, key, Extras::default()).await
    }

    pub(crate) async fn record_with(
        &self,
        application: &Application<'_>,
        key: &Option<Digest>,
        Extras { mut tx, bequest, origin, inputs_of }: Extras<'_>,
    ) -> Result<Job> {
        let (team, now) = (&application.principal.team, application.now);
        let Named { stored: before, mut workspace, .. } = self.workspace_for(application).await?;
        let mut job = match admit(application, &mut workspace, self.config()) {
            Ok(job) => job,
            // What refuses this copy of a request may be the job that another copy just made.
            Err(_) if self.earlier_job(team, key.as_ref()).await?.is_some() => {
                return Err(Error::Raced);
            }
            Err(refusal) => return Err(refusal.into()),
        };

        job.origin = origin.unwrap_or(job.origin);
        job.spec.inputs_of = inputs_of.or(job.spec.inputs_of);
        self.check_freezes(&job, &workspace).await?;
        if let Some(Workspace { state: Some(state), .. }) = bequest {
            let about = StateVersion { kind: StateKind::Restored, ..state.about.clone() };
            tx.create(&workspace.add_state(state.blob.clone(), about))?;
        }
        tx.create(&Undelivered::announce(&mut job, now))?;
        tx.create(&job)?;
        tx.create(&self.audit_entry(application.principal, Act::queuing(&job)))?;
        tx.change(before.as_ref(), Some(&workspace))?;
        if let Some(key) = key.clone() {
            let expires_at = now + REPEAT_MEMORY.min(self.config().jobs.retention);
            tx.create(&SeenRequest { team: team.clone(), key, job: job.id.clone(), expires_at })?;
        }
        self.db.commit(tx).await?;
        Ok(job)
    }

    pub(crate) async fn keep_bundle(&self, team: &TeamName, digest: &Digest) -> Result<()> {
        let jobs = &self.config().jobs;
        let timeouts = self.config().pools.iter().map(|pool| pool.timeout(jobs));
        let longest_life = jobs
            .queue_timeout
            .saturating_add(timeouts.max().unwrap_or(jobs.timeout))
            .saturating_mul(MAX_ATTEMPTS);
        self.keep_bundle_for(longest_life, team, digest).await
    }

    pub async fn keep_bundle_for(
        &self,
        time: Duration,
        team: &TeamName,
        digest: &Digest,
    ) -> Result<()> {
        let needed_until = self.now() + time;
        let retention_ms = (time == self.config().jobs.retention).then(|| millis(time));
        let extend = |bundle: &mut Option<Bundle>| {
            if bundle.as_ref().is_none_or(|bundle| bundle.expires_at < needed_until) {
                let expires_at = needed_until + BUNDLE_SLACK;
                let retention_ms = retention_ms.or(bundle.as_ref().and_then(|it| it.retention_ms));
                *bundle = Some(Bundle {
                    team: team.clone(),
                    digest: digest.clone(),
                    expires_at,
                    retention_ms,
                });
            }
            Ok(())
        };
        self.db.edit(&(team.clone(), digest.clone()), extend).await
    }
}

pub(crate) fn request_key(sender: &str, key: &str) -> Result<Digest> {
    let what = "the delivery id or idempotency key";
    limits::check(what, key.len() as u64, limits::IDEMPOTENCY_KEY_BYTES)?;
    if key.is_empty() {
        return Err(Problem::invalid(format!("{what} is empty")).into());
    }
    Ok(Digest::of(format!("{sender}\0{key}")))
}
