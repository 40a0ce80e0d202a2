//! The calls that an agent makes to claim, run and finish a job. Each is safe to repeat.

use std::time::Duration;
use tfleet_api_types::Permit;
use tfleet_types::Artifacts;
use tfleet_types::JobKind;

use tfleet_api_types::{
    Assignment, Checkpoint, Claim, Download, Heartbeat, HeartbeatAnswer, JobDownload, JobUpload,
    JobUploadKind, PermitRequest, ProgressUpdate, Report, ResolvedVariables, UploadAnswer,
};
use tfleet_decisions::{renew_lease, stop_request};
use tfleet_types::{
    Inputs, Job, JobRef, Operation, Problem, Progress, Registration, Runner, Source, StateContext,
    StateKind, TemplateAssignment, Work, Workspace, limits, millis,
};

use crate::identity::tokens::{JobAccess, RunnerAccess};
use crate::jobs::step::{StepRunner, no_such_job};
use crate::storage::blob_keys;
use crate::storage::db::{Record, Stored, Tx};
use crate::{Agents, Error, Result, feature};

const CLAIM_POLL: Duration = Duration::from_secs(1);

fn check_size(progress: &Progress) -> Result<(), Problem> {
    limits::check_json("the job's progress", progress, limits::PROGRESS_BYTES)
}

/// Stores a refusal in the assignment instead of returning it, so that the job starts and then
/// fails with the cause in its log.
fn unless_refused<T>(
    asked: Result<Option<T>>,
    variable_sets: &mut ResolvedVariables,
) -> Result<Option<T>> {
    match asked {
        Err(Error::Refused(problem)) => {
            variable_sets.refusal.get_or_insert(problem);
            Ok(None)
        }
        answer => answer,
    }
}

impl Agents {
    /// Returns the runner's job, if scale-up has assigned one.
    pub async fn claim(&self, access: &RunnerAccess) -> Result<Claim> {
        let (at, heartbeat) = (&access.runner, self.config().jobs.heartbeat());
        let key = Runner::key(&(at.pool.clone(), at.place));
        let is_news =
            |runner: &Option<Stored<Runner>>| !runner.as_deref().is_some_and(Runner::is_idle);
        let pace = (CLAIM_POLL.min(heartbeat), heartbeat);
        let held = self.storage().hold(&key, pace, || self.fleet().runner(at), is_news).await?;

        let wait = Claim::Wait { retry_after: held.retry_after };
        let Some(runner) = held.seen.map(|runner| runner.record) else { return Ok(Claim::Exit) };
        let Some(registration) = runner.registration.filter(|r| r.nonce == access.nonce) else {
            return Ok(Claim::Exit);
        };
        match runner.work {
            Work::Ending { .. } => Ok(Claim::Exit),
            Work::Idle { .. } => {
                let last_seen = self.now();
                if last_seen.since(registration.last_seen) >= heartbeat {
                    let seen = Some(Registration { last_seen, ..registration });
                    self.fleet()
                        .edit_runner(at, |runner| runner.registration.clone_from(&seen))
                        .await?;
                }
                Ok(wait)
            }
            Work::Busy { job } => {
                let claimed = self.jobs().step(&job, StepRunner::Runner(at), |snapshot| {
                    let claimed = snapshot.claim(at);
                    Ok(claimed.then(|| (snapshot.job.clone(), snapshot.workspace.clone())))
                });
                match claimed.await? {
                    Some((job, workspace)) => {
                        tracing::info!(job = %job.id, runner = %at.id, epoch = job.epoch, "claimed");
                        Ok(Claim::Run(Box::new(self.assignment(job, workspace).await?)))
                    }
                    None => Ok(wait),
                }
            }
        }
    }

    async fn brief(&self, job: &Job) -> Result<Option<TemplateAssignment>> {
        let Some(run) = job.spec.kind.template().cloned() else { return Ok(None) };
        let mut variables = Vec::new();
        for feature in &self.extensions.features {
            variables.extend(feature.extra_variables(self, job).await?);
        }
        let server_url = self.public_url().unwrap_or_default().to_owned();
        Ok(Some(TemplateAssignment { run, variables, server_url }))
    }

    async fn assignment(&self, job: Job, workspace: Workspace) -> Result<Assignment> {
        let (at, config) = (job.reference(), self.config());
        let mut variable_sets = self.vault().resolve_variables(&job).await?;
        let inputs = unless_refused(self.inputs(&job).await.map(Some), &mut variable_sets)?
            .unwrap_or_default();
        let git_login = unless_refused(self.git_login(&job).await, &mut variable_sets)?;
        let template = unless_refused(self.brief(&job).await, &mut variable_sets)?;
        let planned_outputs = unless_refused(self.planned_outputs(&job).await, &mut variable_sets)?
            .unwrap_or_default();
        Ok(Assignment {
            job_token: self.vault().sign(&JobAccess { job: at, epoch: job.epoch }).await?,
            environment: config.pool(&job.pool).map(|pool| pool.environment()).unwrap_or_default(),
            limits: config
                .pool(&job.pool)
                .map(|it| it.job_limits(&config.jobs))
                .unwrap_or_default(),
            hooks: config.hooks_of(&job, &workspace),
            variable_sets,
            access: self.access_of(&job),
            saves_plan: job.saves_plan(),
            needs_review: matches!(job.spec.kind, JobKind::Plan | JobKind::PlanTemplate(_))
                && !self.guardrails(&workspace, Some(&job)).await?.is_empty(),
            reviewed: job.reviewed.clone().filter(|_| job.review.is_guarded),
            cloud: self.cloud_context(&job, &workspace).await?,
            lock_timeout_ms: job.spec.lock_timeout_ms,
            workspace_id: workspace.id(),
            is_one_shot: job.pool.is_private(),
            root: job.spec.root,
            uses_default_workspace: job.spec.uses_default_workspace && !workspace.bound_by_admin,
            job: job.id,
            epoch: job.epoch,
            team: job.team,
            workspace: job.workspace,
            kind: job.spec.kind,
            stages: job.progress.stages,
            vcs_trigger: job.vcs_trigger,
            source: job.spec.source,
            git_login,
            layout: job.spec.layout,
            cli_workspace: job.spec.cli_workspace,
            options: job.spec.options,
            template,
            inputs,
            planned_outputs,
            state: StateContext {
                generation: workspace.generation,
                managed: workspace.state.map(|state| state.about),
                backend: workspace.backend,
                pushed: workspace.pushed,
                dead_locker: workspace.dead_locker,
                summarized_serial: workspace.state_summary.map(|(serial, _)| serial),
            },
            last_engine: workspace.engine,
            mirrors: config.engines.clone(),
            timeout_ms: job.spec.timeout_ms,
            speed_ups: config.jobs.speed_ups,
            cancel_grace_ms: millis(config.jobs.cancel_grace),
            lease_ms: millis(config.jobs.lease),
            patience_ms: millis(config.jobs.patience()),
        })
    }

    async fn inputs(&self, job: &Job) -> Result<Inputs> {
        let Some(holder) = job.inputs_holder() else { return Ok(Inputs::default()) };
        match self.stored_inputs(job).await? {
            Some(inputs) => Ok(inputs),
            None if self.jobs().job(&job.reference()).await?.status().is_final() => {
                Err(Error::Raced)
            }
            None => Err(Problem::failed(format!("the variables of {holder} are gone")).into()),
        }
    }

    pub(crate) async fn stored_inputs(&self, job: &Job) -> Result<Option<Inputs>> {
        let Some(id) = job.inputs_holder().cloned() else { return Ok(None) };
        let Some(mut inputs) =
            self.jobs().read_inputs(&JobRef { team: job.team.clone(), id }).await?
        else {
            return Ok(None);
        };
        if job.source_plan().is_some() {
            // A saved plan already contains its backend configuration.
            inputs.backend_config.clear();
        }
        Ok(Some(inputs))
    }

    /// The job, while its lease is valid.
    pub async fn leased_job(&self, access: &JobAccess) -> Result<Job> {
        let job = self.jobs().job(&access.job).await?.record;
        job.check_lease(access.epoch)?;
        Ok(job)
    }

    /// Changes the job's own record, and nothing else.
    pub(crate) async fn edit_job<T>(
        &self,
        access: &JobAccess,
        edit: impl Fn(&mut Job) -> Result<T, Problem> + Sync,
    ) -> Result<T> {
        let if_there = |job: &mut Option<Job>| {
            Ok(edit(job.as_mut().ok_or_else(|| no_such_job(&access.job))?)?)
        };
        self.db.edit(&access.job, if_there).await
    }

    /// Renews the lease, and says whether to stop.
    pub async fn heartbeat(&self, access: &JobAccess, beat: &Heartbeat) -> Result<HeartbeatAnswer> {
        self.edit_job(access, |job| renew_lease(job, access.epoch, self.now(), self.config()))
            .await?;
        let look = || async {
            Ok(stop_request(&self.jobs().job(&access.job).await?.record, access.epoch, self.now()))
        };
        let interval = self.config().jobs.heartbeat();
        let key = Job::key(&access.job);
        let held = self
            .storage()
            .hold(&key, (interval, interval), look, |stop| *stop > beat.stopping)
            .await?;
        Ok(HeartbeatAnswer { stop: held.seen, retry_after: held.retry_after })
    }

    pub async fn report_progress(&self, access: &JobAccess, update: &ProgressUpdate) -> Result<()> {
        check_size(&update.progress)?;
        self.edit_job(access, |job| job.advance(access.epoch, &update.progress, update.log_chunks))
            .await
    }

    pub async fn job_download(&self, access: &JobAccess, wanted: JobDownload) -> Result<Download> {
        let job = self.jobs().job(&access.job).await?;
        job.check_lease(access.epoch)?;
        let (key, digest) = match (wanted, &job.spec.source, job.source_plan()) {
            (JobDownload::State { version }, ..) => {
                let workspace = self.workspaces().workspace_by_key(&job.workspace_key()).await?;
                return Ok(self.states().download_state(&workspace, version).await?.download);
            }
            (JobDownload::Pins, ..) => {
                let pins = job.spec.kind.template().and_then(|run| run.pins.clone());
                let pins = pins.ok_or_else(|| Problem::not_found("the job has nothing pinned"))?;
                (blob_keys::bundle(&job.team, &pins)?, pins)
            }
            (JobDownload::ReviewedJson | JobDownload::ReviewedDiff, _, plan) => {
                let missing = || Problem::not_found("the job has no reviewed plan");
                let plan = self.jobs().job(&plan.ok_or_else(missing)?).await?;
                let Artifacts { plan_json, plan_diff, .. } = plan.artifacts.clone();
                let digest =
                    if wanted == JobDownload::ReviewedJson { plan_json } else { plan_diff }
                        .ok_or_else(missing)?;
                (blob_keys::artifact(&plan.reference(), plan.epoch, &digest)?, digest)
            }
            (JobDownload::Source, Source::Upload { bundle, .. }, _) => {
                (blob_keys::bundle(&job.team, bundle)?, bundle.clone())
            }
            (JobDownload::Source, _, Some(plan)) => {
                let planner = self.jobs().job(&plan).await?.record;
                let missing = || Problem::not_found(format!("{} saved no plan", plan.id));
                let digest = planner.artifacts.saved_plan.ok_or_else(missing)?;
                (blob_keys::artifact(&plan, planner.epoch, &digest)?, digest)
            }
            (JobDownload::Source, ..) => {
                return Err(Problem::invalid("the agent fetches a git source itself").into());
            }
        };
        Ok(Download { from: self.ports.blobs.download_url(&key).await?, digest })
    }

    pub async fn job_upload(
        &self,
        access: &JobAccess,
        JobUpload { kind, content }: &JobUpload,
    ) -> Result<UploadAnswer> {
        let JobAccess { job: at, epoch } = access;
        let job = self.jobs().job(at).await?;
        let key = match kind {
            // No lease is needed: a state that arrives late is still stored, as a non-current
            // version.
            JobUploadKind::State | JobUploadKind::Checkpoint => {
                job.check_may_save_state(*epoch)?;
                limits::check("the state", content.size, limits::STATE_BYTES)?;
                match kind {
                    JobUploadKind::State => blob_keys::job_state(at, *epoch, &content.digest)?,
                    _ => blob_keys::checkpoint(at, *epoch, &content.digest)?,
                }
            }
            JobUploadKind::Artifact => {
                job.check_lease(*epoch)?;
                limits::check("the plan", content.size, limits::ARTIFACT_BYTES)?;
                blob_keys::artifact(at, *epoch, &content.digest)?
            }
            JobUploadKind::Bundle => {
                job.check_lease(*epoch)?;
                if job.spec.kind.operation() != Operation::ImportTemplate {
                    return Err(Problem::invalid("only an import job makes bundles").into());
                }
                limits::check("the packed bundle", content.size, limits::BUNDLE_BYTES)?;
                // The template version keeps the bundle permanently, provided that it handles the
                // job's event before the job expires.
                let retention = self.config().jobs.retention;
                self.storage().keep_bundle_for(retention, &at.team, &content.digest).await?;
                blob_keys::bundle(&at.team, &content.digest)?
            }
            JobUploadKind::Log { chunk } => {
                job.check_lease(*epoch)?;
                limits::check("the log chunk", content.size, limits::LOG_CHUNK_BYTES)?;
                blob_keys::log_chunk(at, *epoch, *chunk)?
            }
        };
        self.storage().upload_url_if_missing(&key, content).await
    }

    /// Grants the apply permit in one commit. Each apply gate may refuse it, or add writes to it.
    pub async fn grant_permit(
        &self,
        access: &JobAccess,
        request: &PermitRequest,
    ) -> Result<Permit> {
        let ProgressUpdate { progress, log_chunks } = &request.update;
        check_size(progress)?;
        let job = self
            .db
            .retrying(|| async {
                let (before, mut snapshot) =
                    self.jobs().read_snapshot(&access.job, StepRunner::OwnRunner).await?;
                let repeated = snapshot.job.permit.is_some();
                snapshot.job.advance(access.epoch, progress, *log_chunks)?;
                let (mut tx, unpermitted) = (Tx::default(), snapshot.clone());
                snapshot.grant_permit(access.epoch, &request.nonce.digest())?;
                if !repeated {
                    self.jobs().check_freezes(&snapshot.job, &snapshot.workspace).await?;
                    self.jobs().check_may_begin(&unpermitted, &mut tx).await?;
                    let planner = snapshot.plan.as_ref().unwrap_or(&snapshot.job);
                    self.check_reads_are_current(planner).await?;
                    let mut extra = feature::Tx::default();
                    for gate in &self.extensions.apply_gates {
                        gate.check(&snapshot, &self.features_db, &mut extra).await?;
                    }
                    tx.append(extra);
                }
                let job = snapshot.job.clone();
                self.jobs().commit_snapshot(&before, snapshot, tx).await.map(|()| job)
            })
            .await?;
        let variable_sets = match job.review.is_guarded {
            true => Some(self.vault().resolve_variables(&job).await?),
            false => None,
        };
        Ok(Permit { access: self.access_of(&job), variable_sets })
    }

    pub async fn checkpoint(&self, access: &JobAccess, checkpoint: &Checkpoint) -> Result<()> {
        let job = self.jobs().job(&access.job).await?;
        job.check_may_save_state(access.epoch)?;
        let kind = if checkpoint.backup { StateKind::Backup } else { StateKind::Checkpoint };
        let state = self.states().read_job_state(&job, &checkpoint.digest, kind).await?;
        self.jobs()
            .step(&access.job, StepRunner::OwnRunner, |snapshot| {
                snapshot.save_state(access.epoch, state.clone())
            })
            .await?;
        self.states().prune_checkpoints(&job).await;
        Ok(())
    }

    /// Ends the job: its final state and the workspace's release share one commit.
    pub async fn finish(&self, access: &JobAccess, report: &Report) -> Result<()> {
        check_size(&report.progress)?;
        let job = self.jobs().job(&access.job).await?;
        if let Some(digest) = &report.artifacts.results {
            let key = blob_keys::artifact(&access.job, access.epoch, digest)?;
            let size = self.ports.blobs.size(&key).await?.unwrap_or(0);
            limits::check("the job's results", size, limits::RESULTS_BYTES)?;
            // Only warn, so that the state is still saved. The console then hides every value.
            if job.permit.is_some()
                && let Err(error) = self.jobs().keep_masked_values(&access.job, &key).await
            {
                tracing::warn!("the masked values of {} were not kept: {error}", job.id);
            }
        }
        let mut states = Vec::new();
        let reported =
            [(&report.state, StateKind::Final), (&report.errored_state, StateKind::Errored)];
        for (digest, kind) in reported {
            if let Some(digest) = digest {
                job.check_may_save_state(access.epoch)?;
                states.push(self.states().read_job_state(&job, digest, kind).await?);
            }
        }
        let finished = self.jobs().step(&access.job, StepRunner::OwnRunner, |snapshot| {
            for state in &states {
                snapshot.save_state(access.epoch, state.clone())?;
            }
            // A fenced runner gets its error only after its states are committed.
            Ok(snapshot.finish(access.epoch, report))
        });
        let finished = finished.await?;
        if job.spec.has_inputs
            && let Err(error) =
                self.jobs().seal_inputs(&access.job, &blob_keys::inputs(&access.job)?).await
        {
            tracing::warn!(job = %job.id, %error, "sealing its inputs is left to housekeeping");
        }
        if report.state.is_some() {
            self.states().prune_checkpoints(&job).await;
        }
        Ok(finished?)
    }
}
