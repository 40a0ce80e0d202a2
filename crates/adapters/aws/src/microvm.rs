//! The provider of Lambda MicroVMs. They have no tags, so a fleet finds its MicroVMs by image.

mod images;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_lambdamicrovms::Client;
use aws_sdk_lambdamicrovms::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_lambdamicrovms::operation::run_microvm::RunMicrovmError;
use aws_sdk_lambdamicrovms::types::{CloudWatchLogging, Logging, LoggingDisabled, MicrovmState};
use futures_util::{StreamExt, stream};
pub use images::MicroVmImages;
use serde::Deserialize;
use tfleet_api_types::LaunchData;
use tfleet_config::{Config, ConfigError};
use tfleet_ports::{Clock, Compute, LaunchKey, Shape, Terminated, Unavailable};
use tfleet_types::{
    JobShape, LaunchError, Machine, MachineId, PoolName, ProviderName, format_duration,
};

use crate::errors::{FailureKind, cause, unavailable};
use crate::{LaunchRateLimiter, pool_settings, timestamp};

const LONGEST_LIFE: Duration = Duration::from_secs(8 * 3600);
const PAYLOAD_BYTES: usize = 4096;
const PAGE_ITEMS: i32 = 50;
const NOT_FOUND: &str = "ResourceNotFoundException";
/// Half of an account's launch rate, since two scale-ups can run at once.
const LAUNCH_INTERVAL: Duration = Duration::from_millis(400);
/// An account may terminate ten MicroVMs a second.
const PARALLEL_ENDS: usize = 5;
/// The waits before each check that a MicroVM has terminated. Most terminate in this time; a slower
/// one counts against its pool until the next sweep.
const CONFIRMATION_PAUSES: [Duration; 3] =
    [Duration::ZERO, Duration::from_secs(1), Duration::from_secs(2)];

/// What all of a fleet's MicroVMs share.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MicroVmSettings {
    /// The connector that blocks all inbound traffic. Without one, a MicroVM accepts outside HTTP.
    pub ingress_connector: String,
    pub logs: Option<MicroVmLogs>,
    /// The images that the deployment has built. Their old versions are deleted.
    #[serde(default)]
    pub built_images: BTreeSet<String>,
    /// Whether `built_images` are rebuilt on each new version of their base image.
    #[serde(default)]
    pub follows_base_image: bool,
}

/// Where MicroVMs send logs. Any process in a MicroVM can use the role, so it must allow nothing
/// but writing these logs.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MicroVmLogs {
    pub role_arn: String,
    pub log_group: String,
}

/// A pool's `compute` table.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PoolSettings {
    image_arn: String,
    image_version: Option<String>,
    /// The images for jobs that ask for another memory size, keyed by MiB.
    #[serde(default)]
    sizes: BTreeMap<String, String>,
    egress_connector: Option<String>,
}

impl PoolSettings {
    /// The pool's images, each with its pinned version, if any.
    fn images(&self) -> impl Iterator<Item = (&String, Option<&String>)> {
        let others = self.sizes.values().map(|image| (image, None));
        [(&self.image_arn, self.image_version.as_ref())].into_iter().chain(others)
    }

    fn image_for(&self, asked: &JobShape) -> Result<(&String, Option<&String>), LaunchError> {
        let Some(memory) = asked.memory_mib else {
            return Ok((&self.image_arn, self.image_version.as_ref()));
        };
        let missing = || {
            LaunchError::Invalid(format!(
                "the pool's `compute.sizes` has no image with {memory} MiB"
            ))
        };
        Ok((self.sizes.get(&memory.to_string()).ok_or_else(missing)?, None))
    }
}

pub struct MicroVmCompute {
    client: Client,
    images: MicroVmImages,
    settings: MicroVmSettings,
    pools: BTreeMap<PoolName, PoolSettings>,
    pace: LaunchRateLimiter,
    clock: Arc<dyn Clock>,
}

enum Liveness {
    Dead,
    Dying,
    Unknown,
}

impl MicroVmCompute {
    /// Fails if a MicroVM pool in `config` is invalid.
    pub fn new(
        sdk: &SdkConfig,
        settings: MicroVmSettings,
        config: &Config,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, ConfigError> {
        Ok(Self {
            client: Client::new(sdk),
            images: MicroVmImages::new(sdk, Arc::clone(&clock)),
            settings,
            pools: Self::pools(config)?,
            pace: LaunchRateLimiter::new(LAUNCH_INTERVAL, 2, Arc::clone(&clock)),
            clock,
        })
    }

    /// Validates the pools as [`MicroVmCompute::new`] does.
    pub fn check(config: &Config) -> Result<(), ConfigError> {
        Self::pools(config).map(drop)
    }

    fn pools(config: &Config) -> Result<BTreeMap<PoolName, PoolSettings>, ConfigError> {
        pool_settings(config, &ProviderName::microvm(), |life, _| match life <= LONGEST_LIFE {
            true => Ok(()),
            false => Err(ConfigError::new(format!(
                "a MicroVM's `max_life` is at most {}",
                format_duration(LONGEST_LIFE)
            ))),
        })
    }

    async fn list_image(
        &self,
        image: &str,
        found: &mut BTreeMap<MachineId, Option<Machine>>,
    ) -> Result<(), Unavailable> {
        let request = self.client.list_microvms().image_identifier(image).max_results(PAGE_ITEMS);
        let mut pages = request.into_paginator().send();
        while let Some(page) = pages.next().await {
            let items = match page {
                Ok(page) => page.items,
                // A deleted image must not keep the other pools from being scaled down.
                Err(error) if error.code() == Some(NOT_FOUND) => break,
                Err(error) => return Err(unavailable("list MicroVMs", &error)),
            };
            for item in items {
                let Ok(id) = item.microvm_id.parse::<MachineId>() else { continue };
                let machine = (item.state != MicrovmState::Terminated).then(|| Machine {
                    id: id.clone(),
                    runner: None,
                    started_at: timestamp(&item.started_at),
                    stopped: item.state == MicrovmState::Terminating,
                    obstacle: None,
                });
                // A MicroVM may be listed twice, in two states. Terminated is always the later
                // state.
                if found.get(&id) != Some(&None) {
                    found.insert(id, machine);
                }
            }
        }
        Ok(())
    }

    async fn end(&self, machine: &MachineId) -> Result<Liveness, Unavailable> {
        let id = machine.as_str();
        // A MicroVM that is already terminating may refuse this call, so its state decides.
        let asked = self.client.terminate_microvm().microvm_identifier(id).send().await;
        for pause in CONFIRMATION_PAUSES {
            self.clock.sleep(pause).await;
            let found = match self.client.get_microvm().microvm_identifier(id).send().await {
                Ok(found) => found,
                Err(error) if error.code() == Some(NOT_FOUND) => return Ok(Liveness::Unknown),
                Err(error) => return Err(unavailable("read a MicroVM's state", &error)),
            };
            match (&found.state, &asked) {
                (MicrovmState::Terminated, _) => {
                    tracing::info!(%machine, reason = found.state_reason, "a MicroVM has ended");
                    return Ok(Liveness::Dead);
                }
                (MicrovmState::Terminating, _) | (_, Ok(_)) => {}
                (_, Err(error)) => return Err(unavailable("end a MicroVM", error)),
            }
        }
        Ok(Liveness::Dying)
    }
}

/// Classifies by error code, since the HTTP statuses mislead: a lack of capacity is a 500.
fn launch_error(error: &SdkError<RunMicrovmError>) -> LaunchError {
    let cause = cause(error);
    match (error.code(), FailureKind::of(error)) {
        (Some("ServiceQuotaExceededException"), _) => LaunchError::NoCapacity(format!(
            "{cause} (see the account's quotas for Lambda MicroVMs; a new one has 8 GB of memory in all)"
        )),
        (Some("InsufficientCapacityException"), _) => LaunchError::NoCapacity(cause),
        (None, FailureKind::Refused) => {
            LaunchError::Invalid(format!("{cause} (this region may have no MicroVMs)"))
        }
        (_, fault) => fault.into_launch_error(cause),
    }
}

#[async_trait]
impl Compute for MicroVmCompute {
    async fn launch(
        &self,
        key: &LaunchKey,
        shape: &Shape,
        data: &LaunchData,
    ) -> Result<MachineId, LaunchError> {
        let gone = || LaunchError::Invalid("the pool no longer runs on MicroVMs".into());
        let pool = self.pools.get(&shape.pool).ok_or_else(gone)?;
        let (image, version) = pool.image_for(&shape.asked)?;
        let payload = serde_json::to_string(data).ok().filter(|json| json.len() <= PAYLOAD_BYTES);
        let too_long =
            || LaunchError::Invalid(format!("the launch data is over {PAYLOAD_BYTES} bytes"));
        let payload = payload.ok_or_else(too_long)?;
        let logs = self.settings.logs.as_ref();
        let logging = match logs {
            Some(logs) => {
                Logging::CloudWatch(CloudWatchLogging::builder().log_group(&logs.log_group).build())
            }
            None => Logging::Disabled(LoggingDisabled::builder().build()),
        };
        let life = shape.max_life.unwrap_or(LONGEST_LIFE).min(LONGEST_LIFE);

        // No idle policy is set, because only inbound traffic would count as activity.
        let request = self
            .client
            .run_microvm()
            .client_token(key.to_string())
            .image_identifier(image)
            .set_image_version(version.cloned())
            .run_hook_payload(payload)
            .maximum_duration_in_seconds(life.as_secs() as i32)
            .ingress_network_connectors(&self.settings.ingress_connector)
            .set_egress_network_connectors(pool.egress_connector.clone().map(|arn| vec![arn]))
            .set_execution_role_arn(logs.map(|logs| logs.role_arn.clone()))
            .logging(logging);
        self.pace.wait().await?;
        let started = match request.send().await {
            Ok(started) => started,
            Err(error) => {
                // AWS does not document which of these it returns while an image is being built.
                let may_be_the_image = matches!(
                    error.code(),
                    Some(NOT_FOUND | "ConflictException" | "ValidationException")
                );
                return Err(match may_be_the_image && self.images.is_being_built(image).await {
                    true => LaunchError::NoCapacity(format!("the image {image} is being built")),
                    false => launch_error(&error),
                });
            }
        };
        started.microvm_id.parse().map_err(|error| LaunchError::Unconfirmed(format!("{error}")))
    }

    async fn list(&self) -> Result<Vec<Machine>, Unavailable> {
        let images: BTreeSet<_> =
            self.pools.values().flat_map(PoolSettings::images).map(|(image, _)| image).collect();
        let mut found = BTreeMap::new();
        for image in images {
            self.list_image(image, &mut found).await?;
        }
        Ok(found.into_values().flatten().collect())
    }

    async fn terminate(&self, machines: &[MachineId]) -> Result<Terminated, Unavailable> {
        let ends =
            stream::iter(machines.to_vec()).map(|id| async move { (self.end(&id).await, id) });
        let (mut ends, mut terminated) = (ends.buffered(PARALLEL_ENDS), Terminated::default());
        while let Some((liveness, machine)) = ends.next().await {
            match liveness {
                Ok(Liveness::Dead) => terminated.dead.push(machine),
                Ok(Liveness::Unknown) => terminated.unknown.push(machine),
                Ok(Liveness::Dying) => {}
                Err(error) => tracing::error!(%machine, %error, "not ended"),
            }
        }
        Ok(terminated)
    }

    async fn maintain(&self) -> Vec<(PoolName, Option<String>)> {
        let (MicroVmSettings { built_images, follows_base_image, .. }, mut warnings) =
            (&self.settings, BTreeMap::new());
        for (image, version) in
            self.pools.values().flat_map(PoolSettings::images).collect::<BTreeSet<_>>()
        {
            let warning = match built_images.contains(image) {
                true => self.images.rebuild_or_prune(image, *follows_base_image).await,
                false => self.images.check(image, version).await,
            };
            warnings
                .insert((image, version), warning.unwrap_or_else(|error| Some(error.to_string())));
        }
        let of_pool = |pool: &PoolSettings| pool.images().find_map(|it| warnings.get(&it)?.clone());
        self.pools.iter().map(|(name, pool)| (name.clone(), of_pool(pool))).collect()
    }
}
