use std::collections::HashMap;
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use aws_config::SdkConfig;
use axum::Router;
use axum::http::{HeaderMap, Method, Uri};
use tempfile::TempDir;
use tfleet_test_loopback::ReservedPort;
use tokio::sync::Mutex;

use super::{sdk, serve};

fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

pub(crate) struct MiniStack {
    process: Child,
    pub(crate) sdk: SdkConfig,
    _home: TempDir,
}

impl MiniStack {
    pub(crate) async fn start() -> Self {
        let default = || std::env::home_dir().unwrap().join(".cache/tfleet/tools");
        let tools = std::env::var_os("TFLEET_TOOLS").map_or_else(default, PathBuf::from);
        let port = ReservedPort::any();
        let address = port.address();
        let (home, endpoint) = (tempfile::tempdir().unwrap(), format!("http://{address}"));
        let process = Command::new(tools.join("emulators/bin/ministack"))
            .env_clear()
            .envs([("HOME", home.path()), ("TMPDIR", home.path())])
            .envs([
                ("BIND_HOST", "127.0.0.1"),
                ("MINISTACK_HOST", "127.0.0.1"),
                ("AWS_ENDPOINT_URL", &endpoint),
            ])
            .envs([("SFTP_ENABLED", "0"), ("IOT_MTLS_ENABLED", "0"), ("LAMBDA_EXECUTOR", "local")])
            .envs([("AUTH", "true"), ("AWS_EC2_METADATA_DISABLED", "true")])
            .env("GATEWAY_PORT", address.port().to_string())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("MiniStack is installed; `make test-aws` does that");
        let mut stack = Self { process, sdk: sdk(&endpoint).await, _home: home };

        let deadline = Instant::now() + Duration::from_secs(120);
        while TcpStream::connect(address).is_err() {
            assert!(
                stack.process.try_wait().unwrap().is_none() && Instant::now() < deadline,
                "MiniStack did not start"
            );
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        stack
    }

    /// Calls a form-encoded AWS API for which we have no SDK, and returns the XML response.
    pub(crate) async fn query<const N: usize>(
        &self,
        service: &str,
        action: &str,
        fields: [(&str, &str); N],
    ) -> String {
        let mut form = url::form_urlencoded::Serializer::new(String::new());
        let form = form.append_pair("Action", action).extend_pairs(fields).finish();
        let scope =
            format!("AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/{service}/aws4_request");
        let request = http().post(self.sdk.endpoint_url().unwrap()).header("authorization", scope);
        let answer = request
            .header("content-type", "application/x-www-form-urlencoded")
            .body(form)
            .send()
            .await
            .unwrap();
        let (status, xml) = (answer.status(), answer.text().await.unwrap());
        assert!(status.is_success(), "{xml}");
        xml
    }

    /// The emulator ignores client tokens. The returned config goes through a proxy that makes a
    /// launch idempotent as on AWS, but only if the request is identical.
    pub(crate) async fn remembering_launches(&self) -> SdkConfig {
        let endpoint = self.sdk.endpoint_url().unwrap().to_owned();
        let launches = Arc::new(Mutex::new(HashMap::new()));
        let forward = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
            let mut launches = launches.lock().await;
            if let Some(answer) = launches.get(&body) {
                return Clone::clone(answer);
            }
            let request = http().request(method, format!("{endpoint}{uri}")).headers(headers);
            let answer = request.body(body.clone()).send().await.unwrap();
            let answer = (answer.status(), answer.text().await.unwrap());
            if body.to_lowercase().contains("clienttoken") {
                launches.insert(body, answer.clone());
            }
            answer
        };
        serve(Router::new().fallback(forward)).await
    }
}

impl Drop for MiniStack {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
