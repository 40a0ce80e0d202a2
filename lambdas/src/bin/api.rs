//! Everything that users and agents call.

use std::sync::Arc;

use tfleet_aws::StsRoles;
use tfleet_lambdas::{Deployment, handlers};

fn main() -> std::process::ExitCode {
    tfleet_lambdas::main(handlers::http(async || {
        let mut deployment = Deployment::load().await?;
        deployment.ports.roles = Some(Arc::new(StsRoles::new(&deployment.sdk)));
        Ok(deployment.app().api())
    }))
}
