//! Short-lived URLs for blobs, and the routes that honour them.

use axum::body::{BodyDataStream, Bytes};
use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::time::Duration;
use tfleet_ports::Blobs;
use tfleet_types::limits;

use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::{Json, Router, routing};
use futures_util::{Stream, StreamExt, stream};
use hmac::{Hmac, KeyInit, Mac};
use serde::Deserialize;
use sha2::Sha256;
use tempfile::NamedTempFile;
use tfleet_api_types::{BlobUrl, Content, ErrorBody};
use tfleet_ports::{BlobError, BlobKey, URL_LIFETIME};
use tfleet_types::{Digest, Hasher};
use tokio::io::AsyncWriteExt;

use super::file::{self, BlobFile};
use super::{FileBlobs, STAGING};
use crate::durable::if_found;

const STALLED_AFTER: Duration = Duration::from_secs(60);
const PIECE_BYTES: u64 = 256 * 1024;

/// What a URL allows.
pub(super) enum Allowed {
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

type Refusal = (StatusCode, String);

fn refuse(status: StatusCode, why: impl ToString) -> Refusal {
    (status, why.to_string())
}

fn broken(error: impl ToString) -> Refusal {
    refuse(StatusCode::SERVICE_UNAVAILABLE, error)
}

fn unsigned_url(key: &BlobKey, expires: u64, allowed: &Allowed) -> String {
    let content = match allowed {
        Allowed::Download => String::new(),
        Allowed::Upload(Content { digest, size }) => format!("&sha256={digest}&size={size}"),
        Allowed::OpenUpload { limit } => format!("&size={limit}"),
    };
    format!("blobs/{key}?expires={expires}{content}")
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

    /// The URL is relative, so that it works under any host name that the caller uses.
    pub(super) fn url(&self, key: &BlobKey, allowed: &Allowed) -> BlobUrl {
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
    State(blobs): State<FileBlobs>,
    Path(key): Path<String>,
    Query(grant): Query<Grant>,
) -> Result<Response, Refusal> {
    let (key, Allowed::Download) = blobs.verify(key, grant)? else {
        return Err(refuse(StatusCode::FORBIDDEN, "the URL is for an upload"));
    };
    let file = match blobs.at(&key, |_, path| if_found(BlobFile::open(path))).await {
        Ok(Some(file)) => file,
        Ok(None) => return Err(refuse(StatusCode::NOT_FOUND, format!("{key} is missing"))),
        Err(BlobError::Damaged(key)) => {
            let body = Json(ErrorBody { error: key.damaged() });
            return Ok((StatusCode::INTERNAL_SERVER_ERROR, body).into_response());
        }
        Err(error) => return Err(broken(error)),
    };
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_LENGTH, file.content.size.to_string()),
    ];
    Ok((headers, Body::from_stream(pieces(file.into_reader().map_err(broken)?))).into_response())
}

fn pieces(reader: Box<dyn Read + Send>) -> impl Stream<Item = io::Result<Vec<u8>>> {
    stream::try_unfold(reader, async |mut reader| {
        tokio::task::spawn_blocking(move || {
            let mut piece = Vec::with_capacity(PIECE_BYTES as usize);
            let size = reader.by_ref().take(PIECE_BYTES).read_to_end(&mut piece)?;
            Ok((size > 0).then_some((piece, reader)))
        })
        .await?
    })
}

async fn upload(
    State(blobs): State<FileBlobs>,
    Path(key): Path<String>,
    Query(grant): Query<Grant>,
    body: Body,
) -> Result<StatusCode, Refusal> {
    let stored = match blobs.verify(key, grant)? {
        (_, Allowed::Download) => {
            return Err(refuse(StatusCode::FORBIDDEN, "the URL is for a download"));
        }
        (key, Allowed::OpenUpload { limit }) => {
            blobs.put(&key, receive_whole(body, limit).await?).await
        }
        (key, Allowed::Upload(content)) => {
            let staged = receive(&blobs, body, &content).await?;
            blobs.keep(&key, staged, content.digest).await
        }
    };
    match stored {
        Ok(()) => Ok(StatusCode::OK),
        Err(taken @ BlobError::Taken(_)) => Err(refuse(StatusCode::PRECONDITION_FAILED, taken)),
        Err(error) => Err(broken(error)),
    }
}

async fn next_piece(pieces: &mut BodyDataStream) -> Result<Option<Bytes>, Refusal> {
    let piece = tokio::time::timeout(STALLED_AFTER, pieces.next()).await;
    let piece = piece.map_err(|_| refuse(StatusCode::REQUEST_TIMEOUT, "the upload stalled"))?;
    piece.transpose().map_err(|error| refuse(StatusCode::BAD_REQUEST, error))
}

/// A blob's file begins with its hash, so an upload that names none is gathered in memory.
async fn receive_whole(body: Body, limit: u64) -> Result<Bytes, Refusal> {
    let (mut pieces, mut whole) = (body.into_data_stream(), Vec::new());
    while let Some(piece) = next_piece(&mut pieces).await? {
        whole.extend_from_slice(&piece);
        limits::check("the upload", whole.len() as u64, limit)
            .map_err(|problem| refuse(StatusCode::PAYLOAD_TOO_LARGE, problem))?;
    }
    Ok(whole.into())
}

async fn receive(
    blobs: &FileBlobs,
    body: Body,
    content: &Content,
) -> Result<NamedTempFile, Refusal> {
    let mismatch = || refuse(StatusCode::BAD_REQUEST, "the body is not what the URL was made for");
    let staged = NamedTempFile::new_in(blobs.root.join(STAGING)).map_err(broken)?;
    let mut file = tokio::fs::File::from_std(staged.reopen().map_err(broken)?);
    let (mut pieces, mut hasher, mut size) = (body.into_data_stream(), Hasher::default(), 0);
    let mut encoder = file::encoder(Vec::new(), content).map_err(broken)?;
    while let Some(piece) = next_piece(&mut pieces).await? {
        size += piece.len() as u64;
        if size > content.size {
            return Err(mismatch());
        }
        hasher.update(&piece);
        encoder.write_all(&piece).map_err(broken)?;
        file.write_all(&std::mem::take(encoder.get_mut())).await.map_err(broken)?;
    }
    if (Content { digest: hasher.finish(), size }) != *content {
        return Err(mismatch());
    }
    file.write_all(&encoder.finish().map_err(broken)?).await.map_err(broken)?;
    file.flush().await.map_err(broken)?;
    Ok(staged)
}
