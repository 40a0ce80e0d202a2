//! Builds the API's view of a job, and pages through lists.

use tfleet_api_types::{DetailedStatus, JobView, Page, PageQuery};
use tfleet_config::Pool;
use tfleet_ports::{MAX_KEY_BYTES, Query};
use tfleet_types::{
    Changes, Job, JobRef, JobStatus, Origin, Phase, PoolMode, PoolName, Problem, Workspace, limits,
};

use crate::{Error, Jobs, Result};

const DEFAULT_PAGE_ITEMS: usize = 100;

/// A query for one more item than the page holds, to learn whether another page follows.
pub fn page_query(partition: String, page: &PageQuery) -> Result<Query> {
    let limit = page.limit.unwrap_or(DEFAULT_PAGE_ITEMS);
    if !(1..=limits::PAGE_ITEMS).contains(&limit) {
        let message = format!("`limit` must be from 1 to {}", limits::PAGE_ITEMS);
        return Err(Problem::invalid(message).into());
    }
    let after = page.after.clone().filter(|after| !after.is_empty());
    limits::check("`after`", after.as_ref().map_or(0, String::len) as u64, MAX_KEY_BYTES as u64)?;
    Ok(Query::new(partition, limit + 1).after(after))
}

/// Drops the extra item of a [`page_query`], and returns where the next page starts.
pub fn next_cursor<T>(
    items: &mut Vec<T>,
    query: &Query,
    sort_key: impl Fn(&T) -> String,
) -> Option<String> {
    if items.len() < query.limit {
        return None;
    }
    items.pop();
    items.last().map(sort_key)
}

/// Fills a [`page_query`]'s page with the items that `read` keeps. A filter that `is_narrow` may
/// drop most items, so the search then reads large batches, up to a fixed limit.
pub(crate) async fn search<T, F: Future<Output = Result<Page<T>>>>(
    mut query: Query,
    is_narrow: bool,
    read: impl Fn(Query) -> F,
    sort_key: impl Fn(&T) -> String,
) -> Result<Page<T>> {
    if !is_narrow {
        return read(query).await;
    }
    let wanted = std::mem::replace(&mut query.limit, limits::PAGE_ITEMS + 1) - 1;
    let mut items = Vec::new();
    for _ in 0..limits::SEARCHED_ITEMS / limits::PAGE_ITEMS {
        let page = read(query.clone()).await?;
        items.extend(page.items);
        query.after = page.next;
        if items.len() > wanted {
            items.truncate(wanted);
            query.after = items.last().map(&sort_key);
        }
        if items.len() == wanted || query.after.is_none() {
            break;
        }
    }
    Ok(Page { items, next: query.after })
}

pub(super) fn is_approved(apply: &Job) -> bool {
    !matches!(apply.phase, Phase::Planning | Phase::Unapproved)
}

fn detailed_status(job: &Job, awaits_approval: bool, has_queued_apply: bool) -> DetailedStatus {
    match job.status() {
        JobStatus::Queued => DetailedStatus::Queued,
        JobStatus::Running if job.cancel.is_some() => DetailedStatus::Canceling,
        JobStatus::Running => DetailedStatus::Running,
        JobStatus::Failed => DetailedStatus::Failed,
        JobStatus::Canceled => DetailedStatus::Canceled,
        JobStatus::Lost => DetailedStatus::Lost,
        JobStatus::Succeeded => match job.origin {
            _ if job.is_refused_by_policy() => DetailedStatus::RefusedByPolicy,
            _ if job.saves_plan() && job.cancel.is_some() => DetailedStatus::Discarded,
            _ if awaits_approval => DetailedStatus::AwaitingApproval,
            _ if job.applied_by.is_some() || has_queued_apply => DetailedStatus::Approved,
            _ if job.holds_unspent_changes() => DetailedStatus::Stale,
            Origin::Preview => DetailedStatus::Previewed,
            Origin::Rehearsal => DetailedStatus::Rehearsed,
            _ => DetailedStatus::Succeeded,
        },
    }
}

impl Jobs {
    /// Builds a job's view without its results, which are stored in blobs.
    pub async fn summary(&self, job: Job) -> Result<JobView> {
        let plan = job.plan_summary().cloned();
        let workspace = self.workspaces().workspace_by_key(&job.workspace_key()).await?.record;
        let awaiting_approval = self.awaits_approval(&job, &workspace).await?;
        let queued_apply = self.queued_apply(&job).await?;
        Ok(JobView {
            status: job.status(),
            detailed_status: detailed_status(&job, awaiting_approval, queued_apply.is_some()),
            queued_apply: queued_apply.map(|apply| apply.id),
            ready_at: job.ready_at,
            applied: match job.ending().filter(|_| job.spec.kind.applies_a_plan()) {
                Some(_) if job.permit.is_none() => Some(Changes::default()),
                Some(_) => job.progress.applied,
                None => None,
            },
            waiting_for: self.waiting_for(&job, &workspace).await?,
            awaiting_approval,
            review: self.review_of(&job, &workspace, awaiting_approval).await?,
            own_plan: job.own_plan().map(|plan| plan.id),
            planned_for: job.review.planned_for.clone(),
            finished_at: job.ending().map(|ending| ending.at),
            error: job.ending().and_then(|ending| ending.error.clone()),
            id: job.id,
            workspace: workspace.name,
            operation: job.spec.kind.operation(),
            edit: job.spec.kind.edit().cloned(),
            team: job.team,
            actor: job.actor,
            origin: job.origin,
            cause: job.cause,
            priority: job.spec.priority,
            vcs_trigger: job.vcs_trigger,
            template: job.spec.kind.template().cloned().map(Box::new),
            source: job.spec.source,
            targets: job.spec.options.targets,
            excludes: job.spec.options.excludes,
            skip_refresh: job.spec.options.skip_refresh,
            sequence: job.sequence,
            pool: job.pool,
            shape: job.spec.shape,
            runner: job.runner.map(|runner| runner.id),
            attempts: job.attempts,
            engine: job.progress.engine,
            created_at: job.created_at,
            started_at: job.started_at,
            cancel_requested: job.cancel.is_some(),
            stages: job.progress.stages,
            changes: plan.as_ref().map(|plan| plan.changes).unwrap_or_default(),
            daily_cost: plan.as_ref().map_or(0, |plan| plan.daily_cost),
            plan,
            applied_by: job.applied_by,
            has_changed_files: job.artifacts.changed_files.is_some(),
            outputs: None,
            resources: None,
            edges: None,
            replacements: None,
            planned: None,
            graph: None,
            timings: None,
            violations: Vec::new(),
            changed_variables: Vec::new(),
            results_truncated: false,
        })
    }

    pub async fn awaits_approval(&self, job: &Job, workspace: &Workspace) -> Result<bool> {
        if !job.holds_unspent_changes()
            || job.generation != Some(workspace.generation)
            || self.queued_apply(job).await?.as_ref().is_some_and(is_approved)
        {
            return Ok(false);
        }
        match self.agents().check_reads_are_current(job).await {
            Err(Error::Refused(_)) => Ok(false),
            checked => checked.map(|()| true),
        }
    }

    /// The apply that waits to use `plan`, if there is one.
    pub async fn queued_apply(&self, plan: &Job) -> Result<Option<Job>> {
        let id = plan.queued_apply.clone().or(plan.review.planned_for.clone());
        let Some(id) = id.filter(|_| plan.holds_unspent_plan()) else { return Ok(None) };
        let apply = self.db.get::<Job>(&JobRef { team: plan.team.clone(), id }).await?;
        Ok(apply.map(|it| it.record).filter(|it| !it.status().is_final()))
    }

    async fn wait_in(&self, pool: &PoolName) -> Result<String> {
        Ok(
            match futures_util::try_join!(
                self.fleet().mode_of(pool),
                self.fleet().launch_failures(pool)
            )? {
                (PoolMode::Open, None)
                    if self.config().pool(pool).is_some_and(Pool::is_external) =>
                {
                    format!("an external runner in pool `{pool}`")
                }
                (PoolMode::Open, None) => format!("a runner in pool `{pool}`"),
                (PoolMode::Open, Some(launch_failures)) => {
                    format!(
                        "pool `{pool}`, whose runners are not starting ({})",
                        launch_failures.cause
                    )
                }
                (mode, _) => format!("pool `{pool}`, which is {}", mode.as_str()),
            },
        )
    }

    async fn waiting_for(&self, job: &Job, workspace: &Workspace) -> Result<Option<String>> {
        let name = &workspace.name;
        let reason = match (&job.phase, &job.runner) {
            (Phase::Queued | Phase::Parked, _) => {
                match (&workspace.holder, &workspace.interrupted) {
                    (Some(holder), Some(lost)) if holder.job == *lost => {
                        format!("`tfleet workspace recover {name}`, since {lost} was lost")
                    }
                    (Some(holder), _) => format!("{}, which holds workspace `{name}`", holder.job),
                    (None, _) => match &workspace.lock {
                        Some(lock) => format!("workspace `{name}`, which is {lock}"),
                        None => format!("its turn in workspace `{name}`"),
                    },
                }
            }
            (Phase::Planning | Phase::Unapproved, _) => match job.source_plan() {
                Some(plan) if job.phase == Phase::Planning => format!("its plan, {}", plan.id),
                Some(plan) => self.lack_of(job, &plan, workspace).await?,
                None => return Ok(None),
            },
            (Phase::Assigned { .. }, Some(at)) => {
                let runner = self.fleet().runner(at).await?;
                match runner.and_then(|runner| runner.record.launch.last_error) {
                    Some(error) => format!("{} to launch ({error})", at.id),
                    None => format!("{} to start", at.id),
                }
            }
            (Phase::Ready | Phase::Assigned { .. }, _) if job.pool.is_private() => {
                "a runner".into()
            }
            (Phase::Ready | Phase::Assigned { .. }, _) => self.wait_in(&job.pool).await?,
            (Phase::Leased(_) | Phase::Done(_), _) => return Ok(None),
        };
        Ok(Some(reason))
    }
}
