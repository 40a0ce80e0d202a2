//! The agent's routes. They take launch, runner or job tokens, never a user's token.

use std::sync::Arc;
use tfleet_api_types::Permit;

use axum::Json;
use axum::extract::State;
use axum::response::Redirect;
use tfleet_api_types::{
    CacheAnswer, CacheUpload, Checkpoint, Claim, CredentialsRequest, Download, Heartbeat,
    HeartbeatAnswer, JobDownload, JobUpload, PermitRequest, ProgressUpdate, Register, Registered,
    Report, UploadAnswer,
};
use tfleet_control::Control;
use tfleet_http::extract::{Body, Launch, Lease, Path, Runner, read_body};
use tfleet_http::{Answer, Refusal, Routes, routes};
use tfleet_types::{CacheQuery, Credentials, Digest, limits};

pub(crate) fn routes() -> Routes {
    routes![
        program,
        boot_failure,
        register,
        claim,
        heartbeat,
        credentials,
        job_download,
        job_upload,
        cache_download,
        cache_upload,
        progress,
        permit,
        checkpoint,
        finish
    ]
}

/// Download the agent, with a launch token.
#[utoipa::path(get, path = "/agent/program/{sha256}", params(("sha256" = Digest, Path)),
    responses((status = 307, description = "To a URL that needs no token")))]
async fn program(
    State(control): State<Arc<Control>>,
    Launch(launch): Launch,
    Path(digest): Path<Digest>,
) -> Result<Redirect, Refusal> {
    Ok(Redirect::temporary(&control.agents().agent_program(&launch, &digest).await?.url))
}

/// Report why the machine cannot start its agent, with a launch token. The body is plain text,
/// since a shell script sends it.
#[utoipa::path(post, path = "/agent/boot-failure",
    request_body(content = String, content_type = "text/plain"),
    responses((status = 200, description = "Recorded")))]
async fn boot_failure(
    State(control): State<Arc<Control>>,
    Launch(launch): Launch,
    body: axum::body::Body,
) -> Answer<()> {
    let cause = read_body(body, limits::BOOT_FAILURE_BYTES).await?;
    Ok(Json(control.agents().fail_boot(&launch, &String::from_utf8_lossy(&cause)).await?))
}

/// Exchange a launch token for a runner token.
#[utoipa::path(post, path = "/agent/register", request_body = Register,
    responses((status = 200, description = "Registered", body = Registered)))]
async fn register(
    State(control): State<Arc<Control>>,
    Launch(launch): Launch,
    Body(request): Body<Register>,
) -> Answer<Registered> {
    Ok(Json(control.agents().register(launch, &request).await?))
}

/// Ask for a job, with a runner token.
#[utoipa::path(post, path = "/agent/claim",
    responses((status = 200, description = "What to do next", body = Claim)))]
async fn claim(State(control): State<Arc<Control>>, Runner(runner): Runner) -> Answer<Claim> {
    Ok(Json(control.agents().claim(&runner).await?))
}

/// Renew the job's lease.
#[utoipa::path(post, path = "/agent/heartbeat", request_body = Heartbeat,
    responses((status = 200, description = "Renewed", body = HeartbeatAnswer)))]
async fn heartbeat(
    State(control): State<Arc<Control>>,
    Lease(lease): Lease,
    Body(beat): Body<Heartbeat>,
) -> Answer<HeartbeatAnswer> {
    Ok(Json(control.agents().heartbeat(&lease, &beat).await?))
}

/// Get new credentials for one of the job's roles.
#[utoipa::path(post, path = "/agent/credentials", request_body = CredentialsRequest,
    responses((status = 200, description = "Good for an hour", body = Credentials)))]
async fn credentials(
    State(control): State<Arc<Control>>,
    Lease(lease): Lease,
    Body(request): Body<CredentialsRequest>,
) -> Answer<Credentials> {
    Ok(Json(control.agents().credentials(&lease, &request).await?))
}

/// Get a URL for the job's source or state.
#[utoipa::path(post, path = "/agent/downloads", request_body = JobDownload,
    responses((status = 200, description = "Where to download", body = Download)))]
async fn job_download(
    State(control): State<Arc<Control>>,
    Lease(lease): Lease,
    Body(wanted): Body<JobDownload>,
) -> Answer<Download> {
    Ok(Json(control.agents().job_download(&lease, wanted).await?))
}

/// Get a URL to PUT a log chunk, a plan or a state to.
#[utoipa::path(post, path = "/agent/uploads", request_body = JobUpload,
    responses((status = 200, description = "Where to upload", body = UploadAnswer)))]
async fn job_upload(
    State(control): State<Arc<Control>>,
    Lease(lease): Lease,
    Body(upload): Body<JobUpload>,
) -> Answer<UploadAnswer> {
    Ok(Json(control.agents().job_upload(&lease, &upload).await?))
}

/// Get a URL for an engine, a provider or modules, if the team's cache has them.
#[utoipa::path(post, path = "/agent/cache/downloads", request_body = CacheQuery,
    responses((status = 200, description = "Where to download", body = CacheAnswer)))]
async fn cache_download(
    State(control): State<Arc<Control>>,
    Lease(lease): Lease,
    Body(wanted): Body<CacheQuery>,
) -> Answer<CacheAnswer> {
    Ok(Json(control.agents().cache_download(&lease, &wanted).await?))
}

/// Get a URL to PUT an archive to, for the team's cache.
#[utoipa::path(post, path = "/agent/cache/uploads", request_body = CacheUpload,
    responses((status = 200, description = "Where to upload", body = UploadAnswer)))]
async fn cache_upload(
    State(control): State<Arc<Control>>,
    Lease(lease): Lease,
    Body(upload): Body<CacheUpload>,
) -> Answer<UploadAnswer> {
    Ok(Json(control.agents().cache_upload(&lease, &upload).await?))
}

/// Record stages and uploaded log chunks.
#[utoipa::path(post, path = "/agent/progress", request_body = ProgressUpdate,
    responses((status = 200, description = "Recorded")))]
async fn progress(
    State(control): State<Arc<Control>>,
    Lease(lease): Lease,
    Body(update): Body<ProgressUpdate>,
) -> Answer<()> {
    Ok(Json(control.agents().report_progress(&lease, &update).await?))
}

/// Ask the server to permit the apply.
#[utoipa::path(post, path = "/agent/leave", request_body = PermitRequest,
    responses((status = 200, description = "Granted", body = Permit)))]
async fn permit(
    State(control): State<Arc<Control>>,
    Lease(lease): Lease,
    Body(request): Body<PermitRequest>,
) -> Answer<Permit> {
    Ok(Json(control.agents().grant_permit(&lease, &request).await?))
}

/// Record an uploaded state during an apply.
#[utoipa::path(post, path = "/agent/checkpoint", request_body = Checkpoint,
    responses((status = 200, description = "Recorded")))]
async fn checkpoint(
    State(control): State<Arc<Control>>,
    Lease(lease): Lease,
    Body(checkpoint): Body<Checkpoint>,
) -> Answer<()> {
    Ok(Json(control.agents().checkpoint(&lease, &checkpoint).await?))
}

/// Report the job's outcome, which ends the job.
#[utoipa::path(post, path = "/agent/finish", request_body = Report,
    responses((status = 200, description = "Recorded")))]
async fn finish(
    State(control): State<Arc<Control>>,
    Lease(lease): Lease,
    Body(report): Body<Report>,
) -> Answer<()> {
    Ok(Json(control.agents().finish(&lease, &report).await?))
}
