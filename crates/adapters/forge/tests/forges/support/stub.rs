//! An HTTP server that gives canned responses and records the requests.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::body::to_bytes;
use axum::extract::Request;
use axum::response::Response;
use parking_lot::Mutex;
use serde_json::Value;
use tfleet_config::ForgeKind;
use tfleet_ports::memory::ManualClock;
use tfleet_ports::{Delivery, Forge};
use tokio::net::TcpListener;
use tokio::task::JoinHandle;

use super::{RUNTIME, address, connect, wait};

#[derive(Debug, Clone, Default)]
pub(crate) struct Received {
    pub(crate) path: String,
    pub(crate) query: String,
    pub(crate) headers: BTreeMap<String, String>,
    pub(crate) body: Vec<u8>,
}

impl Received {
    pub(crate) fn webhook(headers: &[(&str, &str)], body: impl Into<Vec<u8>>) -> Self {
        let headers = headers.iter().map(|&(name, text)| (name.into(), text.into())).collect();
        Self { headers, body: body.into(), ..Self::default() }
    }

    pub(crate) fn delivery(&self) -> Delivery<'_> {
        let headers = self.headers.iter().map(|(name, text)| (&**name, &**text)).collect();
        Delivery { headers, body: &self.body }
    }
}

pub(crate) struct Stub {
    pub(crate) url: String,
    pub(crate) received: Arc<Mutex<Vec<Received>>>,
    server: JoinHandle<std::io::Result<()>>,
}

impl Stub {
    pub(crate) const TOKEN: &str = "token-for-the-stub";

    pub(crate) fn start(
        answer: impl Fn(&Received) -> Response<String> + Send + Sync + 'static,
    ) -> Self {
        let (answer, received) = (Arc::new(answer), Arc::<Mutex<Vec<_>>>::default());
        let log = received.clone();
        let handle = move |request: Request| async move {
            let (head, body) = request.into_parts();
            let headers = head.headers.iter();
            let call = Received {
                path: head.uri.path().into(),
                query: head.uri.query().unwrap_or_default().into(),
                headers: headers
                    .map(|(n, v)| (n.to_string(), v.to_str().unwrap().into()))
                    .collect(),
                body: to_bytes(body, usize::MAX).await.unwrap().into(),
            };
            log.lock().push(call.clone());
            answer(&call)
        };
        let listener = wait(TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = axum::serve(listener, Router::new().fallback(handle));
        Self { url, received, server: RUNTIME.spawn(server.into_future()) }
    }

    /// Answers with the last route that the path ends in, or else with a 404.
    pub(crate) fn with_routes(routes: Vec<(&'static str, Value)>) -> Self {
        Self::start(move |call| match routes.iter().rfind(|(end, _)| call.path.ends_with(end)) {
            Some((_, body)) => reply(200, &[], body),
            None => reply(404, &[], ""),
        })
    }

    pub(crate) fn forge(&self, kind: ForgeKind) -> Arc<dyn Forge> {
        connect(address(kind, &self.url), Self::TOKEN, Arc::new(ManualClock::default()))
    }

    pub(crate) fn paths(&self) -> Vec<String> {
        self.received.lock().iter().map(|call| call.path.clone()).collect()
    }
}

impl Drop for Stub {
    fn drop(&mut self) {
        self.server.abort();
    }
}

pub(crate) fn reply(
    status: u16,
    headers: &[(&str, &str)],
    body: impl ToString,
) -> Response<String> {
    let start = Response::builder().status(status);
    let head = headers.iter().fold(start, |head, &(name, text)| head.header(name, text));
    head.body(body.to_string()).unwrap()
}
