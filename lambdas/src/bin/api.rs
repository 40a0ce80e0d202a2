//! Everything that users and agents call.

use std::sync::Arc;

use tfleet_aws::{InstanceIdentity, StsRoles};
use tfleet_lambdas::{Deployment, handlers, variable};
use tfleet_model::ProviderName;

fn main() -> std::process::ExitCode {
    tfleet_lambdas::main(handlers::http(async || {
        let mut deployment = Deployment::load().await?;
        deployment.ports.roles = Some(Arc::new(StsRoles::new(&deployment.sdk)));
        // Without a key, it refuses every instance.
        let public_key = variable("TFLEET_EC2_IDENTITY_KEY").unwrap_or_default();
        deployment
            .ports
            .attestors
            .insert(ProviderName::ec2(), Arc::new(InstanceIdentity { public_key }));
        Ok(deployment.app().api())
    }))
}
