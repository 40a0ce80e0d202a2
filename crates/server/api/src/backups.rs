//! Routes for backing up and restoring the whole fleet.

use axum::Json;
use axum::extract::State;
use std::sync::Arc;
use tfleet_api_types::{BackupOffer, BlobUrl, FleetSecrets, RawRecord, RestoredBlob, UploadAnswer};
use tfleet_control::Control;
use tfleet_http::extract::{Body, User};
use tfleet_http::{Answer, Routes, routes};
use tfleet_types::SecretName;

pub(crate) fn routes() -> Routes {
    routes![begin_backup, backup_urls, begin_restore, restore_blob, restore_records, finish_restore]
}

/// Begin a backup of the whole fleet.
#[utoipa::path(post, path = "/backup",
    responses((status = 200, description = "Its records and secrets", body = BackupOffer)))]
async fn begin_backup(
    State(control): State<Arc<Control>>,
    User(user): User,
) -> Answer<BackupOffer> {
    Ok(Json(control.storage().begin_backup(&user).await?))
}

/// Get the URLs of some blobs of a backup.
#[utoipa::path(post, path = "/backup/blobs", request_body = Vec<String>,
    responses((status = 200, description = "One for each key", body = Vec<BlobUrl>)))]
async fn backup_urls(
    State(control): State<Arc<Control>>,
    User(user): User,
    Body(keys): Body<Vec<String>>,
) -> Answer<Vec<BlobUrl>> {
    Ok(Json(control.storage().backup_urls(&user, &keys).await?))
}

/// Begin to restore a backup into a new fleet, with its secrets.
#[utoipa::path(post, path = "/restore", request_body = FleetSecrets,
    responses((status = 200, description = "The secrets that were not stored", body = Vec<SecretName>)))]
async fn begin_restore(
    State(control): State<Arc<Control>>,
    User(user): User,
    Body(secrets): Body<FleetSecrets>,
) -> Answer<Vec<SecretName>> {
    Ok(Json(control.storage().begin_restore(&user, &secrets).await?))
}

/// Restore one blob.
#[utoipa::path(post, path = "/restore/blobs", request_body = RestoredBlob,
    responses((status = 200, description = "Where to upload it", body = UploadAnswer)))]
async fn restore_blob(
    State(control): State<Arc<Control>>,
    User(user): User,
    Body(blob): Body<RestoredBlob>,
) -> Answer<UploadAnswer> {
    Ok(Json(control.storage().restore_blob(&user, &blob).await?))
}

/// Restore up to 25 records.
#[utoipa::path(post, path = "/restore/records", request_body = Vec<RawRecord>,
    responses((status = 200, description = "They are stored")))]
async fn restore_records(
    State(control): State<Arc<Control>>,
    User(user): User,
    Body(records): Body<Vec<RawRecord>>,
) -> Answer<()> {
    Ok(Json(control.storage().restore_records(&user, records).await?))
}

/// End a restore.
#[utoipa::path(post, path = "/restore/finish",
    responses((status = 200, description = "The fleet works again")))]
async fn finish_restore(State(control): State<Arc<Control>>, User(user): User) -> Answer<()> {
    Ok(Json(control.storage().finish_restore(&user).await?))
}
