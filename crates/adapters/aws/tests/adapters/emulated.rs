use std::sync::Arc;

use async_trait::async_trait;
use aws_sdk_dynamodb::types::{
    AttributeDefinition, BillingMode, KeySchemaElement, KeyType, ScalarAttributeType,
};
use aws_sdk_sts::config::{Credentials, SharedCredentialsProvider};
use bytes::Bytes;
use reqwest::{Method, StatusCode};
use serde_json::json;
use tfleet_api_types::BlobUrl;
use tfleet_aws::{AwsQueue, DynamoStore, S3Blobs, S3Secrets, StsRoles, move_parameters, woken_by};
use tfleet_config::Config;
use tfleet_ports::contract::Transfer;
use tfleet_ports::memory::ManualClock;
use tfleet_ports::{Function, Secrets, SystemClock, contract};
use tfleet_types::RoleArn;

use crate::services::{MiniStack, Script};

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
async fn secrets_in_s3_keep_the_contract_and_take_over_those_in_ssm() {
    let stack = MiniStack::start().await;
    aws_sdk_s3::Client::new(&stack.sdk).create_bucket().bucket("tfleet").send().await.unwrap();
    let secrets = || S3Secrets::new(&stack.sdk, "tfleet", Arc::new(ManualClock::default()));
    let ssm = aws_sdk_ssm::Client::new(&stack.sdk);
    let ours = ["server-key", "variables-key", "admin-token", "webhook-infra", "forge-infra"];
    for name in ours.iter().chain(&["not-ours"]) {
        let put = ssm.put_parameter().name(format!("/fleet/{name}")).value(format!("old {name}"));
        put.r#type("SecureString".into()).send().await.unwrap();
    }
    let config = "repositories = [{ name = 'infra', url = 'https://example.com/a/b', apply_refs = ['main'], forge.kind = 'gitea' }]";
    for _ in 0..2 {
        move_parameters(&stack.sdk, "/fleet", &Config::parse(config).unwrap(), &secrets())
            .await
            .unwrap();
    }
    for name in ours {
        let moved = secrets().get(&name.parse().unwrap()).await.unwrap().unwrap();
        assert_eq!(moved.expose(), format!("old {name}"));
        secrets().delete(&name.parse().unwrap()).await.unwrap();
    }
    let left = ssm.get_parameters_by_path().path("/fleet").send().await.unwrap();
    assert_eq!(
        left.parameters().iter().map(|it| it.name().unwrap()).collect::<Vec<_>>(),
        ["/fleet/not-ours"]
    );
    contract::secrets(&secrets()).await;
}

#[tokio::test]
async fn sqs_and_invokes_keep_the_contract() {
    let (stack, lambda) = (MiniStack::start().await, Script::new([(202, "")]).await);
    let sqs = aws_sdk_sqs::Client::new(&stack.sdk);
    let url = sqs.create_queue().queue_name("jobs").send().await.unwrap().queue_url.unwrap();
    let lambdas = Function::ALL.map(|function| (function, format!("fleet-{}", function.as_str())));
    // An SDK config has one endpoint, so the SQS half and the Lambda half each get their own.
    let queue = Halves(
        [&stack.sdk, &lambda.sdk].map(|sdk| AwsQueue::new(sdk, &url, lambdas.clone().into())),
    );

    let woken = async || {
        let received =
            sqs.receive_message().queue_url(&url).visibility_timeout(3600).send().await.unwrap();
        let mut woken: Vec<_> =
            received.messages().iter().map(|m| woken_by(m.body().unwrap()).unwrap()).collect();
        for request in lambda.requests.lock().drain(..) {
            let function = woken_by(&request.body).unwrap();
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

#[tokio::test]
async fn sts_keeps_the_contract() {
    let stack = MiniStack::start().await;
    let arn = |name| format!("arn:aws:iam::000000000000:role/{name}").parse::<RoleArn>().unwrap();
    let allow = |key: &str, value| {
        let statement = json!({"Effect": "Allow", "Action": "sts:AssumeRole", key: value});
        json!({"Version": "2012-10-17", "Statement": [statement]}).to_string()
    };
    for (name, trusted) in
        [("api", "root"), ("trusting", "role/api"), ("distrusting", "role/other")]
    {
        let trust =
            allow("Principal", json!({"AWS": format!("arn:aws:iam::000000000000:{trusted}")}));
        stack
            .query("iam", "CreateRole", [("RoleName", name), ("AssumeRolePolicyDocument", &trust)])
            .await;
    }
    let grant = allow("Resource", json!("*"));
    stack
        .query(
            "iam",
            "PutRolePolicy",
            [("RoleName", "api"), ("PolicyName", "p"), ("PolicyDocument", &grant)],
        )
        .await;

    // The adapter runs as a role, as it does on Lambda.
    let assume = aws_sdk_sts::Client::new(&stack.sdk).assume_role().role_arn(arn("api").as_str());
    let api = assume.role_session_name("api").send().await.unwrap().credentials.unwrap();
    let api = Credentials::new(
        api.access_key_id,
        api.secret_access_key,
        Some(api.session_token),
        None,
        "tests",
    );
    let sdk = stack.sdk.to_builder().credentials_provider(SharedCredentialsProvider::new(api));
    contract::roles(
        &StsRoles::new(&sdk.build()),
        arn("trusting"),
        arn("distrusting"),
        &SystemClock,
    )
    .await;
}
