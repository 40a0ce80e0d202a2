//! Short-lived URLs for blobs, and the routes that honour them.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, routing};
use bytes::Bytes;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt, stream};
use hmac::{Hmac, KeyInit, Mac};
use serde::Deserialize;
use sha2::Sha256;
use tfleet_api_types::{BlobUrl, Content, ErrorBody};
use tfleet_ports::{BlobError, BlobKey, Blobs, Clock, URL_LIFETIME};
use tfleet_types::{Digest, Hasher, Secret, limits};

const STALLED_AFTER: Duration = Duration::from_secs(60);

/// What a URL allows.
pub enum Allowed {
    Download,
    Upload(Content),
    OpenUpload { limit: u64 },
}

/// A URL's query.
#[derive(Deserialize)]
struct Grant {
    expires: u64,
    sha256: Option<Digest>,
    size: Option<u64>,
    signature: String,
}

/// Why a transfer failed.
pub struct Refusal(StatusCode, String);

fn refuse(status: StatusCode, why: impl ToString) -> Refusal {
    Refusal(status, why.to_string())
}

impl Refusal {
    pub fn unavailable(error: impl ToString) -> Self {
        refuse(StatusCode::SERVICE_UNAVAILABLE, error)
    }
}

impl From<BlobError> for Refusal {
    fn from(error: BlobError) -> Self {
        match error {
            BlobError::Taken(_) => refuse(StatusCode::PRECONDITION_FAILED, error),
            _ => Self::unavailable(error),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (self.0, self.1).into_response()
    }
}

pub type Pieces<E> = BoxStream<'static, Result<Bytes, E>>;

/// Blobs whose URLs lead to the server itself.
#[async_trait]
pub trait ServedBlobs: Blobs {
    fn urls(&self) -> &Urls;

    /// The blob's size and content.
    async fn read(&self, key: &BlobKey) -> Result<Option<(u64, Pieces<io::Error>)>, BlobError>;

    /// `pieces` ends with an error unless it is exactly `content`. Nothing may then be stored.
    async fn write(
        &self,
        key: &BlobKey,
        content: &Content,
        pieces: Pieces<Refusal>,
    ) -> Result<(), Refusal>;
}

pub fn blob_routes(blobs: Arc<dyn ServedBlobs>) -> Router {
    Router::new().route("/blobs/{*key}", routing::get(download).put(upload)).with_state(blobs)
}

/// Signs and verifies URLs.
#[derive(Clone)]
pub struct Urls {
    pub key: Secret,
    pub clock: Arc<dyn Clock>,
}

fn unsigned_url(key: &BlobKey, expires: u64, allowed: &Allowed) -> String {
    let content = match allowed {
        Allowed::Download => String::new(),
        Allowed::Upload(Content { digest, size }) => format!("&sha256={digest}&size={size}"),
        Allowed::OpenUpload { limit } => format!("&size={limit}"),
    };
    format!("blobs/{key}?expires={expires}{content}")
}

impl Urls {
    fn mac(&self, url: &str) -> Hmac<Sha256> {
        let mac = Hmac::new_from_slice(self.key.expose().as_bytes());
        Mac::chain_update(mac.expect("HMAC takes a key of any length"), url)
    }

    /// The URL is relative, so that it works under any host name that the caller uses.
    pub fn url(&self, key: &BlobKey, allowed: &Allowed) -> BlobUrl {
        let url = unsigned_url(key, (self.clock.now() + URL_LIFETIME).as_millis(), allowed);
        let signature = hex::encode(self.mac(&url).finalize().into_bytes());
        BlobUrl { url: format!("{url}&signature={signature}"), headers: BTreeMap::new() }
    }

    fn verify(&self, key: String, grant: Grant) -> Result<(BlobKey, Allowed), Refusal> {
        let key = BlobKey::new(key).map_err(|error| refuse(StatusCode::BAD_REQUEST, error))?;
        let allowed = match (grant.sha256, grant.size) {
            (Some(digest), Some(size)) => Allowed::Upload(Content { digest, size }),
            (None, Some(limit)) => Allowed::OpenUpload { limit },
            (_, None) => Allowed::Download,
        };
        let mac = self.mac(&unsigned_url(&key, grant.expires, &allowed));
        if mac.verify_slice(&hex::decode(grant.signature).unwrap_or_default()).is_err() {
            return Err(refuse(StatusCode::FORBIDDEN, "the URL's signature is wrong"));
        }
        if self.clock.now().as_millis() > grant.expires {
            return Err(refuse(StatusCode::FORBIDDEN, "the URL has expired"));
        }
        Ok((key, allowed))
    }
}

async fn download(
    State(blobs): State<Arc<dyn ServedBlobs>>,
    Path(key): Path<String>,
    Query(grant): Query<Grant>,
) -> Result<Response, Refusal> {
    let (key, Allowed::Download) = blobs.urls().verify(key, grant)? else {
        return Err(refuse(StatusCode::FORBIDDEN, "the URL is for an upload"));
    };
    let (size, pieces) = match blobs.read(&key).await {
        Err(BlobError::Damaged(key)) => {
            return Ok((
                StatusCode::INTERNAL_SERVER_ERROR,
                Json(ErrorBody { error: key.damaged() }),
            )
                .into_response());
        }
        found => {
            found?.ok_or_else(|| refuse(StatusCode::NOT_FOUND, format!("{key} is missing")))?
        }
    };
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_LENGTH, size.to_string()),
    ];
    Ok((headers, Body::from_stream(pieces)).into_response())
}

async fn upload(
    State(blobs): State<Arc<dyn ServedBlobs>>,
    Path(key): Path<String>,
    Query(grant): Query<Grant>,
    body: Body,
) -> Result<(), Refusal> {
    match blobs.urls().verify(key, grant)? {
        (_, Allowed::Download) => Err(refuse(StatusCode::FORBIDDEN, "the URL is for a download")),
        (key, Allowed::OpenUpload { limit }) => {
            Ok(blobs.put(&key, gather(pieces_of(body), limit).await?).await?)
        }
        (key, Allowed::Upload(content)) => {
            blobs.write(&key, &content, checked(pieces_of(body), content.clone())).await
        }
    }
}

fn pieces_of(body: Body) -> Pieces<Refusal> {
    let next = async |mut pieces: axum::body::BodyDataStream| {
        let piece = tokio::time::timeout(STALLED_AFTER, pieces.next()).await;
        let piece = piece.map_err(|_| refuse(StatusCode::REQUEST_TIMEOUT, "the upload stalled"))?;
        Ok(piece
            .transpose()
            .map_err(|error| refuse(StatusCode::BAD_REQUEST, error))?
            .map(|it| (it, pieces)))
    };
    stream::try_unfold(body.into_data_stream(), next).boxed()
}

fn checked(pieces: Pieces<Refusal>, content: Content) -> Pieces<Refusal> {
    let next = async |(mut pieces, mut hasher, mut left): (Pieces<Refusal>, Hasher, Content)| {
        let mismatch =
            || refuse(StatusCode::BAD_REQUEST, "the body is not what the URL was made for");
        let Some(piece) = pieces.try_next().await? else {
            return if left.size == 0 && hasher.finish() == left.digest {
                Ok(None)
            } else {
                Err(mismatch())
            };
        };
        left.size = left.size.checked_sub(piece.len() as u64).ok_or_else(mismatch)?;
        hasher.update(&piece);
        Ok(Some((piece, (pieces, hasher, left))))
    };
    stream::try_unfold((pieces, Hasher::default(), content), next).boxed()
}

/// Reads a whole upload into memory.
pub async fn gather(mut pieces: Pieces<Refusal>, limit: u64) -> Result<Bytes, Refusal> {
    let mut whole = Vec::new();
    while let Some(piece) = pieces.try_next().await? {
        whole.extend_from_slice(&piece);
        limits::check("the upload", whole.len() as u64, limit)
            .map_err(|problem| refuse(StatusCode::PAYLOAD_TOO_LARGE, problem))?;
    }
    Ok(whole.into())
}
