//! Fully buffered gRPC calls over HTTP/2. No provider call streams in both directions.

use std::io;

use bytes::{Bytes, BytesMut};
use h2::RecvStream;
use h2::client::{ResponseFuture, SendRequest};
use h2::server::SendResponse;
use http::header::{CONTENT_TYPE, TE};
use http::{HeaderMap, HeaderValue, Request, Response};

/// The HTTP/2 flow-control window. It is large, so a schema does not take hundreds of round trips.
pub(crate) const WINDOW: u32 = 16 << 20;
/// More than the engines accept in one message.
const MOST_BYTES: usize = 512 << 20;
const GRPC: HeaderValue = HeaderValue::from_static("application/grpc");
const STATUS: &str = "grpc-status";
/// Each gRPC message is preceded by a compression flag and its length.
const PREFIX_BYTES: usize = 5;
pub(crate) const EMPTY: Bytes = Bytes::from_static(&[0; PREFIX_BYTES]);

#[derive(Clone, Copy)]
pub(crate) enum Status {
    Ok = 0,
    Unimplemented = 12,
    Unavailable = 14,
}

#[derive(Clone)]
pub(crate) struct Call {
    head: Request<()>,
    body: Bytes,
}

impl Call {
    /// Builds a call to `path` with an empty message.
    pub(crate) fn to(path: &str) -> io::Result<Self> {
        let head = Request::post(format!("http://plugin{path}"));
        let head = head.header(CONTENT_TYPE, GRPC).header(TE, "trailers").body(());
        Ok(Self { head: head.map_err(io::Error::other)?, body: EMPTY })
    }

    pub(crate) async fn read(request: Request<RecvStream>) -> io::Result<Self> {
        let (head, mut stream) = request.into_parts();
        Ok(Self { head: Request::from_parts(head, ()), body: read_body(&mut stream).await? })
    }

    pub(crate) fn path(&self) -> &str {
        self.head.uri().path()
    }

    async fn begin(self, client: SendRequest<Bytes>) -> Result<ResponseFuture, h2::Error> {
        let (response, mut stream) = client.ready().await?.send_request(self.head, false)?;
        // A server may answer without reading the request, so only the response decides success.
        let _ = stream.send_data(self.body, true);
        Ok(response)
    }

    pub(crate) async fn send(self, client: SendRequest<Bytes>) -> io::Result<Answer> {
        let response = async { self.begin(client).await?.await }.await;
        let (head, mut stream) = response.map_err(io::Error::other)?.into_parts();
        let body = read_body(&mut stream).await?;
        let trailers = stream.trailers().await.map_err(io::Error::other)?;
        Ok(Answer { head: Response::from_parts(head, ()), body, trailers })
    }

    /// Sends a call whose response is an endless stream, and discards the stream.
    pub(crate) async fn drain(self, client: SendRequest<Bytes>) -> Result<(), h2::Error> {
        let mut stream = self.begin(client).await?.await?.into_body();
        while let Some(data) = stream.data().await {
            stream.flow_control().release_capacity(data?.len())?;
        }
        Ok(())
    }
}

async fn read_body(stream: &mut RecvStream) -> io::Result<Bytes> {
    let mut body = BytesMut::new();
    while let Some(data) = stream.data().await {
        let data = data.map_err(io::Error::other)?;
        stream.flow_control().release_capacity(data.len()).map_err(io::Error::other)?;
        if body.len() + data.len() > MOST_BYTES {
            return Err(io::Error::other("a message is too large"));
        }
        body.extend(data);
    }
    Ok(body.freeze())
}

pub(crate) struct Answer {
    head: Response<()>,
    pub body: Bytes,
    /// A failed call may have no trailers, and carry its status in the headers instead.
    trailers: Option<HeaderMap>,
}

impl Answer {
    pub(crate) fn new(status: Status, body: Bytes) -> Self {
        let (mut head, mut trailers) = (Response::new(()), HeaderMap::new());
        head.headers_mut().insert(CONTENT_TYPE, GRPC);
        trailers.insert(STATUS, (status as u16).into());
        Self { head, body, trailers: Some(trailers) }
    }

    pub(crate) fn of_message(message: &[u8]) -> Self {
        let length = (message.len() as u32).to_be_bytes();
        Self::new(Status::Ok, [&[0], &length[..], message].concat().into())
    }

    pub(crate) fn failure(status: Status) -> Self {
        Self::new(status, Bytes::new())
    }

    pub(crate) fn has(&self, status: Status) -> bool {
        let headers = self.trailers.as_ref().unwrap_or(self.head.headers());
        headers.get(STATUS) == Some(&HeaderValue::from(status as u16))
    }

    /// The single message of a successful call. Returns `None` if it is compressed.
    pub(crate) fn message(&self) -> Option<&[u8]> {
        let (&[compressed, length @ ..], message) =
            self.body.split_first_chunk::<PREFIX_BYTES>()?;
        let is_whole = u32::from_be_bytes(length) as usize == message.len();
        (self.has(Status::Ok) && compressed == 0 && is_whole).then_some(message)
    }

    pub(crate) fn give(self, to: &mut SendResponse<Bytes>) -> Result<(), h2::Error> {
        let is_bare = self.body.is_empty() && self.trailers.is_none();
        let mut stream = to.send_response(self.head, is_bare)?;
        if !self.body.is_empty() {
            stream.send_data(self.body, self.trailers.is_none())?;
        }
        self.trailers.map_or(Ok(()), |trailers| stream.send_trailers(trailers))
    }
}
