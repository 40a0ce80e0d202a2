//! `serve`.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;
use tfleet_config::TlsFiles;

use tfleet_embedded::{Adapters, ConfigFile, Fleet, Listener, providers, until};
use tfleet_files::Context;
use tfleet_metrics::Prometheus;
use tfleet_types::{Problem, ProviderName, Scope};
use tokio::signal::unix::{SignalKind, signal};

use super::Outcome;
use crate::args::ServeArgs;
use crate::failure::Failure;
use crate::follow::Interrupts;

const WIND_DOWN: Duration = Duration::from_secs(10);
/// How long shutdown waits for requests in flight. Kubernetes waits 30 s before it kills.
const LAST_ANSWERS: Duration = Duration::from_secs(10);

/// The parts of the server that survive a reload of the config.
struct Server {
    adapters: Adapters,
    named_config: Option<PathBuf>,
    /// The provider for pools that name none.
    provider: ProviderName,
    /// The files that the flags name, which outrank the config's.
    tls: Option<TlsFiles>,
    listener: Listener,
    metrics: Arc<Prometheus>,
}

pub(super) async fn run(args: ServeArgs) -> Outcome {
    let mut interrupts = Interrupts::listen()?;
    let mut hangups = signal(SignalKind::hangup()).map_err(|it| Problem::failed(it.to_string()))?;
    // At a terminal, SIGHUP means that the terminal is closing, not "reload the config".
    let is_at_a_terminal = std::io::stderr().is_terminal();
    let (home, named_config) = (tfleet_embedded::storage::open_home()?, args.config.config);
    let adapters = match ConfigFile::for_a_server(named_config.clone(), &home).read()?.0.storage {
        Some(storage) => Adapters::open_shared(&home, &storage).await?,
        None => Adapters::open().await?,
    };
    let _only_server = home.lock_server().doing("lock", home.path())?.ok_or_else(|| {
        Problem::conflict(format!("another server is using {}", home.path().display()))
            .hint("stop it, or set TFLEET_HOME to another directory")
    })?;
    let mut listener = Listener::bind(&args.listen).await?;
    listener.open_to_sandboxes(&home).doing("listen on", &home.socket())?;

    let server = Server {
        adapters,
        named_config,
        provider: args.provider,
        tls: args.tls_cert.zip(args.tls_key).map(|(cert, key)| TlsFiles { cert, key }),
        listener,
        metrics: Arc::default(),
    };
    let mut fleet = server.start().await?;
    tracing::info!("admin token: {}", home.admin_token().display());
    tracing::info!("console: {}/ui", fleet.url);
    tracing::info!("listening on {}", fleet.url);
    while tokio::select! { () = interrupts.next() => false, _ = hangups.recv() => !is_at_a_terminal }
    {
        match server.start().await {
            Ok(next) => {
                tokio::spawn(std::mem::replace(&mut fleet, next).close());
                tracing::info!("reloaded");
            }
            Err(failure) => tracing::error!("kept the old config: {}", failure.into_problem()),
        }
    }

    fleet.stop_functions().await;
    until(WIND_DOWN, || fleet.app.control().fleet().dismiss_idle_runners()).await?;
    fleet.stop_holding();
    let _ = tokio::time::timeout(LAST_ANSWERS, fleet.close()).await;
    tracing::info!(
        "stopped; any running job goes on, and reports when a server is back on this address"
    );
    Ok(ExitCode::SUCCESS)
}

impl Server {
    async fn start(&self) -> Result<Fleet, Failure> {
        let Self { adapters, named_config, provider, tls, listener, metrics } = self;
        let file = ConfigFile::for_a_server(named_config.clone(), &adapters.home);
        let (mut config, text) = file.read()?;
        providers::default_to(provider, &mut config);
        config.tls = tls.clone().or(config.tls);
        let fleet = Fleet::start(adapters, config.clone(), Scope::Server, listener, Some(metrics));
        let fleet = fleet.await.map_err(|error| file.explain(error, &text))?;
        tracing::info!("config: {file}");
        for pool in config.pools.iter().filter(|pool| pool.provider == ProviderName::process()) {
            tracing::warn!(pool = %pool.name, "jobs run as plain processes, which isolate nothing");
        }
        for repository in &config.repositories {
            let secret = adapters.secrets_dir().join(repository.webhook_secret().as_str());
            tracing::info!("webhook secret of {}: {}", repository.name, secret.display());
        }
        for (what, file) in adapters.missing_secrets(&config) {
            tracing::warn!("put {what} in {}", file.display());
        }
        for unmatched in
            fleet.app.control().workspaces().unmatched_in_config().await.unwrap_or_default()
        {
            tracing::warn!("{unmatched}");
        }
        Ok(fleet)
    }
}
