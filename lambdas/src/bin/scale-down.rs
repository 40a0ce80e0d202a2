//! Ends finished, idle, unbooted and unknown machines.

use tfleet_lambdas::{Deployment, handlers};
use tfleet_ports::Function;

fn main() -> std::process::ExitCode {
    tfleet_lambdas::main(handlers::passes(Function::ScaleDown, async || {
        Ok(Deployment::load().await?.with_providers()?.app())
    }))
}
