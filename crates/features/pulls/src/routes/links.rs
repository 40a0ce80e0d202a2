//! Serves a full plan or log to anyone who can read the comment or status that links to it.

use axum::extract::rejection::{PathRejection, QueryRejection};
use axum::extract::{Path, Query, State};
use axum::http::header;
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;
use tfleet_api_types::PlanFormat;
use tfleet_control::{Error, Result};
use tfleet_http::{Refusal, routes};
use tfleet_types::{
    Job, JobId, JobRef, JobStatus, Principal, Problem, ProblemCode, RepositoryName, Role, Secret,
};

use super::{RouteState, Routes};
use crate::limits::PAGE_BYTES;
use crate::pull_record::PullRecord;
use crate::subject::VcsSubject;

pub(super) fn routes() -> Routes {
    routes![open_link]
}

#[derive(Deserialize)]
struct Proof {
    key: Secret,
}

/// The masked diff of a pull request's plan, or else the end of its job's log.
#[utoipa::path(get, path = "/links/{repository}/{job}", security(()),
    params(
        ("repository" = RepositoryName, Path),
        ("job" = JobId, Path),
        ("key" = String, Query, description = "The key from the link, valid only for this job")),
    responses(
        (status = 200, description = "Plain text", body = String),
        (status = 303, description = "Where to download a large diff")))]
async fn open_link(
    State(parts): State<RouteState>,
    path: Result<Path<(RepositoryName, JobId)>, PathRejection>,
    proof: Result<Query<Proof>, QueryRejection>,
) -> Result<Response, Refusal> {
    let mut job = None;
    if let (Ok(Path((repository, id))), Ok(Query(Proof { key }))) = (path, proof) {
        job = parts.linked_job(&repository, id, &key).await?;
    }
    let refusal =
        || Problem::new(ProblemCode::Unauthenticated, "the link is wrong, or has expired");
    let page = parts.page(&job.ok_or_else(refusal)?).await?;
    let headers = [
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::HeaderName::from_static("x-robots-tag"), "noindex"),
    ];
    Ok((headers, page).into_response())
}

impl RouteState {
    async fn linked_job(
        &self,
        name: &RepositoryName,
        id: JobId,
        key: &Secret,
    ) -> Result<Option<Job>> {
        let (db, repository) = (&self.pulls.db, self.control.config().repository(name));
        let Some(team) = repository.map(|it| it.team.clone()) else { return Ok(None) };
        let Some(job) = db.job(&JobRef { team, id }).await? else { return Ok(None) };
        let Some(subject) = job.subject().and_then(|it| VcsSubject::parse(it)) else {
            return Ok(None);
        };
        let pull_record = db.get::<PullRecord>(&subject).await?;
        Ok(pull_record
            .is_some_and(|pull_record| pull_record.link_key(&job.id) == *key)
            .then_some(job))
    }

    async fn page(&self, job: &Job) -> Result<Response> {
        let diff =
            job.artifacts.plan_diff.as_ref().filter(|_| job.status() == JobStatus::Succeeded);
        let Some(diff) = diff else {
            let log = self.control.jobs().read_log_end(job, PAGE_BYTES).await?;
            let (operation, status) = (job.spec.kind.operation().as_str(), job.status().as_str());
            let error = job.ending().and_then(|ending| ending.error.as_ref());
            let error = error.map(|problem| format!(": {problem}")).unwrap_or_default();
            return Ok(format!("{} ({operation}) {status}{error}\n\n{log}", job.id).into_response());
        };
        match self.control.jobs().read_artifact(job, diff, PAGE_BYTES).await {
            Err(Error::Refused(_)) => {
                let reader = Principal::new(job.team.clone(), "link", Role::Viewer);
                let download =
                    self.control.jobs().download_plan(&reader, &job.id, PlanFormat::Diff).await?;
                Ok(Redirect::to(&download.from.url).into_response())
            }
            diff => {
                let diff = diff?.ok_or_else(|| Problem::not_found("the plan has expired"))?;
                Ok(String::from_utf8_lossy(&diff).into_owned().into_response())
            }
        }
    }
}
