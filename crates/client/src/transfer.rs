//! Uploads and downloads of blobs. Each attempt asks for a fresh URL, because URLs are short-lived.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::CONTENT_LENGTH;
use reqwest::{Body, Method, RequestBuilder, Response};
use tfleet_api_types::{BlobUrl, Content, Download, UploadAnswer};
use tfleet_types::{Hasher, Problem, ProblemCode};
use tokio::fs::File;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use tokio_util::io::ReaderStream;

use crate::{CALL_TIMEOUT, Client, Result, refusal};

const BUFFER_BYTES: usize = 128 * 1024;
/// An upload that is slower than this times out.
const SLOWEST_BYTES_PER_SECOND: u64 = 100_000;

/// Something to upload.
pub enum Payload {
    Bytes(Bytes),
    /// The file must not change until the upload is done.
    File(PathBuf),
}

fn file_problem(path: &Path) -> impl Fn(io::Error) -> Problem {
    move |error| Problem::failed(format!("could not use {}: {error}", path.display()))
}

impl Payload {
    pub(crate) async fn content(&self) -> Result<Content> {
        let path = match self {
            Self::Bytes(bytes) => return Ok(Content::of(bytes)),
            Self::File(path) => path,
        };
        let mut file = File::open(path).await.map_err(file_problem(path))?;
        let (mut hasher, mut size, mut buffer) = (Hasher::default(), 0, vec![0; BUFFER_BYTES]);
        loop {
            match file.read(&mut buffer).await.map_err(file_problem(path))? {
                0 => return Ok(Content { digest: hasher.finish(), size }),
                read => {
                    hasher.update(&buffer[..read]);
                    size += read as u64;
                }
            }
        }
    }

    async fn body(&self) -> Result<Body> {
        Ok(match self {
            Self::Bytes(bytes) => bytes.clone().into(),
            Self::File(path) => {
                let file = File::open(path).await.map_err(file_problem(path))?;
                Body::wrap_stream(ReaderStream::with_capacity(file, BUFFER_BYTES))
            }
        })
    }
}

fn stalled<T>(_: T) -> Problem {
    Problem::new(ProblemCode::Unavailable, "a download stalled")
}

impl Client {
    /// The request carries no token: the URL may be another host's.
    fn blob_request(&self, method: Method, blob: &BlobUrl) -> Result<RequestBuilder> {
        let url =
            self.base.join(&blob.url).map_err(|_| Problem::failed("a blob's URL is broken"))?;
        let headers = blob.headers.iter().filter(|(name, _)| CONTENT_LENGTH != name.as_str());
        let request = self.connections.to(&url)?.request(method, url);
        Ok(headers.fold(request, |request, (name, value)| request.header(name, value)))
    }

    /// Sends `Content-Length` exactly once, even if `to` lists it. S3 checks the header against the
    /// signature, and a duplicate would not match.
    fn upload_request(&self, to: &BlobUrl, size: u64) -> Result<RequestBuilder> {
        let allowed = CALL_TIMEOUT + Duration::from_secs(size / SLOWEST_BYTES_PER_SECOND);
        Ok(self.blob_request(Method::PUT, to)?.header(CONTENT_LENGTH, size).timeout(allowed))
    }

    async fn send_blob_request(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.map_err(|error| self.unreachable(error))?;
        match response.status().as_u16() {
            200..300 => Ok(response),
            // The credentials that signed the URL expired, or an earlier attempt already stored the
            // blob. Asking the server again resolves both cases.
            400 | 403 | 409 | 412 => {
                Err(Problem { code: ProblemCode::Unavailable, ..refusal(response).await })
            }
            _ => Err(refusal(response).await),
        }
    }

    pub(crate) async fn upload(
        &self,
        payload: &Payload,
        size: u64,
        ask: impl Fn() -> RequestBuilder,
    ) -> Result<()> {
        self.retry(|| async {
            let UploadAnswer { upload: Some(to) } = self.call_once(ask()).await? else {
                return Ok(());
            };
            let request = self.upload_request(&to, size)?.body(payload.body().await?);
            self.send_blob_request(request).await.map(drop)
        })
        .await
    }

    /// Writes the blob to `path`, and checks its hash.
    pub(crate) async fn download_once(&self, download: &Download, path: &Path) -> Result<()> {
        if self.save(&download.from, path).await? != download.digest {
            return Err(Problem::failed(format!(
                "blob {} is damaged: its hash differs",
                download.digest
            )));
        }
        Ok(())
    }

    /// Writes the blob to `path`, and returns its hash.
    pub(crate) async fn save(&self, blob: &BlobUrl, path: &Path) -> Result<tfleet_types::Digest> {
        let request = self.blob_request(Method::GET, blob)?;
        let mut response =
            timeout(CALL_TIMEOUT, self.send_blob_request(request)).await.map_err(stalled)??;
        let mut file = File::create(path).await.map_err(file_problem(path))?;
        let mut hasher = Hasher::default();
        loop {
            let piece = timeout(CALL_TIMEOUT, response.chunk()).await.map_err(stalled)?;
            let Some(piece) = piece.map_err(|error| self.unreachable(error))? else { break };
            hasher.update(&piece);
            file.write_all(&piece).await.map_err(file_problem(path))?;
        }
        file.flush().await.map_err(file_problem(path))?;
        Ok(hasher.finish())
    }

    pub(crate) async fn fetch(&self, blob: &BlobUrl) -> Result<Bytes> {
        self.retry(|| async {
            let request = self.blob_request(Method::GET, blob)?.timeout(CALL_TIMEOUT);
            self.send_blob_request(request)
                .await?
                .bytes()
                .await
                .map_err(|error| self.unreachable(error))
        })
        .await
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use axum::extract::Path;
    use axum::http::{HeaderMap, StatusCode};
    use axum::{Json, Router, routing};
    use serde_json::json;
    use tfleet_api_types::UploadKind;

    use super::*;

    #[test]
    fn upload_sends_each_signed_header_once() {
        let headers = [("Content-Length".into(), "3".into()), ("if-none-match".into(), "*".into())];
        let to = BlobUrl { url: "blob".into(), headers: headers.into() };
        let client = Client::new("http://127.0.0.1:1", "token".into()).unwrap();
        let request = client.upload_request(&to, 3).unwrap().build().unwrap();
        let sent: Vec<_> =
            request.headers().iter().map(|(name, value)| format!("{name}: {value:?}")).collect();
        assert_eq!(sent, [r#"if-none-match: "*""#, r#"content-length: "3""#]);
    }

    #[tokio::test]
    async fn upload_asks_for_a_new_url_after_a_dead_one_and_sends_it_no_token() {
        let asked = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&asked);
        let offer = async move || {
            let url = ["s3/403", "s3/409", "s3/412"].get(counter.fetch_add(1, Ordering::SeqCst));
            Json(json!({"upload": url.map(|url| json!({"url": url}))}))
        };
        let store = async |Path(status): Path<u16>, headers: HeaderMap, _body: Bytes| {
            StatusCode::from_u16(if headers.contains_key("authorization") { 418 } else { status })
                .unwrap()
        };
        let routes = Router::new().route("/api/v1/uploads", routing::post(offer));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client =
            Client::new(&format!("http://{}", listener.local_addr().unwrap()), "token".into());
        tokio::spawn(
            axum::serve(listener, routes.route("/s3/{status}", routing::put(store))).into_future(),
        );

        let client = client.unwrap().retrying_for(Duration::from_secs(60));
        client.put(UploadKind::State, &Payload::Bytes("state".into())).await.unwrap();
        assert_eq!(asked.load(Ordering::SeqCst), 4);
    }
}
