//! The AWS implementations of the ports. Emulators accept much that AWS refuses, so each adapter
//! follows AWS's own rules. Cases that no emulator produces are tested with scripted responses.

pub mod errors;

mod blobs;
mod identity;
mod microvm;
mod pace;
mod parameters;
mod queue;
mod roles;
mod secrets;
mod store;

use std::collections::BTreeMap;
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{BehaviorVersion, ConfigLoader};
use aws_sdk_s3::primitives::DateTime;
use backon::ExponentialBuilder;
pub use blobs::S3Blobs;
pub use identity::InstanceIdentity;
pub use microvm::{MicroVmCompute, MicroVmImages, MicroVmLogs, MicroVmSettings};
pub use pace::LaunchRateLimiter;
pub use parameters::move_parameters;
pub use queue::{AwsQueue, DeadLetters, woken_by};
pub use roles::StsRoles;
pub use secrets::S3Secrets;
use serde::de::DeserializeOwned;
pub use store::DynamoStore;
use tfleet_config::{Config, ConfigError, Pool};
use tfleet_types::{PoolName, ProviderName, Timestamp};

/// The SDK's settings for every adapter. Calls time out early enough for the Lambda function to
/// handle the failure.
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

/// The backoff for a write that conflicts with another. The SDK does not retry those.
fn contention_pauses() -> ExponentialBuilder {
    ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(10))
        .with_max_delay(Duration::from_millis(500))
        .with_max_times(8)
        .with_jitter()
}

pub fn timestamp(time: &DateTime) -> Timestamp {
    Timestamp::from_millis(time.to_millis().ok().and_then(|ms| ms.try_into().ok()).unwrap_or(0))
}

/// Parses the settings of each of `provider`'s pools, and passes them to `check` with the pool's
/// `max_life`. That is required, since a machine that outlives its fleet goes on costing money.
pub fn pool_settings<T: DeserializeOwned>(
    config: &Config,
    provider: &ProviderName,
    check: impl Fn(Duration, &T) -> Result<(), ConfigError>,
) -> Result<BTreeMap<PoolName, T>, ConfigError> {
    let settings_of = |pool: &Pool| {
        let settings = pool.compute_settings()?;
        check(pool.max_life.ok_or_else(|| ConfigError::new("it needs a `max_life`"))?, &settings)?;
        Ok::<_, ConfigError>(settings)
    };
    let read = |pool: &Pool| {
        Ok((pool.name.clone(), settings_of(pool).map_err(|error| error.in_pool(&pool.name))?))
    };
    config.pools.iter().filter(|pool| pool.provider == *provider).map(read).collect()
}
