//! The eight functions, each with the adapters that it uses.

use std::sync::Arc;

use serde::de::IgnoredAny;
use tfleet_aws::{InstanceIdentity, StsRoles};
use tfleet_ports::Function;
use tfleet_types::ProviderName;

use crate::handlers::{events, http, passes};
use crate::metrics::Metrics;
use crate::{Deployment, Prepared, Result, housekeeping, job_queue, variable};

/// Runs the function that the environment names, until Lambda ends the process.
pub async fn run() -> Result<()> {
    // Boxed, or this future would be as large as the largest function's.
    match variable("TFLEET_FUNCTION")?.as_str() {
        "api" => Box::pin(api()).await,
        "webhook" => Box::pin(http(async || Ok(Deployment::load().await?.app().webhooks()))).await,
        "scale-up" => Box::pin(job_queue::consume()).await,
        "scale-down" => Box::pin(scale_down()).await,
        "pool" => Box::pin(pool()).await,
        "job-retry" => Box::pin(job_retry()).await,
        "reporter" => Box::pin(reporter()).await,
        "housekeeping" => Box::pin(housekeeping::run()).await,
        other => {
            Err(format!("TFLEET_FUNCTION names `{other}`, which is not one of tfleet's functions")
                .into())
        }
    }
}

async fn api() -> Result<()> {
    http(async || {
        let mut deployment = Deployment::load().await?;
        deployment.ports.roles = Some(Arc::new(StsRoles::new(&deployment.sdk)));
        // Without the public key, the API refuses every EC2 instance.
        let public_key = variable("TFLEET_EC2_IDENTITY_KEY").unwrap_or_default();
        let identity = Arc::new(InstanceIdentity { public_key });
        deployment.ports.attestors.insert(ProviderName::ec2(), identity);
        Ok(deployment.app().api())
    })
    .await
}

async fn scale_down() -> Result<()> {
    passes(Function::ScaleDown, async || Ok(Deployment::load().await?.with_providers()?.app()))
        .await
}

async fn pool() -> Result<()> {
    passes(Function::Pool, async || Ok(Deployment::load().await?.with_launchers()?.app())).await
}

/// Job-retry has the fastest timer, so it also wakes scale-down and writes the gauges.
async fn job_retry() -> Result<()> {
    let app = Prepared::new(async || Ok(Deployment::load().await?.app())).await;
    events(async |_: IgnoredAny, _| {
        let app = app.get().await?;
        let pass = app.control().fleet().run(Function::JobRetry).await;
        app.control().fleet().wake_scale_down_if_needed().await.and(pass)?;
        match Metrics::from_environment() {
            Some(metrics) => metrics.record_load(app).await,
            None => Ok(()),
        }
    })
    .await
}

async fn reporter() -> Result<()> {
    passes(Function::Reporter, async || {
        let mut deployment = Deployment::load().await?;
        // The URL is set only if there are pull request comments that link to the API.
        deployment.settings.api_url = variable("TFLEET_API_URL").unwrap_or_default();
        if let Some(metrics) = Metrics::from_environment() {
            deployment.subscribers.push(Arc::new(tfleet_metrics::JobCounter(metrics)));
        }
        Ok(deployment.app())
    })
    .await
}
