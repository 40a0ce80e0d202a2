//! Reading and canceling jobs.

use std::time::Duration;

use futures_util::future::try_join_all;
use tfleet_model::wire::{
    Download, JobFilter, JobView, LogPage, LogQuery, Page, PageQuery, PlanFormat,
};
use tfleet_model::{Job, JobId, JobRef, Principal, Problem, Results, Role, WorkspaceRef};

use crate::db::{Record, Stored};
use crate::records::partition;
use crate::step::About;
use crate::views::{next_cursor, page_query};
use crate::{Control, Result, blob_keys};

const LOG_POLL: Duration = Duration::from_secs(1);
const LOG_HOLD: Duration = Duration::from_secs(20);
const CHUNKS_PER_PAGE: usize = 64;

fn job_of(principal: &Principal, id: &JobId) -> JobRef {
    JobRef { team: principal.team.clone(), id: id.clone() }
}

impl Control {
    pub async fn show_job(&self, principal: &Principal, id: &JobId) -> Result<JobView> {
        let job = self.job(&job_of(principal, id)).await?.record;
        let results = self.results(&job).await?;
        Ok(JobView {
            outputs: Some(results.outputs),
            resources: Some(results.resources),
            edges: Some(results.edges),
            replacements: Some(results.replacements),
            results_truncated: results.truncated,
            ..self.summary(job).await?
        })
    }

    async fn results(&self, job: &Job) -> Result<Results> {
        let Some(digest) = &job.artifacts.results else { return Ok(Results::default()) };
        let key = blob_keys::artifact(&job.reference(), job.epoch, digest)?;
        match self.ports.blobs.get(&key).await? {
            Some(json) => Ok(serde_json::from_slice(&json)?),
            // Housekeeping deletes a job's blobs just before its record.
            None => Ok(Results { truncated: true, ..Results::default() }),
        }
    }

    /// Newest first.
    pub async fn list_jobs(
        &self,
        principal: &Principal,
        filter: &JobFilter,
        page: &PageQuery,
    ) -> Result<Page<JobView>> {
        let team = principal.team.clone();
        let partition = match filter.workspace.clone() {
            Some(name) => {
                let workspace = self.workspace(&WorkspaceRef { team, name }).await?;
                partition::workspace_jobs(&workspace.reference())
            }
            None => partition::team_jobs(&team),
        };
        let query = page_query(partition, page)?.descending();
        let mut entries = self.db.entries::<Job>(&query).await?;
        let next = next_cursor(&mut entries, &query, |entry| entry.sort.clone());
        let jobs = self.db.follow(entries).await?;
        let items = try_join_all(jobs.into_iter().map(|job| self.summary(job.record))).await?;
        Ok(Page { items, next })
    }

    /// The job as it stands, and the log chunks that the caller has not read.
    pub async fn read_log(
        &self,
        principal: &Principal,
        id: &JobId,
        query: &LogQuery,
    ) -> Result<LogPage> {
        let at = job_of(principal, id);
        let revision = |job: &Stored<Job>| format!("{:x}", job.version.0);
        let is_news = |job: &Stored<Job>| {
            query.revision != Some(revision(job))
                || job.status().is_final()
                || job.log_from(query.from).next().is_some()
        };
        let held =
            self.hold(&Job::key(&at), (LOG_POLL, LOG_HOLD), || self.job(&at), is_news).await?;

        let job = held.seen;
        let mut unread: Vec<_> = job.log_from(query.from).take(CHUNKS_PER_PAGE + 1).collect();
        let more = unread.len() > CHUNKS_PER_PAGE;
        unread.truncate(CHUNKS_PER_PAGE);
        let mut chunks = Vec::new();
        for (epoch, chunk) in unread {
            let key = blob_keys::log_chunk(&at, epoch, chunk)?;
            chunks.push(self.ports.blobs.download_url(&key).await?);
        }
        Ok(LogPage {
            revision: revision(&job),
            job: self.summary(job.record).await?,
            chunks,
            more,
            retry_after: if more { 0.0 } else { held.retry_after },
        })
    }

    pub async fn download_plan(
        &self,
        principal: &Principal,
        id: &JobId,
        format: PlanFormat,
    ) -> Result<Download> {
        let job = self.job(&job_of(principal, id)).await?;
        let planner = match job.reviewed_plan() {
            Some(plan) => self.job(&plan).await?,
            None => job,
        };
        let digest = match format {
            PlanFormat::Diff => &planner.artifacts.plan_diff,
            PlanFormat::Json => {
                principal.require(Role::Applier, "read plan JSON, which holds secrets")?;
                &planner.artifacts.plan_json
            }
        };
        let digest = digest.clone().ok_or_else(|| {
            Problem::not_found(format!("{id} has no plan: it is {}", planner.status().as_str()))
        })?;
        let key = blob_keys::artifact(&planner.reference(), planner.epoch, &digest)?;
        Ok(Download { from: self.ports.blobs.download_url(&key).await?, digest })
    }

    /// Canceling a job that has ended changes nothing, but that it discards a saved plan.
    pub async fn cancel_job(
        &self,
        principal: &Principal,
        id: &JobId,
        force: bool,
    ) -> Result<JobView> {
        let at = job_of(principal, id);
        self.step(&at, About::OwnRunner, |situation| {
            match situation.job.spec.operation.is_change() {
                true => principal.require(Role::Applier, "cancel an apply")?,
                false => principal.require(Role::Planner, "cancel a plan")?,
            }
            situation.cancel(&principal.name, force);
            Ok(())
        })
        .await?;
        self.show_job(principal, id).await
    }
}
