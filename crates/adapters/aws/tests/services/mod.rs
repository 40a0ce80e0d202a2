//! What the adapters are tested against, all on loopback. The EC2 crate's tests use these too.
#![allow(dead_code, reason = "each of the two test programs uses a part")]

mod ministack;
mod script;

use aws_config::{Region, SdkConfig};
use aws_credential_types::Credentials;
use axum::Router;
pub(crate) use ministack::MiniStack;
pub(crate) use script::Script;
use tfleet_api_types::LaunchData;
use tfleet_ports::LaunchKey;

/// Sets everything explicitly, so that the SDK reads neither the environment nor a metadata
/// service.
async fn sdk(endpoint: &str) -> SdkConfig {
    let credentials = Credentials::new("test", "test", None, None, "tests");
    let settings = tfleet_aws::sdk_settings().region(Region::new("us-east-1"));
    settings.credentials_provider(credentials).endpoint_url(endpoint).load().await
}

/// The settings of an SDK whose every call reaches `routes`.
async fn serve(routes: Router) -> SdkConfig {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes).into_future());
    sdk(&endpoint).await
}

pub(crate) fn launch() -> (LaunchKey, LaunchData) {
    let key = LaunchKey { runner: "runner-1".parse().unwrap(), attempt: 1 };
    let (api_url, runner) = ("https://api.example.com".into(), key.runner.clone());
    (key, LaunchData { api_url, runner, launch_token: "launch-token".into() })
}
