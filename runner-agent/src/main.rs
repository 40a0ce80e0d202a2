use std::process::ExitCode;

use clap::Parser;

/// Runs tfleet's jobs on this machine. Its launch data comes on standard input.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(flatten)]
    options: tfleet_agent::Options,
}

fn main() -> ExitCode {
    tfleet_agent::main(Arguments::parse().options)
}
