//! The EC2 provider. It is a crate of its own because its SDK takes minutes to compile.

mod choices;
mod launch;
mod settings;
mod user_data;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_ec2::Client;
use aws_sdk_ec2::types::{Filter, Instance, InstanceState, InstanceStateName};
pub use settings::Ec2Settings;
use tfleet_api_types::LaunchData;
use tfleet_aws::errors::unavailable;
use tfleet_aws::{LaunchRateLimiter, pool_settings, timestamp};
use tfleet_config::{Config, ConfigError};
use tfleet_ports::{Clock, Compute, LaunchKey, Shape, Terminated, Unavailable};
use tfleet_types::{LaunchError, Machine, MachineId, PoolName, ProviderName, Timestamp};

use crate::launch::LaunchSpec;
use crate::settings::PoolSettings;

const FLEET_TAG: &str = "tfleet:fleet";
const POOL_TAG: &str = "tfleet:pool";
const RUNNER_TAG: &str = "tfleet:runner";

/// An AWS account may launch five instances at once and then two a second. Two scale-ups can run at
/// once, so each takes half of that rate.
const LAUNCH_INTERVAL: Duration = Duration::from_secs(1);
const LAUNCH_BURST: u32 = 5;
const PAGE_ITEMS: i32 = 1000;
/// The most values that a filter takes.
const FILTER_VALUES: usize = 200;

pub struct Ec2Compute {
    client: Client,
    settings: Ec2Settings,
    pools: BTreeMap<PoolName, PoolSettings>,
    pace: LaunchRateLimiter,
}

fn filter<'a>(name: &str, values: impl IntoIterator<Item = &'a str>) -> Filter {
    let values = values.into_iter().map(str::to_owned).collect();
    Filter::builder().name(name).set_values(Some(values)).build()
}

fn is_in(state: Option<&InstanceState>, names: &[InstanceStateName]) -> bool {
    state.and_then(InstanceState::name).is_some_and(|name| names.contains(name))
}

fn machine(instance: &Instance) -> Option<Machine> {
    use InstanceStateName::{ShuttingDown, Stopped, Stopping};
    let runner = instance.tags().iter().find(|tag| tag.key() == Some(RUNNER_TAG));
    Some(Machine {
        id: instance.instance_id()?.parse().ok()?,
        runner: runner.and_then(|tag| tag.value()?.parse().ok()),
        started_at: instance.launch_time().map_or(Timestamp::from_millis(0), timestamp),
        stopped: is_in(instance.state(), &[ShuttingDown, Stopping, Stopped]),
        obstacle: None,
    })
}

impl Ec2Compute {
    /// Fails if an EC2 pool in `config` is invalid.
    pub fn new(
        sdk: &SdkConfig,
        settings: Ec2Settings,
        config: &Config,
        clock: Arc<dyn Clock>,
    ) -> Result<Self, ConfigError> {
        let pace = LaunchRateLimiter::new(LAUNCH_INTERVAL, LAUNCH_BURST, clock);
        Ok(Self { client: Client::new(sdk), settings, pools: Self::pools(config)?, pace })
    }

    /// Validates the pools as [`Ec2Compute::new`] does.
    pub fn check(config: &Config) -> Result<(), ConfigError> {
        Self::pools(config).map(drop)
    }

    fn pools(config: &Config) -> Result<BTreeMap<PoolName, PoolSettings>, ConfigError> {
        let mut pools =
            pool_settings(config, &ProviderName::ec2(), |_, pool: &PoolSettings| pool.validate())?;
        for (name, settings) in &mut pools {
            let shapes = config.pool(name).and_then(|pool| pool.shapes.clone());
            settings.shapes = shapes.unwrap_or_default();
        }
        Ok(pools)
    }

    /// Uses filters, because naming an id that EC2 does not know would fail the whole call.
    async fn describe(&self, filters: Vec<Filter>) -> Result<Vec<Instance>, Unavailable> {
        let request = self.client.describe_instances().set_filters(Some(filters));
        let pages = request.max_results(PAGE_ITEMS).into_paginator().items().send();
        let found =
            pages.try_collect().await.map_err(|error| unavailable("list instances", &error))?;
        Ok(found.into_iter().flat_map(|reservation| reservation.instances).flatten().collect())
    }

    /// Asks EC2 to terminate `machines`, and returns the ones that are already terminated.
    async fn ask_to_end(&self, machines: &[MachineId]) -> Result<Vec<MachineId>, Unavailable> {
        let ids = machines.iter().map(MachineId::to_string).collect();
        let answer = self.client.terminate_instances().set_instance_ids(Some(ids)).send().await;
        let answer = answer.map_err(|error| unavailable("end instances", &error))?;
        let changes = answer.terminating_instances().iter();
        let dead = changes
            .filter(|change| is_in(change.current_state(), &[InstanceStateName::Terminated]));
        Ok(dead.filter_map(|change| change.instance_id()?.parse().ok()).collect())
    }

    async fn end(
        &self,
        machines: &[MachineId],
        terminated: &mut Terminated,
    ) -> Result<(), Unavailable> {
        let by_id = filter("instance-id", machines.iter().map(MachineId::as_str));
        let (found, mut alive) = (self.describe(vec![by_id]).await?, Vec::new());
        for id in machines.iter().cloned() {
            match found.iter().find(|instance| instance.instance_id() == Some(id.as_str())) {
                None => terminated.unknown.push(id),
                Some(found) if is_in(found.state(), &[InstanceStateName::Terminated]) => {
                    terminated.dead.push(id)
                }
                Some(_) => alive.push(id),
            }
        }
        if alive.len() > 1
            && let Ok(dead) = self.ask_to_end(&alive).await
        {
            terminated.dead.extend(dead);
            return Ok(());
        }
        // One instance that cannot be terminated fails the whole call, so try each on its own.
        for machine in alive {
            match self.ask_to_end(std::slice::from_ref(&machine)).await {
                Ok(dead) => terminated.dead.extend(dead),
                Err(error) => tracing::error!(%machine, %error, "not ended"),
            }
        }
        Ok(())
    }
}

#[async_trait]
impl Compute for Ec2Compute {
    async fn launch(
        &self,
        key: &LaunchKey,
        shape: &Shape,
        data: &LaunchData,
    ) -> Result<MachineId, LaunchError> {
        let (Some(pool), Some(max_life)) = (self.pools.get(&shape.pool), shape.max_life) else {
            return Err(LaunchError::Invalid("the pool no longer runs on EC2".into()));
        };
        let user_data = user_data::script(&user_data::variables(pool, data, max_life))?;
        self.launch_spec(&LaunchSpec { key, shape, pool, user_data }).await
    }

    async fn list(&self) -> Result<Vec<Machine>, Unavailable> {
        let states = ["pending", "running", "shutting-down", "stopping", "stopped"];
        let ours = filter(&format!("tag:{FLEET_TAG}"), [self.settings.fleet.as_str()]);
        let instances = self.describe(vec![ours, filter("instance-state-name", states)]).await?;
        Ok(instances.iter().filter_map(machine).collect())
    }

    async fn terminate(&self, machines: &[MachineId]) -> Result<Terminated, Unavailable> {
        let mut terminated = Terminated::default();
        for batch in machines.chunks(FILTER_VALUES) {
            self.end(batch, &mut terminated).await?;
        }
        Ok(terminated)
    }
}
