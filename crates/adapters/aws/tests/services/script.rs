use std::collections::BTreeMap;
use std::sync::Arc;

use aws_config::SdkConfig;
use axum::Router;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use parking_lot::Mutex;
use serde_json::Value;

pub(crate) struct Request {
    pub(crate) method: Method,
    pub(crate) path: String,
    pub(crate) headers: HeaderMap,
    pub(crate) body: String,
}

impl Request {
    /// The fields of the request's JSON or form body.
    pub(crate) fn fields(&self) -> Value {
        self.body.parse().unwrap_or_else(|_| {
            let form: BTreeMap<_, _> = url::form_urlencoded::parse(self.body.as_bytes()).collect();
            serde_json::json!(form)
        })
    }
}

/// A service that gives `answers` in turn, and then the last one for ever.
pub(crate) struct Script {
    pub(crate) sdk: SdkConfig,
    pub(crate) requests: Arc<Mutex<Vec<Request>>>,
}

impl Script {
    pub(crate) async fn new(answers: impl IntoIterator<Item = (u16, impl ToString)>) -> Self {
        let answers: Vec<_> =
            answers.into_iter().map(|(status, body)| (status, body.to_string())).collect();
        let requests = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&requests);
        let answer = async move |method, uri: Uri, headers, body| {
            let mut log = log.lock();
            let (status, answer) = answers[log.len().min(answers.len() - 1)].clone();
            log.push(Request { method, path: uri.to_string(), headers, body });
            (StatusCode::from_u16(status).unwrap(), answer)
        };
        Self { sdk: super::serve(Router::new().fallback(answer)).await, requests }
    }

    /// One field of each request.
    pub(crate) fn sent(&self, field: &str) -> Vec<Value> {
        self.requests.lock().iter().map(|request| request.fields()[field].clone()).collect()
    }
}
