//! One step of a job's life: read its situation, decide, and commit all that changed.

use tfleet_model::decide::Situation;
use tfleet_model::{Job, JobRef, Phase, Problem, Runner, RunnerRef, Source, Workspace};
use tfleet_ports::Query;

use crate::db::{Record, Stored, Tx};
use crate::records::{Undelivered, partition};
use crate::{Control, Error, Result, blob_keys};

/// Which runner a step is about.
#[derive(Clone, Copy)]
pub(crate) enum About<'a> {
    OwnRunner,
    Runner(&'a RunnerRef),
    /// One that is recorded only if its place is free and the step gives it work.
    NewRunner(&'a Runner),
}

/// The records of a [`Situation`] as they were read.
pub(crate) struct Before {
    job: Stored<Job>,
    workspace: Stored<Workspace>,
    runner: Option<Stored<Runner>>,
    next: Option<Stored<Job>>,
    plan: Option<Stored<Job>>,
}

pub(crate) fn no_such_job(job: &JobRef) -> Problem {
    Problem::not_found(format!("there is no job `{}`", job.id)).hint("see `tfleet job list`")
}

impl Control {
    pub(crate) async fn job(&self, job: &JobRef) -> Result<Stored<Job>> {
        Ok(self.db.get(job).await?.ok_or_else(|| no_such_job(job))?)
    }

    pub(crate) async fn step<T>(
        &self,
        job: &JobRef,
        about: About<'_>,
        decide: impl Fn(&mut Situation<'_>) -> Result<T, Problem> + Sync,
    ) -> Result<T> {
        self.db
            .retrying(|| async {
                let (before, mut situation) = self.read_situation(job, about).await?;
                let answer = decide(&mut situation)?;
                self.commit_situation(&before, situation, Tx::default()).await?;
                Ok(answer)
            })
            .await
    }

    pub(crate) async fn read_situation(
        &self,
        job: &JobRef,
        about: About<'_>,
    ) -> Result<(Before, Situation<'_>)> {
        let job = self.job(job).await?;
        let workspace = self.workspace_by_key(&job.workspace_key()).await?;
        let mut new_runner = None;
        let runner = match (about, &job.runner) {
            (About::Runner(at), _) | (About::OwnRunner, Some(at)) => self.runner(at).await?,
            (About::OwnRunner, None) => None,
            (About::NewRunner(runner), _) => {
                if self.db.get::<Runner>(&runner.id()).await?.is_none() {
                    new_runner = Some(runner.clone());
                }
                None
            }
        };
        // The line is read after the workspace, whose version covers anyone who joins it later.
        let next = match workspace.is_held_by(&job.id) {
            true => self.first_in_line(&workspace, &job).await?,
            false => None,
        };
        let plan = match job.reviewed_plan() {
            Some(plan) if job.leave.is_none() => self.db.get(&plan).await?,
            _ => None,
        };
        let situation = Situation {
            now: self.now(),
            config: self.config(),
            job: job.record.clone(),
            workspace: workspace.record.clone(),
            runner: runner.as_deref().cloned().or(new_runner),
            next: next.as_deref().cloned(),
            plan: plan.as_deref().cloned(),
            new_states: Vec::new(),
        };
        Ok((Before { job, workspace, runner, next, plan }, situation))
    }

    async fn first_in_line(
        &self,
        workspace: &Workspace,
        holder: &Job,
    ) -> Result<Option<Stored<Job>>> {
        let line = Query::new(partition::line(&workspace.key()), 1);
        let Some(first) = self.db.entries::<Job>(&line).await?.pop() else {
            // A list may not show yet what the workspace has already counted.
            let open_changes = workspace.open_jobs.saturating_sub(workspace.open_plans);
            let is_someone_waiting = open_changes > u32::from(!holder.status().is_final());
            return if is_someone_waiting { Err(Error::Raced) } else { Ok(None) };
        };
        match self.db.get::<Job>(&first.id).await? {
            Some(job) if job.phase == Phase::InLine => Ok(Some(job)),
            _ => Err(Error::Raced),
        }
    }

    pub(crate) async fn commit_situation(
        &self,
        before: &Before,
        after: Situation<'_>,
        mut tx: Tx,
    ) -> Result<()> {
        let Situation { now, mut job, workspace, runner, next, plan, new_states, .. } = after;
        let status_changed = job.status() != before.job.status();
        if status_changed {
            tx.create(&Undelivered::announce(&mut job, now))?;
        }
        let runner = runner.filter(|runner| before.runner.is_some() || !runner.is_idle());
        tx.change(Some(&before.job), Some(&job))?;
        tx.change(Some(&before.workspace), Some(&workspace))?;
        tx.change(before.runner.as_ref(), runner.as_ref())?;
        tx.change(before.next.as_ref(), next.as_ref())?;
        tx.change(before.plan.as_ref(), plan.as_ref())?;
        for state in &new_states {
            tx.create(state)?;
        }
        self.db.commit(tx).await?;

        if !(status_changed && job.status().is_final()) {
            return Ok(());
        }
        let is_upload = matches!(job.spec.source, Source::Upload { .. });
        // To reach the user's own backend, a recovery needs the job's files and settings.
        if workspace.backend.is_some() && workspace.interrupted.as_ref() == Some(&job.id)
            || (is_upload || job.spec.has_inputs)
                && self.is_repeatable(&job, &workspace, true).await?
        {
            self.keep_files(&job).await?;
        } else if job.spec.has_inputs {
            self.discard_inputs(&job.reference()).await;
        }
        Ok(())
    }

    pub(crate) async fn discard_inputs(&self, job: &JobRef) {
        let discard =
            async { Result::Ok(self.ports.blobs.delete(&blob_keys::inputs(job)?).await?) };
        let result: Result<()> = discard.await;
        if let Err(error) = result {
            tracing::warn!(job = %job.id, %error, "the job's inputs are left to housekeeping");
        }
    }
}
