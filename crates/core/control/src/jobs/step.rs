//! One step of a job's life: read its snapshot, decide, and commit everything that changed.

use super::last_apply::may_be_rerun;
use tfleet_decisions::JobSnapshot;
use tfleet_ports::Query;
use tfleet_types::{Job, JobRef, Phase, Problem, Runner, RunnerRef, Source, Workspace};

use crate::storage::db::{Record, Stored, Tx};
use crate::storage::records::{OutboxEntry, partition};
use crate::{Error, Jobs, Result};

/// Which runner a step is about.
#[derive(Clone, Copy)]
pub(crate) enum StepRunner<'a> {
    OwnRunner,
    Runner(&'a RunnerRef),
    /// A new runner, which is stored only if its place is free and the step assigns it the job.
    NewRunner(&'a Runner),
}

/// The records of a [`JobSnapshot`] as they were read.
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

impl Jobs {
    pub(crate) async fn job(&self, job: &JobRef) -> Result<Stored<Job>> {
        Ok(self.db.get(job).await?.ok_or_else(|| no_such_job(job))?)
    }

    pub(crate) async fn step<T>(
        &self,
        job: &JobRef,
        about: StepRunner<'_>,
        decide: impl Fn(&mut JobSnapshot<'_>) -> Result<T, Problem> + Sync,
    ) -> Result<T> {
        self.db
            .retrying(|| async {
                let (before, mut snapshot) = self.read_snapshot(job, about).await?;
                let answer = decide(&mut snapshot)?;
                self.commit_snapshot(&before, snapshot, Tx::default()).await?;
                Ok(answer)
            })
            .await
    }

    pub(crate) async fn read_snapshot(
        &self,
        job: &JobRef,
        about: StepRunner<'_>,
    ) -> Result<(Before, JobSnapshot<'_>)> {
        let job = self.job(job).await?;
        let workspace = self.workspaces().workspace_by_key(&job.workspace_key()).await?;
        let plan = match job.reviewed_plan() {
            Some(plan) if job.permit.is_none() => self.db.get::<Job>(&plan).await?,
            _ => None,
        };
        // A step of an apply may end the plan that runs for it.
        let running = plan.as_ref().filter(|_| job.phase == Phase::Planning).unwrap_or(&job);
        let mut new_runner = None;
        let runner = match (about, &running.runner) {
            (StepRunner::Runner(at), _) | (StepRunner::OwnRunner, Some(at)) => {
                self.fleet().runner(at).await?
            }
            (StepRunner::OwnRunner, None) => None,
            (StepRunner::NewRunner(runner), _) => {
                if self.db.get::<Runner>(&runner.id()).await?.is_none() {
                    new_runner = Some(runner.clone());
                }
                None
            }
        };
        // Read the queue after the workspace: a job that joins later changes the workspace's
        // version.
        let next = match workspace.is_held_by(&job.id) {
            true => self.first_in_queue(&workspace, Some(&job)).await?,
            false => None,
        };

        let snapshot = JobSnapshot {
            now: self.now(),
            config: self.config(),
            job: job.record.clone(),
            workspace: workspace.record.clone(),
            runner: runner.as_deref().cloned().or(new_runner),
            next: next.as_deref().cloned(),
            plan: plan.as_deref().cloned(),
            new_states: Vec::new(),
        };
        Ok((Before { job, workspace, runner, next, plan }, snapshot))
    }

    /// `holder` is `None` if a client's lock holds the workspace.
    pub(crate) async fn first_in_queue(
        &self,
        workspace: &Workspace,
        holder: Option<&Job>,
    ) -> Result<Option<Stored<Job>>> {
        let open_changes =
            workspace.open_jobs.saturating_sub(workspace.open_plans + workspace.unapproved);
        let waiting = open_changes
            .saturating_sub(holder.is_some_and(|it| !it.status().is_final()).into())
            as usize;
        let first = self.front_of_queue(workspace, waiting.min(1)).await?;
        // The index may not yet show an earlier job, unless no sequence number is left for one.
        let follows_holder = first.as_ref().and_then(|it| it.sequence)
            == holder.and_then(|it| it.sequence).map(|it| it + 1);
        let first = match waiting > 1 && !follows_holder {
            true => self.front_of_queue(workspace, waiting).await?,
            false => first,
        };
        // Since it was read, the holder may have left to wait for approval, and joined the queue.
        match first.as_ref().zip(holder).is_some_and(|(first, holder)| first.id == holder.id) {
            true => Err(Error::Raced),
            false => Ok(first),
        }
    }

    /// The first job in the queue's index, which must show at least `count` queued jobs.
    async fn front_of_queue(
        &self,
        workspace: &Workspace,
        count: usize,
    ) -> Result<Option<Stored<Job>>> {
        let queue = Query::new(partition::queue(&workspace.key()), count.max(1));
        let jobs = self.db.follow::<Job>(self.db.entries(&queue).await?).await?;
        match jobs.len() >= count && jobs.iter().all(|job| job.phase == Phase::Queued) {
            true => Ok(jobs.into_iter().next()),
            false => Err(Error::Raced),
        }
    }

    pub(crate) async fn commit_snapshot(
        &self,
        before: &Before,
        after: JobSnapshot<'_>,
        mut tx: Tx,
    ) -> Result<()> {
        let JobSnapshot { now, mut job, workspace, runner, next, mut plan, new_states, .. } = after;
        let status_changed = job.status() != before.job.status();
        if status_changed {
            tx.create(&OutboxEntry::announce(&mut job, now))?;
        }
        if let Some(plan) = plan
            .as_mut()
            .filter(|it| Some(it.status()) != before.plan.as_ref().map(|it| it.status()))
        {
            tx.create(&OutboxEntry::announce(plan, now))?;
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
        // Someone may yet approve and apply the job's own plan, whose inputs are the job's.
        if job.review.has_own_plan && plan.is_some_and(|plan| may_be_rerun(&plan, &workspace)) {
            return Ok(());
        }
        let is_upload = matches!(job.spec.source, Source::Upload { .. });
        // To reach the user's own backend, a recovery needs the job's files and settings.
        if workspace.backend.is_some() && workspace.interrupted.as_ref() == Some(&job.id)
            || (is_upload || job.spec.has_inputs) && may_be_rerun(&job, &workspace)
        {
            self.keep_job_bundle(&job).await?;
        } else if job.spec.has_inputs && !(job.lends_inputs() && job.holds_unspent_plan()) {
            self.discard_inputs(&job.reference()).await;
        }
        Ok(())
    }
}
