//! Routes that manage the keys of external runners, and routes that accept those keys.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use tfleet_api_types::{
    Departure, Enrol, Enrolled, IssuedKey, KeyRequest, KeyView, Revoked, RunnerDirective,
    SalvageUpload, UploadAnswer,
};
use tfleet_control::Control;
use tfleet_http::extract::{Body, IdempotencyKey, Key, Path, User};
use tfleet_http::{Answer, Routes, routes};
use tfleet_types::{RunnerId, TeamName, TokenId};

pub(crate) fn routes() -> Routes {
    routes![
        list_keys,
        create_key,
        revoke_key,
        enrol,
        runner_directive,
        dismiss,
        salvage_upload,
        depart
    ]
}

/// List the keys of a team's external runners.
#[utoipa::path(get, path = "/teams/{team}/keys", params(("team" = TeamName, Path)),
    responses((status = 200, description = "The keys", body = Vec<KeyView>)))]
async fn list_keys(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(team): Path<TeamName>,
) -> Answer<Vec<KeyView>> {
    Ok(Json(control.identity().list_keys(&user, &team).await?))
}

/// Create a runner key for an external pool.
#[utoipa::path(post, path = "/teams/{team}/keys", request_body = KeyRequest,
    params(
        ("team" = TeamName, Path),
        ("Idempotency-Key" = Option<String>, Header, description = "A repeat gets the same key")),
    responses((status = 200, description = "The key", body = IssuedKey)))]
async fn create_key(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path(team): Path<TeamName>,
    IdempotencyKey(once): IdempotencyKey,
    Body(request): Body<KeyRequest>,
) -> Answer<IssuedKey> {
    Ok(Json(control.identity().create_key(&user, &team, &request, once.as_deref()).await?))
}

/// Revoke a key, and end its runners.
#[utoipa::path(post, path = "/teams/{team}/keys/{key}/revoke",
    params(("team" = TeamName, Path), ("key" = TokenId, Path)),
    responses((status = 200, description = "It opens nothing now", body = Revoked)))]
async fn revoke_key(
    State(control): State<Arc<Control>>,
    User(user): User,
    Path((team, key)): Path<(TeamName, TokenId)>,
) -> Answer<Revoked> {
    Ok(Json(Revoked { revoked: control.identity().revoke_key(&user, &team, &key).await? }))
}

/// Enrol an external runner for one job, with a runner key.
#[utoipa::path(post, path = "/agent/external", request_body = Enrol,
    responses((status = 200, description = "What to start an agent with", body = Enrolled)))]
async fn enrol(
    State(control): State<Arc<Control>>,
    Key(key): Key,
    Body(request): Body<Enrol>,
) -> Answer<Enrolled> {
    Ok(Json(control.agents().enrol(key, &request).await?))
}

/// Ask whether to kill a runner whose agent cannot ask for itself.
#[utoipa::path(get, path = "/agent/external/{runner}/order", params(("runner" = RunnerId, Path)),
    responses((status = 200, description = "What to do", body = RunnerDirective)))]
async fn runner_directive(
    State(control): State<Arc<Control>>,
    Key(key): Key,
    Path(runner): Path<RunnerId>,
) -> Answer<RunnerDirective> {
    Ok(Json(control.agents().runner_directive(&key, &runner).await?))
}

/// Withdraw an enrolled runner, unless it has been given a job.
#[utoipa::path(post, path = "/agent/external/{runner}/dismiss", params(("runner" = RunnerId, Path)),
    responses((status = 200, description = "It gets no job from now on")))]
async fn dismiss(
    State(control): State<Arc<Control>>,
    Key(key): Key,
    Path(runner): Path<RunnerId>,
) -> Answer<()> {
    Ok(Json(control.agents().dismiss(&key, &runner).await?))
}

/// Get a URL to upload a file salvaged from a dead agent.
#[utoipa::path(post, path = "/agent/external/{runner}/uploads", params(("runner" = RunnerId, Path)),
    request_body = SalvageUpload,
    responses((status = 200, description = "Where to upload", body = UploadAnswer)))]
async fn salvage_upload(
    State(control): State<Arc<Control>>,
    Key(key): Key,
    Path(runner): Path<RunnerId>,
    Body(upload): Body<SalvageUpload>,
) -> Answer<UploadAnswer> {
    Ok(Json(control.agents().salvage_upload(&key, &runner, &upload).await?))
}

/// Confirm that a runner is dead.
#[utoipa::path(post, path = "/agent/external/{runner}/depart", params(("runner" = RunnerId, Path)),
    request_body = Departure, responses((status = 200, description = "Its job is settled")))]
async fn depart(
    State(control): State<Arc<Control>>,
    Key(key): Key,
    Path(runner): Path<RunnerId>,
    Body(departure): Body<Departure>,
) -> Answer<()> {
    Ok(Json(control.agents().depart(&key, &runner, &departure).await?))
}
