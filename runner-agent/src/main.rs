//! The standalone `tfleet-agent` binary.

use std::process::ExitCode;

use clap::Parser;

/// Runs tfleet's jobs on this machine.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: tfleet_agent::Command,
}

fn main() -> ExitCode {
    tfleet_static_libc::use_own_name_services();
    tfleet_terragrunt::act_as_stand_in()
        .unwrap_or_else(|| tfleet_agent::main(Arguments::parse().command, &[]))
}
