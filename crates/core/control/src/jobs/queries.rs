//! Reading and canceling jobs.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;
use tfleet_types::JobStatus;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use tfleet_api_types::{
    Download, JobFilter, JobView, LogPage, LogQuery, Page, PageQuery, PlanFormat,
};
use tfleet_ports::Query;
use tfleet_types::{
    AuditAction, Job, JobId, JobRef, LogLine, Principal, Problem, Results, Role, WorkspaceRef,
};

use crate::jobs::step::StepRunner;
use crate::jobs::views::{next_cursor, page_query, search};
use crate::storage::blob_keys;
use crate::storage::db::{Entry, Record, Stored};
use crate::storage::long_poll::LongPoll;
use crate::storage::records::partition;
use crate::{AuditEvent, Jobs, Result};

const LOG_POLL: Duration = Duration::from_secs(1);
const LOG_HOLD: Duration = Duration::from_secs(20);
const CHUNKS_PER_PAGE: usize = 64;
const MOST_CHUNKS: usize = 200;

/// A range of lines from a job's log.
pub struct LogLines {
    pub job: JobView,
    pub lines: Vec<LogLine>,
    /// The numbers of the log chunks that the lines came from.
    pub chunks: Range<usize>,
    pub more: bool,
    pub revision: String,
    pub retry_after: f64,
}

fn revision(job: &Stored<Job>) -> String {
    format!("{:x}", job.version.0)
}

fn job_of(principal: &Principal, id: &JobId) -> JobRef {
    JobRef { team: principal.team.clone(), id: id.clone() }
}

impl Jobs {
    /// Cancels a job or discards its plan, so that it never applies. Does nothing if the job
    /// already has its apply permit.
    pub async fn withdraw_job(&self, job: &JobRef, by: &str) -> Result<()> {
        self.step(job, StepRunner::OwnRunner, |snapshot| {
            if snapshot.job.permit.is_none() {
                snapshot.cancel(by, false);
            }
            Ok(())
        })
        .await
    }

    pub async fn show_job(&self, principal: &Principal, id: &JobId) -> Result<JobView> {
        let job = self.job(&job_of(principal, id)).await?.record;
        // An apply that never ran has only what its plan found.
        let planner = match job
            .reviewed_plan()
            .filter(|_| job.status() == JobStatus::Succeeded && job.permit.is_none())
        {
            Some(plan) => self.db.get::<Job>(&plan).await?,
            None => None,
        };
        let (results, view) = (
            self.results(planner.as_deref().unwrap_or(&job)).await?,
            self.summary(job.clone()).await?,
        );
        Ok(JobView {
            violations: results.violations,
            changed_variables: match view.awaiting_approval {
                true => self.vault().variables_set_since(&job).await?,
                false => Vec::new(),
            },
            outputs: Some(results.outputs),
            resources: Some(results.resources),
            edges: Some(results.edges),
            replacements: Some(results.replacements),
            planned: Some(results.planned),
            graph: results.graph,
            timings: Some(results.timings),
            results_truncated: results.truncated,
            ..view
        })
    }

    pub async fn results(&self, job: &Job) -> Result<Results> {
        let Some(digest) = &job.artifacts.results else { return Ok(Results::default()) };
        let key = blob_keys::artifact(&job.reference(), job.epoch, digest)?;
        match self.storage().read_blob(&key).await? {
            Some(json) => Ok(serde_json::from_slice(&json)?),
            // Housekeeping deletes a job's blobs just before its record.
            None => Ok(Results { truncated: true, ..Results::default() }),
        }
    }

    /// Lists the team's jobs, newest first.
    pub async fn list_jobs(
        &self,
        principal: &Principal,
        filter: &JobFilter,
        page: &PageQuery,
    ) -> Result<Page<JobView>> {
        let team = principal.team.clone();
        let partition = match filter.workspace.clone() {
            Some(name) => {
                let workspace = self.workspaces().workspace(&WorkspaceRef { team, name }).await?;
                partition::workspace_jobs(&workspace.key())
            }
            None => partition::team_jobs(&team),
        };
        let read = |query: Query| async move {
            let mut entries = self.db.entries::<Job>(&query).await?;
            let next = next_cursor(&mut entries, &query, |entry| entry.sort.clone());
            let mut items = self.summaries(entries).await?;
            items.retain(|job| filter.admits(job));
            Ok(Page { items, next })
        };
        let query = page_query(partition, page)?.descending();
        search(query, filter.is_narrow(), read, |job| job.id.to_string()).await
    }

    /// The last to end comes first. It looks only among the fleet's latest jobs.
    pub async fn lately_ended(&self, principal: &Principal, most: usize) -> Result<Vec<JobView>> {
        let latest =
            Query::new(partition::FINISHED_JOBS, tfleet_types::limits::PAGE_ITEMS).descending();
        let mut entries = self.db.entries::<Job>(&latest).await?;
        entries.retain(|entry| entry.id.team == principal.team);
        entries.truncate(most);
        self.summaries(entries).await
    }

    pub(crate) async fn summaries(&self, entries: Vec<Entry<Job>>) -> Result<Vec<JobView>> {
        let jobs = self.db.follow(entries).await?;
        try_join_all(jobs.into_iter().map(|job| self.summary(job.record))).await
    }

    /// Long-polls until the job differs from what the caller last saw.
    async fn hold_job(&self, at: &JobRef, query: &LogQuery) -> Result<LongPoll<Stored<Job>>> {
        let is_news = |job: &Stored<Job>| {
            query.revision != Some(revision(job))
                || job.status().is_final()
                || job.log_from(query.from).next().is_some()
        };
        self.storage().hold(&Job::key(at), (LOG_POLL, LOG_HOLD), || self.job(at), is_news).await
    }

    /// Like [`Self::read_log`], but returns up to about `room` bytes of lines instead of URLs.
    /// Without a `query`, returns the end of the log.
    pub async fn read_log_lines(
        &self,
        principal: &Principal,
        id: &JobId,
        query: Option<&LogQuery>,
        mut room: usize,
    ) -> Result<LogLines> {
        let at = job_of(principal, id);
        let held = self.hold_job(&at, query.unwrap_or(&LogQuery::default())).await?;
        let job = held.seen;
        let mut chunks: Vec<_> = job.log_from(0).enumerate().collect();
        let total = chunks.len();
        match query {
            Some(query) => chunks.retain(|(number, _)| *number >= query.from),
            None => chunks.reverse(),
        }
        chunks.truncate(MOST_CHUNKS);
        let at = &at;
        let read = |(number, (epoch, chunk))| async move {
            Ok::<_, crate::Error>((number, self.storage().read_log_chunk(at, epoch, chunk).await?))
        };
        let (mut reads, mut taken) = (stream::iter(chunks).map(read).buffered(4), BTreeMap::new());
        while let Some((number, json)) = reads.try_next().await? {
            if json.len() > room && !taken.is_empty() {
                break;
            }
            room = room.saturating_sub(json.len());
            taken.insert(number, json);
        }
        let lines = taken.values().flat_map(|json| json.split(|&byte| byte == b'\n'));
        let first = taken.keys().next().copied().unwrap_or(total);
        Ok(LogLines {
            lines: lines.filter_map(|line| serde_json::from_slice(line).ok()).collect(),
            chunks: first..first + taken.len(),
            more: first + taken.len() < total,
            revision: revision(&job),
            retry_after: held.retry_after,
            job: self.summary(job.record).await?,
        })
    }

    /// Returns the job's current view, and URLs for the log chunks that the caller has not read.
    pub async fn read_log(
        &self,
        principal: &Principal,
        id: &JobId,
        query: &LogQuery,
    ) -> Result<LogPage> {
        let at = job_of(principal, id);
        let held = self.hold_job(&at, query).await?;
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
        let planner = self.planner_of(principal, id).await?;
        let digest = match format {
            PlanFormat::Diff => &planner.artifacts.plan_diff,
            PlanFormat::Config => &planner.artifacts.generated_config,
            PlanFormat::Json => {
                principal.require(Role::Applier, "read plan JSON, which holds secrets")?;
                &planner.artifacts.plan_json
            }
        };
        let digest = digest.clone().ok_or_else(|| {
            Problem::not_found(format!("{id} has no plan: it is {}", planner.status().as_str()))
        })?;
        if format == PlanFormat::Json {
            self.audit_log()
                .audit(
                    principal,
                    AuditEvent::new(AuditAction::ReadState, "the plan's JSON").of_job(&planner),
                )
                .await?;
        }
        let key = blob_keys::artifact(&planner.reference(), planner.epoch, &digest)?;
        Ok(Download { from: self.ports.blobs.download_url(&key).await?, digest })
    }

    /// Returns the masked diff of the job's plan, if any. Fails if it is larger than `limit` bytes.
    pub async fn read_diff(
        &self,
        principal: &Principal,
        id: &JobId,
        limit: u64,
    ) -> Result<Option<Vec<u8>>> {
        let planner = self.planner_of(principal, id).await?;
        let Some(digest) = &planner.artifacts.plan_diff else { return Ok(None) };
        self.read_artifact(&planner, digest, limit).await
    }

    pub async fn planner_of(&self, principal: &Principal, id: &JobId) -> Result<Stored<Job>> {
        let job = self.job(&job_of(principal, id)).await?;
        match job.reviewed_plan() {
            Some(plan) => self.job(&plan).await,
            None => Ok(job),
        }
    }

    /// Canceling a finished job only discards its saved plan, if it has one.
    pub async fn cancel_job(
        &self,
        principal: &Principal,
        id: &JobId,
        force: bool,
    ) -> Result<JobView> {
        let at = job_of(principal, id);
        let canceled = self.step(&at, StepRunner::OwnRunner, |snapshot| {
            let Job { spec, actor, .. } = &snapshot.job;
            match spec.kind.is_change() {
                _ if spec.kind.template().is_some() && *actor == principal.name && !force => {
                    principal.require(Role::Developer, "cancel a build")?;
                }
                true => principal.require(Role::Applier, "cancel an apply")?,
                false => principal.require(Role::Planner, "cancel a plan")?,
            }
            let before = snapshot.job.clone();
            snapshot.cancel(&principal.name, force);
            Ok(Some(before).filter(|before| *before != snapshot.job))
        });
        if let Some(job) = canceled.await? {
            let detail = format!(
                "{}{}",
                job.spec.kind.operation().as_str(),
                if force { ", by force" } else { "" }
            );
            self.audit_log()
                .audit(principal, AuditEvent::new(AuditAction::Canceled, detail).of_job(&job))
                .await?;
        }
        self.show_job(principal, id).await
    }
}
