//! The control plane on AWS Lambda: one program, which each of the eight functions runs.
//!
//! A function freezes as soon as it answers, so nothing here runs in the background.

pub mod functions;
pub mod handlers;
pub mod job_queue;
pub mod metrics;
pub mod providers;

mod deployment;
mod housekeeping;

use std::process::ExitCode;

pub use deployment::{Deployment, variable};
pub use lambda_runtime::Error;
use tokio::sync::OnceCell;
use tracing_subscriber::EnvFilter;

pub type Result<T> = std::result::Result<T, Error>;

/// Runs a function as this process, with its log as JSON lines.
pub fn main(function: impl Future<Output = Result<()>>) -> ExitCode {
    tfleet_static_libc::use_own_name_services();
    // The SDK's own debug lines can hold signed requests and credentials.
    let level = variable("TFLEET_LOG").unwrap_or_else(|_| "info".into());
    let filter = EnvFilter::new(format!("warn,tfleet={level}"));
    let log = tracing_subscriber::fmt().json().flatten_event(true).with_span_list(false);
    log.with_target(false).with_env_filter(filter).init();

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    match runtime.map_err(Error::from).and_then(|runtime| runtime.block_on(function)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            tracing::error!(%error, "the function cannot run");
            ExitCode::FAILURE
        }
    }
}

/// A value that a function builds before its first event. If that fails, each event retries and
/// gets the error, whereas exiting would tell the caller nothing.
pub struct Prepared<T, F> {
    made: OnceCell<T>,
    make: F,
}

impl<T, F, Making> Prepared<T, F>
where
    F: Fn() -> Making,
    Making: Future<Output = Result<T>>,
{
    /// Makes the first attempt during Lambda's init phase, when the process has a whole CPU core.
    pub async fn new(make: F) -> Self {
        let prepared = Self { made: OnceCell::new(), make };
        if let Err(error) = prepared.get().await {
            tracing::error!(%error, "could not start");
        }
        prepared
    }

    pub async fn get(&self) -> Result<&T> {
        self.made.get_or_try_init(&self.make).await
    }
}
