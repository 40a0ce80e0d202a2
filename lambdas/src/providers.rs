//! The compute providers of a deployment. Each is on if its module has set its variable.

use std::sync::Arc;

use async_trait::async_trait;
use tfleet_aws::MicroVmCompute;
use tfleet_aws_ec2::Ec2Compute;
use tfleet_model::config::Config;
use tfleet_model::wire::LaunchData;
use tfleet_model::{LaunchError, Machine, MachineId, ProviderName};
use tfleet_ports::{Compute, LaunchKey, Shape, Terminated, Unavailable};

use crate::deployment::json_variable;
use crate::metrics::Metrics;
use crate::{Deployment, Result, variable};

impl Deployment {
    /// For a function that ends machines.
    pub fn with_providers(mut self) -> Result<Self> {
        let (sdk, config, clock) = (&self.sdk, &self.settings.config, &self.ports.clock);
        if let Some(settings) = json_variable("TFLEET_PROVIDER_EC2")? {
            let ec2 = Ec2Compute::new(sdk, settings, config, Arc::clone(clock))?;
            self.ports.compute.insert(ProviderName::ec2(), Arc::new(ec2));
        }
        if let Some(settings) = json_variable("TFLEET_PROVIDER_MICROVM")? {
            let microvms = MicroVmCompute::new(sdk, settings, config, Arc::clone(clock))?;
            self.ports.compute.insert(ProviderName::microvm(), Arc::new(microvms));
        }
        Ok(self)
    }

    /// For a function that launches them.
    pub fn with_launchers(self) -> Result<Self> {
        let mut deployment = self.with_providers()?;
        deployment.settings.api_url = variable("TFLEET_API_URL")?;
        if let Some(metrics) = Metrics::from_environment() {
            for compute in deployment.ports.compute.values_mut() {
                *compute =
                    Arc::new(Counted { compute: Arc::clone(compute), metrics: metrics.clone() });
            }
        }
        Ok(deployment)
    }
}

/// Refuses a config whose pools the launching functions could not use.
pub fn check(config: &Config) -> Result<()> {
    let known = [ProviderName::ec2(), ProviderName::microvm()];
    if let Some(pool) = config.pools.iter().find(|pool| !known.contains(&pool.provider)) {
        return Err(format!(
            "pool `{}`: there is no provider `{}` on AWS",
            pool.name, pool.provider
        )
        .into());
    }
    Ok(Ec2Compute::check(config).and(MicroVmCompute::check(config))?)
}

/// Counts a provider's launches.
struct Counted {
    compute: Arc<dyn Compute>,
    metrics: Metrics,
}

#[async_trait]
impl Compute for Counted {
    async fn launch(
        &self,
        key: &LaunchKey,
        shape: &Shape,
        data: &LaunchData,
    ) -> std::result::Result<MachineId, LaunchError> {
        let launched = self.compute.launch(key, shape, data).await;
        self.metrics.launch(&key.runner, launched.is_ok());
        launched
    }

    async fn list(&self) -> std::result::Result<Vec<Machine>, Unavailable> {
        self.compute.list().await
    }

    async fn terminate(
        &self,
        machines: &[MachineId],
    ) -> std::result::Result<Terminated, Unavailable> {
        self.compute.terminate(machines).await
    }
}
