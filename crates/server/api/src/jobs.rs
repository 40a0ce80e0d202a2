//! Routes for uploads, and for submitting, reading and canceling jobs.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use tfleet_api_types::{
    CancelRequest, Download, JobFilter, JobRequest, JobView, LogPage, LogQuery, Page, PageQuery,
    PlanFormat, UploadAnswer, UploadRequest,
};
use tfleet_control::{Control, Submitted};
use tfleet_http::extract::{Body, IdempotencyKey, Path, Query, User};
use tfleet_http::{Answer, Refusal, Routes, routes};
use tfleet_types::JobId;

pub(crate) fn routes() -> Routes {
    routes![
        begin_upload,
        submit_job,
        list_jobs,
        show_job,
        read_log,
        download_plan,
        download_changed_files,
        cancel_job
    ]
}

pub(crate) fn accepted(Submitted { job, repeated }: Submitted) -> (StatusCode, Json<JobView>) {
    (if repeated { StatusCode::OK } else { StatusCode::ACCEPTED }, Json(job))
}

/// Get a URL to PUT a bundle or a state to.
#[utoipa::path(post, path = "/uploads", request_body = UploadRequest,
    responses((status = 200, description = "Where to upload", body = UploadAnswer)))]
async fn begin_upload(
    State(control): State<Arc<Control>>,
    User(user): User,
    Body(request): Body<UploadRequest>,
) -> Answer<UploadAnswer> {
    Ok(Json(control.states().begin_upload(&user, &request).await?))
}

/// Queue a job.
#[utoipa::path(post, path = "/jobs", request_body = JobRequest,
    params(("Idempotency-Key" = Option<String>, Header, description = "A repeat makes no second job")),
    responses(
        (status = 202, description = "Queued", body = JobView),
        (status = 200, description = "The job that this key made before", body = JobView)))]
async fn submit_job(
    State(control): State<Arc<Control>>,
    User(user): User,
    IdempotencyKey(key): IdempotencyKey,
    Body(request): Body<JobRequest>,
) -> Result<(StatusCode, Json<JobView>), Refusal> {
    Ok(accepted(control.jobs().submit_request(&user, &request, key.as_deref()).await?))
}

/// List jobs, newest first.
#[utoipa::path(get, path = "/jobs", params(JobFilter, PageQuery),
    responses((status = 200, description = "A page of jobs", body = Page<JobView>)))]
async fn list_jobs(
    State(control): State<Arc<Control>>,
    User(user): User,
    Query(filter): Query<JobFilter>,
    Query(page): Query<PageQuery>,
) -> Answer<Page<JobView>> {
    Ok(Json(control.jobs().list_jobs(&user, &filter, &page).await?))
}

/// Show a job with its results.
#[utoipa::path(get, path = "/jobs/{id}", params(("id" = JobId, Path)),
    responses((status = 200, description = "The job", body = JobView)))]
async fn show_job(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(id): Path<JobId>,
) -> Answer<JobView> {
    Ok(Json(control.jobs().show_job(&user, &id).await?))
}

/// Follow a job and its log.
#[utoipa::path(get, path = "/jobs/{id}/logs", params(("id" = JobId, Path), LogQuery),
    responses((status = 200, description = "The job and its unread log chunks", body = LogPage)))]
async fn read_log(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(id): Path<JobId>,
    Query(query): Query<LogQuery>,
) -> Answer<LogPage> {
    Ok(Json(control.jobs().read_log(&user, &id, &query).await?))
}

/// Get a URL for a job's plan.
#[utoipa::path(get, path = "/jobs/{id}/plan/{format}",
    params(("id" = JobId, Path), ("format" = PlanFormat, Path)),
    responses((status = 200, description = "Where to download", body = Download)))]
async fn download_plan(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path((id, format)): Path<(JobId, PlanFormat)>,
) -> Answer<Download> {
    Ok(Json(control.jobs().download_plan(&user, &id, format).await?))
}

/// Get a URL for the archive of the files that an apply wrote or removed.
#[utoipa::path(get, path = "/jobs/{id}/files", params(("id" = JobId, Path)),
    responses((status = 200, description = "Where to download", body = Download)))]
async fn download_changed_files(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(id): Path<JobId>,
) -> Answer<Download> {
    Ok(Json(control.jobs().download_changed_files(&user, &id).await?))
}

/// Cancel a job.
#[utoipa::path(post, path = "/jobs/{id}/cancel", params(("id" = JobId, Path)),
    request_body = CancelRequest,
    responses((status = 200, description = "The job, which may still be stopping", body = JobView)))]
async fn cancel_job(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(id): Path<JobId>,
    Body(request): Body<CancelRequest>,
) -> Answer<JobView> {
    Ok(Json(control.jobs().cancel_job(&user, &id, request.force).await?))
}
