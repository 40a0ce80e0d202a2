//! A Kubernetes controller for tfleet's API. It runs no engine, and keeps nothing that a restart
//! could lose. Each reconcile pass sends a resource's declaration to the server, and the server
//! starts a job only if the declaration has changed.

mod connection;
mod context;
mod controllers;
mod crds;
mod events;
mod external;
mod kinds;
mod managed;
mod objects;
mod providers;
mod reconcile;
mod status;
mod values;

use std::io::Write;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use axum::routing::get;
use clap::{Args, Parser, Subcommand};
use tfleet_types::{Problem, parse_duration};
use tracing_subscriber::EnvFilter;

use crate::context::Context;

type Result<T, E = Problem> = std::result::Result<T, E>;

/// Reconciles tfleet's workspaces, templates, variables, teams and tokens from Kubernetes resources.
#[derive(Parser)]
#[command(name = "tfleet-kube", version)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    options: Options,
}

#[derive(Subcommand)]
enum Command {
    /// Print the CustomResourceDefinitions
    Crds,
}

#[derive(Args)]
struct Options {
    /// Watch only this namespace [default: all]
    #[arg(long, env = "TFLEET_KUBE_NAMESPACE")]
    namespace: Option<String>,
    /// A name that distinguishes this cluster from others that use the same server. Never change it
    #[arg(long, env = "TFLEET_KUBE_CLUSTER", default_value = "default")]
    cluster: String,
    /// How often to reconcile a resource that has no work in progress
    #[arg(long, env = "TFLEET_KUBE_POLL", default_value = "5m", value_parser = parse_duration)]
    poll: Duration,
    /// Serve GET /healthz on this address
    #[arg(long, env = "TFLEET_KUBE_HEALTH", value_name = "ADDR")]
    health: Option<SocketAddr>,
}

// One thread is enough: the controller only waits for Kubernetes and the tfleet server.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    tfleet_static_libc::use_own_name_services();
    let Arguments { command, options } = Arguments::parse();
    let outcome = match command {
        Some(Command::Crds) => print_crds(),
        None => run(options).await,
    };
    let Err(problem) = outcome else { return ExitCode::SUCCESS };
    eprintln!("error: {}", status::format_problem(&problem));
    ExitCode::FAILURE
}

fn print_crds() -> Result<()> {
    let written = std::io::stdout().write_all(crds::as_yaml()?.as_bytes());
    written.map_err(|error| Problem::failed(format!("could not write the output: {error}")))
}

async fn run(options: Options) -> Result<()> {
    let filter =
        EnvFilter::try_from_env("TFLEET_LOG").unwrap_or_else(|_| "warn,tfleet_kube=info".into());
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_ansi(false)
        .with_writer(std::io::stderr)
        .init();
    if let Some(address) = options.health {
        let listener = tokio::net::TcpListener::bind(address).await;
        let listener = listener
            .map_err(|error| Problem::failed(format!("could not listen on {address}: {error}")))?;
        let routes = axum::Router::new().route("/healthz", get(async || "ok\n"));
        tokio::spawn(axum::serve(listener, routes).into_future());
    }
    let context = Context::new(options).await?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "started");
    controllers::run(Arc::new(context)).await;
    Ok(())
}
