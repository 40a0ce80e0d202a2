//! Short-lived URLs for blobs, and the routes that honour them.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Router, routing};
use futures_util::StreamExt;
use hmac::{Hmac, KeyInit, Mac};
use serde::Deserialize;
use sha2::Sha256;
use tempfile::NamedTempFile;
use tfleet_model::wire::{BlobUrl, Content};
use tfleet_model::{Digest, Hasher};
use tfleet_ports::{BlobError, BlobKey, URL_LIFETIME};
use tokio::io::AsyncWriteExt;
use tokio_util::io::ReaderStream;

use super::{FileBlobs, STAGING};
use crate::durable::if_found;

const STALLED_AFTER: Duration = Duration::from_secs(60);

/// What a URL allows: with a hash and a size, an upload; without, a download.
#[derive(Deserialize)]
struct Grant {
    expires: u64,
    sha256: Option<Digest>,
    size: Option<u64>,
    signature: String,
}

type Refusal = (StatusCode, String);

fn refuse(status: StatusCode, why: impl ToString) -> Refusal {
    (status, why.to_string())
}

fn broken(error: impl ToString) -> Refusal {
    refuse(StatusCode::SERVICE_UNAVAILABLE, error)
}

fn unsigned_url(key: &BlobKey, expires: u64, upload: Option<&Content>) -> String {
    let content = upload.map(|content| format!("&sha256={}&size={}", content.digest, content.size));
    format!("blobs/{key}?expires={expires}{}", content.unwrap_or_default())
}

impl FileBlobs {
    pub fn routes(&self) -> Router {
        Router::new()
            .route("/blobs/{*key}", routing::get(download).put(upload))
            .with_state(self.clone())
    }

    fn mac(&self, url: &str) -> Hmac<Sha256> {
        let mac = Hmac::new_from_slice(self.url_key.expose().as_bytes());
        Mac::chain_update(mac.expect("HMAC takes a key of any length"), url)
    }

    /// Relative, so that it holds under whatever name the caller knows the server by.
    pub(super) fn url(&self, key: &BlobKey, upload: Option<&Content>) -> BlobUrl {
        let url = unsigned_url(key, (self.clock.now() + URL_LIFETIME).as_millis(), upload);
        let signature = hex::encode(self.mac(&url).finalize().into_bytes());
        BlobUrl { url: format!("{url}&signature={signature}"), headers: BTreeMap::new() }
    }

    fn verify(&self, key: String, grant: Grant) -> Result<(BlobKey, Option<Content>), Refusal> {
        let key = BlobKey::new(key).map_err(|error| refuse(StatusCode::BAD_REQUEST, error))?;
        let upload = grant.sha256.zip(grant.size).map(|(digest, size)| Content { digest, size });
        let mac = self.mac(&unsigned_url(&key, grant.expires, upload.as_ref()));
        if mac.verify_slice(&hex::decode(grant.signature).unwrap_or_default()).is_err() {
            return Err(refuse(StatusCode::FORBIDDEN, "the URL's signature is wrong"));
        }
        if self.clock.now().as_millis() > grant.expires {
            return Err(refuse(StatusCode::FORBIDDEN, "the URL has expired"));
        }
        Ok((key, upload))
    }
}

async fn download(
    State(blobs): State<FileBlobs>,
    Path(key): Path<String>,
    Query(grant): Query<Grant>,
) -> Result<Response, Refusal> {
    let (key, None) = blobs.verify(key, grant)? else {
        return Err(refuse(StatusCode::FORBIDDEN, "the URL is for an upload"));
    };
    let file = if_found(tokio::fs::File::open(blobs.root.join(key.as_str())).await);
    let file =
        file.map_err(broken)?.ok_or_else(|| refuse(StatusCode::NOT_FOUND, "no such blob"))?;
    let size = file.metadata().await.map_err(broken)?.len();
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_LENGTH, size.to_string()),
    ];
    Ok((headers, Body::from_stream(ReaderStream::with_capacity(file, 128 * 1024))).into_response())
}

async fn upload(
    State(blobs): State<FileBlobs>,
    Path(key): Path<String>,
    Query(grant): Query<Grant>,
    body: Body,
) -> Result<StatusCode, Refusal> {
    let (key, Some(content)) = blobs.verify(key, grant)? else {
        return Err(refuse(StatusCode::FORBIDDEN, "the URL is for a download"));
    };
    let mismatch = || refuse(StatusCode::BAD_REQUEST, "the body is not what the URL was made for");
    let staged = NamedTempFile::new_in(blobs.root.join(STAGING)).map_err(broken)?;
    let mut file = tokio::fs::File::from_std(staged.reopen().map_err(broken)?);
    let (mut pieces, mut hasher, mut size) = (body.into_data_stream(), Hasher::default(), 0);
    let stalled = |_| refuse(StatusCode::REQUEST_TIMEOUT, "the upload stalled");
    while let Some(piece) =
        tokio::time::timeout(STALLED_AFTER, pieces.next()).await.map_err(stalled)?
    {
        let piece = piece.map_err(|error| refuse(StatusCode::BAD_REQUEST, error))?;
        size += piece.len() as u64;
        if size > content.size {
            return Err(mismatch());
        }
        hasher.update(&piece);
        file.write_all(&piece).await.map_err(broken)?;
    }
    file.flush().await.map_err(broken)?;
    if (Content { digest: hasher.finish(), size }) != content {
        return Err(mismatch());
    }
    match blobs.keep(&key, staged, content.digest).await {
        Ok(()) => Ok(StatusCode::OK),
        Err(taken @ BlobError::Taken(_)) => Err(refuse(StatusCode::PRECONDITION_FAILED, taken)),
        Err(error) => Err(broken(error)),
    }
}
