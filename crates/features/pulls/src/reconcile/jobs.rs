//! The part of a reconcile pass that reads, cancels and submits jobs.

use std::collections::BTreeSet;

use tfleet_control::{Error, NewJob, Result};
use tfleet_types::{Job, JobId, JobRef, Principal, Problem, ProblemCode, Role};

use super::{Reconciler, each};
use crate::decide::{Cancellations, Ended, error_text};
use crate::new_jobs::{discovery_of, ending_of};
use crate::pull_record::RootSearch;
use crate::root::{Root, id_of};

/// A job that was never made, or has expired, needs no stopping.
fn unless_missing(result: Result<()>) -> Result<()> {
    match result {
        Err(Error::Refused(problem)) if problem.code == ProblemCode::NotFound => Ok(()),
        other => other,
    }
}

impl Reconciler<'_> {
    fn reference(&self, id: &JobId) -> JobRef {
        JobRef { team: self.state.repository.team.clone(), id: id.clone() }
    }

    pub(crate) async fn job(&self, id: &JobId) -> Result<Option<Job>> {
        self.pulls.db.job(&self.reference(id)).await
    }

    /// Updates the state from the jobs that have ended. Returns the ids of the awaited jobs that
    /// exist, ended or not.
    pub(super) async fn read_jobs(&mut self) -> Result<BTreeSet<JobId>> {
        let this = &*self;
        let running = this.state.roots.iter().enumerate();
        let running = running.filter_map(|(index, root)| Some((index, root.running_job()?)));
        let read = |(index, id)| async move {
            let Some(job) = this.job(id).await? else { return Ok(None) };
            Ok(Some((index, ending_of(this.control, &job).await?, job)))
        };
        let mut made = BTreeSet::new();
        for (index, ended, job) in each(running.map(read)).await?.into_iter().flatten() {
            made.insert(job.id);
            // The job may have moved to the workspace that the root's `cloud` block names.
            self.state.roots[index].workspace = job.workspace;
            let Some(ended) = ended else { continue };
            let root = &self.state.roots[index];
            if root.is_applying() && root.subject.pull().is_some() {
                self.pulls.notify_watchers(&root.subject, &root.workspace).await?;
            }
            self.state.root_ended(index, ended);
        }

        if let Some(RootSearch::Running { job, .. }) = self.state.pull_record.root_search()
            && let Some(job) = self.job(job).await?
        {
            made.insert(job.id.clone());
            if job.status().is_final() {
                self.end_root_search(&job).await?;
            }
        }
        Ok(made)
    }

    async fn end_root_search(&mut self, job: &Job) -> Result<()> {
        match discovery_of(self.control, job).await {
            Ok(discovery) => self.state.apply_discovery(&discovery),
            Err(Error::Refused(problem)) => {
                self.state.root_search_failed(Some(job.id.clone()), error_text(&problem));
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Looks up the workspace of each root that is about to get a job, or with `all` of every root.
    /// An admin may have renamed or bound it.
    pub(super) async fn find_workspaces(
        &mut self,
        all: bool,
        made: &BTreeSet<JobId>,
    ) -> Result<()> {
        let (control, repository) = (self.control, self.state.repository);
        let is_due = |root: &&mut Root| {
            all || !root.is_applying() && root.running_job().is_some_and(|it| !made.contains(it))
        };
        let finds = self.state.roots.iter_mut().filter(is_due).map(|root| async move {
            let id = id_of(&root.found, &repository.url);
            root.workspace = control.workspaces().workspace_of_root(&repository.team, &id).await?;
            Ok(())
        });
        each(finds).await.map(drop)
    }

    /// Plans are discarded before holds end, so that no apply can take a hold afterwards.
    pub(super) async fn cancel_unwanted(&mut self) -> Result<()> {
        let Cancellations { withdraw, interrupt, release } =
            std::mem::take(&mut self.state.cancellations);
        let (this, subject) = (&*self, &self.state.pull_record.subject);
        for (job, name) in interrupt {
            let by = Principal::new(this.reference(&job).team, name, Role::Applier);
            unless_missing(this.control.jobs().cancel_job(&by, &job, false).await.map(drop))?;
        }
        let by = &subject.to_string();
        let withdrawn = |job: JobId| async move {
            unless_missing(this.control.jobs().withdraw_job(&this.reference(&job), by).await)
        };
        each(withdraw.into_iter().collect::<BTreeSet<_>>().into_iter().map(withdrawn)).await?;
        each(release.iter().map(|workspace| this.pulls.release(subject, workspace))).await?;
        let own = subject.pull();
        self.state
            .holds
            .retain(|workspace, pull| Some(*pull) != own || !release.contains(workspace));
        Ok(())
    }

    /// Submits the jobs that the state waits for. Returns true if one was refused, which changes
    /// the state.
    pub(super) async fn submit(
        &mut self,
        made: &mut BTreeSet<JobId>,
        seen: &super::ForgeView,
    ) -> super::Result<bool> {
        let state = &self.state;
        let of_roots = state.roots.iter().enumerate();
        let of_roots = of_roots.filter_map(|(index, it)| Some((Some(index), state.root_job(it)?)));
        let mut new_jobs: Vec<_> = of_roots.collect();
        new_jobs.extend(state.discovery_job().map(|new_job| (None, new_job)));
        new_jobs.retain(|(_, new_job)| made.insert(new_job.id.clone()));

        let (mut roots, mut submissions, mut reviewers) =
            (Vec::new(), Vec::new(), Default::default());
        for (index, mut new_job) in new_jobs {
            let named = match index {
                Some(index) => {
                    self.name_people(&mut new_job, &state.roots[index], seen, &mut reviewers).await
                }
                None => Ok(()),
            };
            roots.push(index);
            submissions.push(match named {
                Err(super::ReconcileError::Control(Error::Refused(problem))) => Err(problem),
                named => named.map(|()| Ok(new_job))?,
            });
        }
        let refusals = each(submissions.into_iter().map(|it| self.refusal_of(it))).await?;
        let any = refusals.iter().any(Option::is_some);
        for (root, refusal) in roots.into_iter().zip(refusals) {
            match (root, refusal) {
                (_, None) => {}
                (None, Some(problem)) => self.state.root_search_failed(None, error_text(&problem)),
                (Some(index), Some(problem)) => {
                    self.state
                        .root_ended(index, Ended::Failed { job: None, problem, began: false });
                }
            }
        }
        Ok(any)
    }

    async fn refusal_of(&self, new_job: Result<NewJob<'_>, Problem>) -> Result<Option<Problem>> {
        match async { self.control.jobs().submit(new_job?).await }.await {
            Err(Error::Refused(problem)) => Ok(Some(problem)),
            other => other.map(|_| None),
        }
    }
}
