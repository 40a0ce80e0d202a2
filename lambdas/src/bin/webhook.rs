//! Verifies a webhook, and records its job.

use tfleet_lambdas::{Deployment, handlers};

fn main() -> std::process::ExitCode {
    tfleet_lambdas::main(handlers::http(async || Ok(Deployment::load().await?.app().webhooks())))
}
