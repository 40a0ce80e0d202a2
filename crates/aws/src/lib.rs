//! The ports on AWS. Emulators accept much that AWS refuses, so each adapter follows AWS's own
//! rules, and the cases that no emulator produces are tested with scripted answers.

mod blobs;
mod queue;
mod secrets;
mod store;

use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, ConfigLoader};
use aws_sdk_s3::error::ProvideErrorMetadata;
use backon::ExponentialBuilder;
use tfleet_ports::Unavailable;

pub use blobs::S3Blobs;
pub use queue::AwsQueue;
pub use secrets::SsmSecrets;
pub use store::DynamoStore;

/// The SDK's settings for every adapter. A call gives up in time for its function to act on that.
pub fn sdk_settings() -> ConfigLoader {
    let timeouts = TimeoutConfig::builder()
        .connect_timeout(Duration::from_secs(2))
        .operation_attempt_timeout(Duration::from_secs(8))
        .operation_timeout(Duration::from_secs(20));
    let retries = RetryConfig::standard().with_initial_backoff(Duration::from_millis(50));
    aws_config::defaults(BehaviorVersion::latest())
        .timeout_config(timeouts.build())
        .retry_config(retries)
}

/// The pauses between tries of a write that met another, which the SDK does not retry.
fn contention_pauses() -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(10))
        .with_max_delay(Duration::from_millis(500))
        .with_max_times(8)
        .with_jitter()
}

/// AWS's own code and words, which name a missing permission or resource; else the root cause.
fn unavailable<E>(doing: &str, error: &E) -> Unavailable
where
    E: ProvideErrorMetadata + std::error::Error,
{
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |e| (*e).source());
    let cause = match (error.code(), error.message()) {
        (Some(code), Some(message)) => format!("{code}: {message}"),
        (Some(code), None) => code.to_owned(),
        (None, _) => causes.last().map(ToString::to_string).unwrap_or_default(),
    };
    Unavailable::because(doing, cause)
}
