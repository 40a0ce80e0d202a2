//! MiniStack, behind a network that takes its time.

use std::time::Duration;

use axum::body::Bytes;
use axum::http::HeaderMap;
use tfleet_test_loopback::ReservedPort;

use crate::support::{Running, Sandbox, aws_provider, serve_locally, tool, wait_until};

pub(crate) struct Emulator {
    _process: Running,
    port: ReservedPort,
    _files: Sandbox,
}

impl Emulator {
    pub(crate) fn start() -> Self {
        let (files, port) = (Sandbox::without_engine(), ReservedPort::any());
        let mut command = files.program(tool("emulators/bin/ministack"), &[]);
        command
            .envs([("BIND_HOST", "127.0.0.1"), ("IOT_MTLS_ENABLED", "0"), ("SFTP_ENABLED", "0")])
            .env("GATEWAY_PORT", port.address().port().to_string());
        let process =
            Running::start(command.env("LOG_LEVEL", "ERROR").env("TMPDIR", files.path("")));
        wait_until("MiniStack listens", || std::net::TcpStream::connect(port.address()).is_ok());
        Self { _process: process, port, _files: files }
    }

    /// A root with `count` SSM parameters, each of whose calls takes `delay` longer.
    pub(crate) fn root(&self, count: usize, delay: Duration) -> String {
        let url = format!("http://{}", self.port.address());
        let http = reqwest::Client::builder().no_proxy().build().unwrap();
        let forward = async move |headers: HeaderMap, body: Bytes| {
            tokio::time::sleep(delay).await;
            let answer = http.post(url).headers(headers).body(body).send().await.unwrap();
            (answer.status(), answer.headers().clone(), answer.bytes().await.unwrap())
        };
        let url = serve_locally(axum::Router::new().fallback(forward));
        aws_provider(&format!("region = \"eu-west-1\"\nendpoints {{ ssm = \"{url}\" }}"))
            + &format!(
                r#"variable "prefix" {{ default = "" }}
                resource "aws_ssm_parameter" "p" {{
                  count = {count}
                  name  = "/p${{var.prefix}}/${{count.index}}"
                  type  = "String"
                  value = count.index
                }}"#
            )
    }
}
