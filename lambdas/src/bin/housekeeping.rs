//! Makes the fleet's secrets, which keeps them out of Terraform's state, and deletes what has
//! expired. Terraform calls it once at each apply, so a config that it refuses fails the apply.

use std::time::Duration;

use backon::{ConstantBuilder, Retryable};
use serde_json::Value;
use tfleet_app::App;
use tfleet_lambdas::{Deployment, Error, Result, handlers, providers};
use tfleet_model::SecretName;
use tfleet_ports::{Function, Unavailable};

fn main() -> std::process::ExitCode {
    tfleet_lambdas::main(handlers::events(async |event: Value, _| {
        if let Some(name) = event["reset_key"].as_str().map(str::to_owned) {
            return reset_key(name).await;
        }
        if event["prepare"] != true {
            return sweep().await;
        }
        // A role's grants take a while to spread after Terraform has made them.
        let pauses = ConstantBuilder::new().with_delay(Duration::from_secs(3)).with_max_times(15);
        (async || prepare(&app().await?).await).retry(pauses).when(may_pass).await
    }))
}

/// Made afresh each time, so that no cache hides a secret that was just deleted.
async fn app() -> Result<App> {
    // Boxed, or the SDK's futures nest deeper than the compiler allows.
    Ok(Box::pin(Deployment::load()).await?.app())
}

async fn prepare(app: &App) -> Result<()> {
    providers::check(app.control().config())?;
    app.control().ensure_server_keys().await?;
    app.control().ensure_admin_token().await?;
    Ok(app.prepare_webhooks().await?)
}

/// As `tfleet reset-key`, for whoever may invoke this function.
async fn reset_key(name: String) -> Result<()> {
    let name: SecretName = name.parse()?;
    app().await?.control().reset_key(&name).await?;
    Ok(())
}

async fn sweep() -> Result<()> {
    let app = app().await?;
    let prepared = prepare(&app).await;
    app.control().run(Function::Housekeeping).await?;
    prepared
}

fn may_pass(error: &Error) -> bool {
    error.is::<Unavailable>()
        || matches!(error.downcast_ref(), Some(tfleet_app::Error::Unavailable(_)))
}
