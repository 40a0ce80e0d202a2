//! The AWS adapters: the contract suites on MiniStack, and scripted answers for what no emulator
//! does. `make test-aws` installs what they need.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod emulated;
mod scripted;

use std::sync::Arc;

use aws_config::{Region, SdkConfig};
use aws_sdk_s3::config::Credentials;
use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use parking_lot::Mutex;
use serde_json::Value;

/// Everything is given, so that the SDK asks neither the environment nor a metadata service.
async fn sdk(endpoint: &str) -> SdkConfig {
    let credentials = Credentials::new("test", "test", None, None, "tests");
    let settings = tfleet_aws::sdk_settings().region(Region::new("us-east-1"));
    settings.credentials_provider(credentials).endpoint_url(endpoint).load().await
}

struct Request {
    path: String,
    headers: HeaderMap,
    /// Null unless it is JSON.
    body: Value,
}

/// A service that gives `answers` in turn, and then the last one for ever.
struct Script {
    sdk: SdkConfig,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Script {
    async fn new(answers: impl IntoIterator<Item = (u16, impl ToString)>) -> Self {
        let answers: Vec<_> =
            answers.into_iter().map(|(status, body)| (status, body.to_string())).collect();
        let requests = Arc::new(Mutex::new(Vec::new()));
        let log = Arc::clone(&requests);
        let answer = async move |uri: Uri, headers: HeaderMap, body: String| {
            let mut log = log.lock();
            let (status, answer) = answers[log.len().min(answers.len() - 1)].clone();
            log.push(Request {
                path: uri.to_string(),
                headers,
                body: body.parse().unwrap_or_default(),
            });
            (StatusCode::from_u16(status).unwrap(), answer)
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let sdk = sdk(&format!("http://{}", listener.local_addr().unwrap())).await;
        tokio::spawn(axum::serve(listener, Router::new().fallback(answer)).into_future());
        Self { sdk, requests }
    }

    /// One field of each request's JSON.
    fn sent(&self, field: &str) -> Vec<Value> {
        self.requests.lock().iter().map(|request| request.body[field].clone()).collect()
    }
}
