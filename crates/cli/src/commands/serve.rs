use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use tfleet_model::{Problem, Scope};
use tfleet_terraform::Context;

use super::Outcome;
use crate::args::ServeArgs;
use crate::embedded::{Adapters, Fleet, Listener, load_config, until};
use crate::follow::Interrupts;

const WIND_DOWN: Duration = Duration::from_secs(10);

pub(super) async fn run(args: ServeArgs) -> Outcome {
    let mut interrupts = Interrupts::listen()?;
    let adapters = Adapters::open().await?;
    let home = &adapters.home;
    let usual = [PathBuf::from("tfleet.toml"), home.config()];
    let file = args.config.or_else(|| usual.into_iter().find(|path| path.exists()));
    let config = load_config(file.as_deref())?;
    let _only_server = home.lock_server().doing("lock", home.path())?.ok_or_else(|| {
        Problem::conflict(format!("another server is using {}", home.path().display()))
            .hint("stop it, or set TFLEET_HOME to another directory")
    })?;

    let listener = Listener::bind(&args.listen).await?;
    let mut fleet = Fleet::start(&adapters, config.clone(), Scope::Server, listener).await?;
    match &file {
        Some(file) => tracing::info!("config: {}", file.display()),
        None => tracing::info!("config: none, so there is one default pool"),
    }
    for repository in &config.repositories {
        let secret = home.secrets().join(repository.webhook_secret().as_str());
        tracing::info!("webhook secret of {}: {}", repository.name, secret.display());
    }
    tracing::info!("admin token: {}", home.admin_token().display());
    tracing::info!("listening on {}", fleet.url);

    interrupts.next().await;
    fleet.stop_functions().await;
    until(WIND_DOWN, || fleet.app.control().dismiss_idle_runners()).await?;
    tracing::info!(
        "stopped; any running job goes on, and reports when a server is back on this address"
    );
    Ok(ExitCode::SUCCESS)
}
