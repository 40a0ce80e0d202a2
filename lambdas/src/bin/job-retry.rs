//! Acts on deadlines, and makes up for lost wake-ups.

use tfleet_lambdas::{Deployment, handlers};
use tfleet_ports::Function;

fn main() -> std::process::ExitCode {
    tfleet_lambdas::main(handlers::passes(Function::JobRetry, async || {
        Ok(Deployment::load().await?.app())
    }))
}
