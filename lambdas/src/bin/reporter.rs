//! Hands each change of a job's status to the features, and to the metrics.

use std::sync::Arc;

use tfleet_lambdas::metrics::Metrics;
use tfleet_lambdas::{Deployment, handlers};
use tfleet_ports::Function;

fn main() -> std::process::ExitCode {
    tfleet_lambdas::main(handlers::passes(Function::Reporter, async || {
        let mut deployment = Deployment::load().await?;
        if let Some(metrics) = Metrics::from_environment() {
            deployment.subscribers.push(Arc::new(metrics));
        }
        Ok(deployment.app())
    }))
}
