//! Wakes the fleet's functions through SQS and Lambda.

use std::collections::BTreeMap;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_lambda::types::InvocationType;
use tfleet_ports::{Function, Queue, Unavailable};

use crate::errors::unavailable;

/// Wakes scale-up through the job queue, and the other functions by an asynchronous invoke, since
/// each queue that Lambda polls costs money while idle.
pub struct AwsQueue {
    sqs: aws_sdk_sqs::Client,
    lambda: aws_sdk_lambda::Client,
    queue_url: String,
    lambdas: BTreeMap<Function, String>,
}

impl AwsQueue {
    /// `lambdas` names the deployed functions. Waking one that is not deployed, such as the
    /// optional `pool` function, does nothing.
    pub fn new(
        sdk: &SdkConfig,
        queue_url: impl Into<String>,
        lambdas: BTreeMap<Function, String>,
    ) -> Self {
        let (sqs, lambda) = (aws_sdk_sqs::Client::new(sdk), aws_sdk_lambda::Client::new(sdk));
        Self { sqs, lambda, queue_url: queue_url.into(), lambdas }
    }
}

#[async_trait]
impl Queue for AwsQueue {
    async fn wake(&self, function: Function) -> Result<(), Unavailable> {
        let name = function.as_str();
        let (message, doing) = (format!(r#"{{"wake":"{name}"}}"#), format!("wake {name}"));
        if function == Function::ScaleUp {
            let sent = self
                .sqs
                .send_message()
                .queue_url(&self.queue_url)
                .message_body(message)
                .send()
                .await;
            return sent.map(drop).map_err(|error| unavailable(&doing, &error));
        }
        let Some(lambda) = self.lambdas.get(&function) else { return Ok(()) };
        let invoke =
            self.lambda.invoke().function_name(lambda).invocation_type(InvocationType::Event);
        let invoked = invoke.payload(message.into_bytes().into()).send().await;
        invoked.map(drop).map_err(|error| unavailable(&doing, &error))
    }
}

/// The function that a message from [`AwsQueue`] wakes; none for any other message.
pub fn woken_by(message: &str) -> Option<Function> {
    let message: serde_json::Value = serde_json::from_str(message).ok()?;
    Function::ALL.into_iter().find(|function| message["wake"] == function.as_str())
}

/// Where the job queue's unreadable messages go.
pub struct DeadLetters {
    sqs: aws_sdk_sqs::Client,
    queue_url: String,
}

impl DeadLetters {
    pub fn new(sdk: &SdkConfig, queue_url: impl Into<String>) -> Self {
        Self { sqs: aws_sdk_sqs::Client::new(sdk), queue_url: queue_url.into() }
    }

    pub async fn send(&self, message: &str) -> Result<(), Unavailable> {
        let sent =
            self.sqs.send_message().queue_url(&self.queue_url).message_body(message).send().await;
        sent.map(drop).map_err(|error| unavailable("set a message aside", &error))
    }
}
