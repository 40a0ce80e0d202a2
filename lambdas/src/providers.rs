//! A deployment's compute providers. Each is enabled if its Terraform module has set its
//! `TFLEET_PROVIDER_*` variable.

use std::sync::Arc;

use tfleet_aws::MicroVmCompute;
use tfleet_aws_ec2::Ec2Compute;
use tfleet_config::Config;
use tfleet_types::ProviderName;

use crate::deployment::json_variable;
use crate::metrics::Metrics;
use crate::{Deployment, Result, variable};

impl Deployment {
    /// Adds the providers, for a function that terminates machines or maintains their images.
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

    /// Adds the providers, the API's URL and launch metrics, for a function that launches machines.
    pub fn with_launchers(self) -> Result<Self> {
        let mut deployment = self.with_providers()?;
        deployment.settings.api_url = variable("TFLEET_API_URL")?;
        if let Some(metrics) = Metrics::from_environment() {
            tfleet_metrics::count_launches(&mut deployment.ports, &(metrics as _));
        }
        Ok(deployment)
    }
}

/// Refuses a config whose pools the launching functions could not use.
pub fn check(config: &Config) -> Result<()> {
    let known = [ProviderName::ec2(), ProviderName::microvm(), ProviderName::external()];
    if let Some(pool) = config.pools.iter().find(|pool| !known.contains(&pool.provider)) {
        return Err(format!(
            "pool `{}`: there is no provider `{}` on AWS",
            pool.name, pool.provider
        )
        .into());
    }
    Ok(Ec2Compute::check(config).and(MicroVmCompute::check(config))?)
}
