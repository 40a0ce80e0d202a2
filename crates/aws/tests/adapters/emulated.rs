use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_dynamodb::types::{
    AttributeDefinition, BillingMode, KeySchemaElement, KeyType, ScalarAttributeType,
};
use bytes::Bytes;
use reqwest::{Method, StatusCode};
use serde_json::Value;
use tempfile::TempDir;
use tfleet_aws::{AwsQueue, DynamoStore, S3Blobs, SsmSecrets};
use tfleet_model::wire::BlobUrl;
use tfleet_ports::Function;
use tfleet_ports::contract::{self, Transfer};
use tfleet_ports::memory::ManualClock;

use crate::{Script, sdk};

struct MiniStack {
    process: Child,
    sdk: SdkConfig,
    _home: TempDir,
}

impl MiniStack {
    async fn start() -> Self {
        let default = || std::env::home_dir().unwrap().join(".cache/tfleet/tools");
        let tools = std::env::var_os("TFLEET_TOOLS").map_or_else(default, PathBuf::from);
        let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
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
}

impl Drop for MiniStack {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

#[tokio::test]
async fn dynamodb_keeps_the_contract() {
    let stack = MiniStack::start().await;
    let mut table = aws_sdk_dynamodb::Client::new(&stack.sdk).create_table().table_name("tfleet");
    for (name, role) in [("pk", KeyType::Hash), ("sk", KeyType::Range)] {
        let attribute = AttributeDefinition::builder()
            .attribute_name(name)
            .attribute_type(ScalarAttributeType::S);
        let key = KeySchemaElement::builder().attribute_name(name).key_type(role);
        table = table
            .attribute_definitions(attribute.build().unwrap())
            .key_schema(key.build().unwrap());
    }
    table.billing_mode(BillingMode::PayPerRequest).send().await.unwrap();
    contract::store(&DynamoStore::new(&stack.sdk, "tfleet")).await;
}

struct Http;

async fn send(method: Method, blob: &BlobUrl, body: Bytes) -> Option<reqwest::Response> {
    let request = reqwest::Client::builder().no_proxy().build().unwrap().request(method, &blob.url);
    // The length is the body's own, as a dishonest client would send it.
    let headers = blob.headers.iter().filter(|(name, _)| *name != "content-length");
    headers
        .fold(request, |request, (name, value)| request.header(name, value))
        .body(body)
        .send()
        .await
        .ok()
}

#[async_trait]
impl Transfer for Http {
    async fn upload(&self, to: &BlobUrl, bytes: Bytes) -> bool {
        let status = send(Method::PUT, to, bytes).await.map(|response| response.status());
        matches!(status, Some(StatusCode::OK | StatusCode::PRECONDITION_FAILED))
    }

    async fn download(&self, from: &BlobUrl) -> Option<Bytes> {
        send(Method::GET, from, Bytes::new()).await?.error_for_status().ok()?.bytes().await.ok()
    }
}

#[tokio::test]
async fn s3_keeps_the_contract() {
    let stack = MiniStack::start().await;
    aws_sdk_s3::Client::new(&stack.sdk).create_bucket().bucket("tfleet").send().await.unwrap();
    contract::blobs(&S3Blobs::new(&stack.sdk, "tfleet"), &Http).await;
}

#[tokio::test]
async fn ssm_keeps_the_contract() {
    let stack = MiniStack::start().await;
    contract::secrets(&SsmSecrets::new(
        &stack.sdk,
        "/tfleet/",
        None,
        Arc::new(ManualClock::default()),
    ))
    .await;
}

#[tokio::test]
async fn sqs_and_invokes_keep_the_contract() {
    let (stack, lambda) = (MiniStack::start().await, Script::new([(202, "")]).await);
    let sqs = aws_sdk_sqs::Client::new(&stack.sdk);
    let url = sqs.create_queue().queue_name("jobs").send().await.unwrap().queue_url.unwrap();
    let lambdas = Function::ALL.map(|function| (function, format!("fleet-{}", function.as_str())));
    // One set of settings has one endpoint, so each half of the adapter is aimed at its own.
    let queue = Halves(
        [&stack.sdk, &lambda.sdk].map(|sdk| AwsQueue::new(sdk, &url, lambdas.clone().into())),
    );

    let named = |message: &Value| {
        Function::ALL.into_iter().find(|f| message["wake"] == f.as_str()).unwrap()
    };
    let woken = async || {
        let received =
            sqs.receive_message().queue_url(&url).visibility_timeout(3600).send().await.unwrap();
        let mut woken: Vec<_> = received
            .messages()
            .iter()
            .map(|m| named(&m.body().unwrap().parse().unwrap()))
            .collect();
        for request in lambda.requests.lock().drain(..) {
            let function = named(&request.body);
            assert!(request.path.contains(&format!("/functions/fleet-{}/", function.as_str())));
            assert_eq!(request.headers["x-amz-invocation-type"], "Event");
            woken.push(function);
        }
        woken
    };
    contract::queue(&queue, woken).await;
}

struct Halves([AwsQueue; 2]);

#[async_trait]
impl tfleet_ports::Queue for Halves {
    async fn wake(&self, function: Function) -> Result<(), tfleet_ports::Unavailable> {
        self.0[usize::from(function != Function::ScaleUp)].wake(function).await
    }
}
