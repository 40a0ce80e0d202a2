//! The calls that an external runner's machine makes with its runner key. No provider manages such
//! a machine, so it starts its own agent and reports when the agent has died.

use tfleet_api_types::{
    Departure, Enrol, Enrolled, KeyView, RunnerDirective, SalvageUpload, UploadAnswer,
};
use tfleet_decisions::enrolled_runner;
use tfleet_ports::Query;
use tfleet_types::{
    External, Job, JobId, JobRef, PoolMode, Problem, ProblemCode, Runner, RunnerId, limits,
};

use crate::identity::runner_keys::KeyAccess;
use crate::identity::tokens::LaunchAccess;
use crate::jobs::step::StepRunner;
use crate::storage::blob_keys;
use crate::storage::records::partition;
use crate::{Agents, Result};

impl Agents {
    async fn runners_in_pool_of(&self, key: &KeyView) -> Result<Vec<Runner>> {
        let query = Query::new(partition::RUNNERS, usize::MAX).prefix(format!("{}#", key.pool));
        Ok(self.db.list(&query).await?.into_iter().map(|runner| runner.record).collect())
    }

    /// Accepts any key of the pool, so that a machine's key can be rotated.
    async fn enrolled(&self, key: &KeyView, id: &RunnerId) -> Result<Option<Runner>> {
        let is_meant = |runner: &Runner| {
            runner.at.id == *id && runner.external.as_ref().is_some_and(|it| it.team == key.team)
        };
        Ok(self.runners_in_pool_of(key).await?.into_iter().find(is_meant))
    }

    /// Takes a free place in the key's pool, and returns a launch token for the machine's agent.
    pub async fn enrol(&self, KeyAccess(key): KeyAccess, request: &Enrol) -> Result<Enrolled> {
        request.build.check()?;
        let name = &key.pool;
        let pool = self.config().pool(name).filter(|pool| pool.fits_key(&key.team, &key.tags));
        let pool = pool.ok_or_else(|| {
            let message = format!("pool `{name}` no longer has the team and tags of this key");
            Problem::new(ProblemCode::Forbidden, message).hint("make a new key")
        })?;
        let not_now = |why| Problem::new(ProblemCode::Unavailable, format!("pool `{name}` {why}"));
        if self.fleet().mode_of(name).await? == PoolMode::Draining {
            return Err(not_now("is being drained").into());
        }
        let external = External {
            name: request.name.clone(),
            key: key.id.clone(),
            team: key.team.clone(),
            tags: key.tags.clone(),
        };
        let take_a_place = || async {
            let (runners, now) = (self.runners_in_pool_of(&key).await?, self.now());
            let id = RunnerId::generate(now, self.random());
            let runner = enrolled_runner(pool, &runners, external.clone(), id, now);
            let runner = runner
                .ok_or_else(|| not_now("is full: it already has its `max` number of runners"))?;
            self.db.change(None, Some(&runner)).await?;
            Ok(runner)
        };
        let runner = self.db.retrying(take_a_place).await?;
        self.identity().check_key_not_revoked(&key, &runner).await?;

        tracing::info!(runner = %runner.at.id, pool = %name, name = %request.name, "enrolled");
        let access = LaunchAccess { runner: runner.at.clone(), attempt: runner.launch.attempt };
        Ok(Enrolled { runner: runner.at.id, launch_token: self.vault().sign(&access).await?, key })
    }

    /// Says whether the machine must kill this runner. A runner's record is kept while it may be
    /// applying, so a runner with no record is safe to kill.
    pub async fn runner_directive(
        &self,
        KeyAccess(key): &KeyAccess,
        id: &RunnerId,
    ) -> Result<RunnerDirective> {
        let runner = self.enrolled(key, id).await?;
        Ok(RunnerDirective { kill: runner.is_none_or(|runner| runner.is_to_be_killed()) })
    }

    /// Ends a runner if it is idle. A busy external runner ends anyway when its job does.
    pub async fn dismiss(&self, KeyAccess(key): &KeyAccess, id: &RunnerId) -> Result<()> {
        if let Some(runner) = self.enrolled(key, id).await? {
            self.fleet()
                .edit_runner(&runner.at, |it| it.end_if_idle("its machine is draining"))
                .await?;
        }
        Ok(())
    }

    /// Returns the job if `runner` was permitted to apply it, even if the runner's record is gone.
    async fn applied_on(
        &self,
        key: &KeyView,
        runner: &RunnerId,
        job: &JobId,
    ) -> Result<Option<Job>> {
        let found = self.db.get::<Job>(&JobRef { team: key.team.clone(), id: job.clone() }).await?;
        Ok(found.map(|job| job.record).filter(|job| {
            job.permit.is_some()
                && job.runner.as_ref().is_some_and(|at| at.id == *runner && at.pool == key.pool)
        }))
    }

    /// Offers an upload URL for a dead agent's file, if that runner was permitted to apply the job.
    pub async fn salvage_upload(
        &self,
        KeyAccess(key): &KeyAccess,
        id: &RunnerId,
        SalvageUpload { job, content }: &SalvageUpload,
    ) -> Result<UploadAnswer> {
        limits::check("the state", content.size, limits::STATE_BYTES)?;
        let Some(job) = self.applied_on(key, id, job).await? else {
            return Ok(UploadAnswer { upload: None });
        };
        let blob = blob_keys::artifact(&job.reference(), job.epoch, &content.digest)?;
        self.storage().upload_url_if_missing(&blob, content).await
    }

    /// Accepts a machine's report that a runner is dead, with the files that it salvaged.
    pub async fn depart(
        &self,
        KeyAccess(key): &KeyAccess,
        id: &RunnerId,
        Departure { job, files }: &Departure,
    ) -> Result<()> {
        limits::check_count("salvaged files", files.len(), limits::SALVAGED_FILES)?;
        let job = match job {
            Some(job) => self.applied_on(key, id, job).await?,
            None => None,
        };
        let mut found = Vec::new();
        if let Some(job) = &job {
            for digest in files {
                found.push(blob_keys::artifact(&job.reference(), job.epoch, digest)?);
            }
        }
        // Mark the runner as ending first, so that it gets no job in the meantime.
        let end = |runner: &mut Runner| {
            runner.end("its agent has exited");
            runner.clone()
        };
        let ended = match self.enrolled(key, id).await? {
            Some(runner) => self.fleet().edit_runner(&runner.at, end).await?,
            None => None,
        };
        match (ended, job) {
            (Some(runner), _) => self.fleet().settle_dead_with(&runner, &found).await,
            (None, Some(job)) => {
                let salvage = self.states().adopt(&job, &found).await?;
                self.jobs()
                    .step(&job.reference(), StepRunner::OwnRunner, |it| {
                        it.settle_dead_runner(&salvage)
                    })
                    .await
            }
            (None, None) => Ok(()),
        }
    }
}
