//! Keeps each pool's warm minimum.

use tfleet_lambdas::{Deployment, handlers};
use tfleet_ports::Function;

fn main() -> std::process::ExitCode {
    tfleet_lambdas::main(handlers::passes(Function::Pool, async || {
        Ok(Deployment::load().await?.with_launchers()?.app())
    }))
}
