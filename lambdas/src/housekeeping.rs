//! The housekeeping function. Besides deleting expired data, it is invoked by Terraform to check
//! the config, create the fleet's secrets outside Terraform's state, and drain the fleet before a
//! destroy.

use std::time::{Duration, Instant};

use backon::{ConstantBuilder, Retryable};
use serde::Deserialize;
use serde_json::{Value, json};
use tfleet_app::App;
use tfleet_aws::{MicroVmImages, move_parameters};
use tfleet_ports::{Function, SecretError, Unavailable};
use tfleet_types::SecretName;

use crate::{Deployment, Error, Result, handlers, providers, variable};

/// How long to retry or drain. It must fit in the function's five-minute timeout.
const PATIENCE: Duration = Duration::from_secs(200);
const PAUSE: Duration = Duration::from_secs(3);

/// The invocation's payload. A timer event has none of these fields.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Request {
    prepare: bool,
    /// Does what `tfleet reset-key` does, for anyone who may invoke this function.
    reset_key: Option<SecretName>,
    newest_version_of_base: Option<String>,
    /// Terraform adds this field when it invokes us on a resource's create, update and delete.
    tf: Option<Lifecycle>,
}

#[derive(Deserialize)]
struct Lifecycle {
    action: String,
}

pub(crate) async fn run() -> Result<()> {
    handlers::events(async |request: Request, _| {
        let is_terraforms = request.prepare || request.newest_version_of_base.is_some();
        // Retry, since new IAM grants take time to propagate and a new bucket may miss a fresh
        // write.
        let pauses = ConstantBuilder::new().with_delay(PAUSE).without_max_times();
        let started = Instant::now();
        let may_pass =
            |error: &Error| is_terraforms && is_unavailable(error) && started.elapsed() < PATIENCE;
        // Boxed, or the SDK's futures nest deeper than the compiler allows.
        (|| Box::pin(answer(&request))).retry(pauses).when(may_pass).await
    })
    .await
}

async fn answer(request: &Request) -> Result<Value> {
    // Loaded afresh each time, so that no cache hides a secret that was just deleted.
    let deployment = Box::pin(Deployment::load()).await?.with_providers()?;
    let Deployment { sdk, ports, settings, .. } = &deployment;
    if let Some(base) = &request.newest_version_of_base {
        let images = MicroVmImages::new(sdk, ports.clock.clone());
        return Ok(json!({"version": images.newest_version_of_base(base).await?}));
    }
    if request.prepare {
        move_parameters(sdk, &variable("TFLEET_SSM_PATH")?, &settings.config, &*ports.secrets)
            .await?;
    }
    let app = deployment.app();
    match request {
        Request { prepare: true, .. } => prepare(&app).await?,
        Request { reset_key: Some(name), .. } => drop(app.control().vault().reset_key(name).await?),
        Request { tf: Some(it), .. } if it.action == "delete" => {
            app.control().fleet().drain_for_destroy(PATIENCE).await?
        }
        Request { tf: Some(_), .. } => app.control().fleet().undo_drain().await?,
        _ => {
            let prepared = prepare(&app).await;
            app.control().fleet().run(Function::Housekeeping).await?;
            prepared?;
        }
    }
    Ok(Value::Null)
}

async fn prepare(app: &App) -> Result<()> {
    providers::check(app.control().config())?;
    app.control().vault().ensure_server_keys().await?;
    app.control().identity().ensure_admin_token().await?;
    app.check_policies().await?;
    Ok(app.prepare_webhooks().await?)
}

fn is_unavailable(error: &Error) -> bool {
    error.is::<Unavailable>()
        || matches!(error.downcast_ref(), Some(SecretError::Unavailable(_)))
        || matches!(error.downcast_ref(), Some(tfleet_app::Error::Unavailable(_)))
}
