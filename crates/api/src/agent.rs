//! The agent's routes. They take the fleet's own tokens, never a user's.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use tfleet_control::Control;
use tfleet_model::wire::{
    Checkpoint, Claim, Download, Heartbeat, HeartbeatAnswer, JobDownload, JobUpload, LeaveRequest,
    ProgressUpdate, Register, Registered, Report, UploadAnswer,
};
use utoipa_axum::routes;

use crate::extract::{Body, Launch, Lease, Runner};
use crate::{Answer, Routes};

pub(crate) fn routes() -> Routes {
    Routes::default()
        .routes(routes!(register))
        .routes(routes!(claim))
        .routes(routes!(heartbeat))
        .routes(routes!(job_download))
        .routes(routes!(job_upload))
        .routes(routes!(progress))
        .routes(routes!(leave))
        .routes(routes!(checkpoint))
        .routes(routes!(finish))
}

/// Trade a launch token for a runner token.
#[utoipa::path(post, path = "/agent/register", request_body = Register,
    responses((status = 200, description = "Registered", body = Registered)))]
async fn register(
    State(control): State<Arc<Control>>,
    Launch(launch): Launch,
    Body(request): Body<Register>,
) -> Answer<Registered> {
    Ok(Json(control.register(launch, &request).await?))
}

/// Ask for a job, with a runner token.
#[utoipa::path(post, path = "/agent/claim",
    responses((status = 200, description = "What to do next", body = Claim)))]
async fn claim(State(control): State<Arc<Control>>, Runner(runner): Runner) -> Answer<Claim> {
    Ok(Json(control.claim(&runner).await?))
}

/// Renew the lease.
#[utoipa::path(post, path = "/agent/heartbeat", request_body = Heartbeat,
    responses((status = 200, description = "Renewed", body = HeartbeatAnswer)))]
async fn heartbeat(
    State(control): State<Arc<Control>>,
    Lease(lease): Lease,
    Body(beat): Body<Heartbeat>,
) -> Answer<HeartbeatAnswer> {
    Ok(Json(control.heartbeat(&lease, &beat).await?))
}

/// Get a URL for the job's source or state.
#[utoipa::path(post, path = "/agent/downloads", request_body = JobDownload,
    responses((status = 200, description = "Where to download", body = Download)))]
async fn job_download(
    State(control): State<Arc<Control>>,
    Lease(lease): Lease,
    Body(wanted): Body<JobDownload>,
) -> Answer<Download> {
    Ok(Json(control.job_download(&lease, wanted).await?))
}

/// Get a URL to PUT a log chunk, a plan or a state to.
#[utoipa::path(post, path = "/agent/uploads", request_body = JobUpload,
    responses((status = 200, description = "Where to upload", body = UploadAnswer)))]
async fn job_upload(
    State(control): State<Arc<Control>>,
    Lease(lease): Lease,
    Body(upload): Body<JobUpload>,
) -> Answer<UploadAnswer> {
    Ok(Json(control.job_upload(&lease, &upload).await?))
}

/// Record stages and uploaded log chunks.
#[utoipa::path(post, path = "/agent/progress", request_body = ProgressUpdate,
    responses((status = 200, description = "Recorded")))]
async fn progress(
    State(control): State<Arc<Control>>,
    Lease(lease): Lease,
    Body(update): Body<ProgressUpdate>,
) -> Answer<()> {
    Ok(Json(control.report_progress(&lease, &update).await?))
}

/// Ask for leave to apply.
#[utoipa::path(post, path = "/agent/leave", request_body = LeaveRequest,
    responses((status = 200, description = "Granted")))]
async fn leave(
    State(control): State<Arc<Control>>,
    Lease(lease): Lease,
    Body(request): Body<LeaveRequest>,
) -> Answer<()> {
    Ok(Json(control.grant_leave(&lease, &request).await?))
}

/// Record an uploaded state during an apply.
#[utoipa::path(post, path = "/agent/checkpoint", request_body = Checkpoint,
    responses((status = 200, description = "Recorded")))]
async fn checkpoint(
    State(control): State<Arc<Control>>,
    Lease(lease): Lease,
    Body(checkpoint): Body<Checkpoint>,
) -> Answer<()> {
    Ok(Json(control.checkpoint(&lease, &checkpoint).await?))
}

/// End the job.
#[utoipa::path(post, path = "/agent/finish", request_body = Report,
    responses((status = 200, description = "Recorded")))]
async fn finish(
    State(control): State<Arc<Control>>,
    Lease(lease): Lease,
    Body(report): Body<Report>,
) -> Answer<()> {
    Ok(Json(control.finish(&lease, &report).await?))
}
