//! The `tfleet` command.

mod args;
mod changed_files;
mod choice;
mod cloud_block;
mod commands;
mod connection;
mod engine_config;
mod failure;
mod follow;
mod login;
mod request;
mod ui;

use std::io::IsTerminal;
use std::process::ExitCode;

use tfleet_types::Problem;
use tracing_subscriber::EnvFilter;

use crate::args::{Arguments, Command, RunnerCommand};
use crate::failure::Failure;
use crate::ui::Output;

/// The client reports a bad certificate itself, in one line.
const QUIET: &str = "warn,rustls_platform_verifier=off";

fn main() -> ExitCode {
    if let Some(status) =
        tfleet_terragrunt::act_as_stand_in().or_else(tfleet_rego::act_as_evaluator)
    {
        return status;
    }
    let arguments = match Arguments::read(std::env::args_os()) {
        Ok(arguments) => arguments,
        Err(error) => return failure::report_usage(&error),
    };
    if let Command::Agent(command) = arguments.command {
        return tfleet_agent::main(command, &["agent"]);
    }
    if arguments.no_color {
        anstream::ColorChoice::Never.write_global();
    }
    start_tracing(&arguments);
    let output = Output { json: arguments.json };
    run(arguments, output).unwrap_or_else(|failure| failure.report(output))
}

fn run(arguments: Arguments, output: Output) -> Result<ExitCode, Failure> {
    if let Some(dir) = &arguments.chdir {
        let failed =
            |error| Problem::invalid(format!("could not enter {}: {error}", dir.display()));
        std::env::set_current_dir(dir).map_err(failed)?;
    }
    let runtime =
        tokio::runtime::Runtime::new().map_err(|error| Problem::failed(error.to_string()))?;
    let result = runtime.block_on(commands::run(arguments.command, output));
    // A thread may still be waiting for an answer at the terminal.
    runtime.shutdown_background();
    result
}

/// `TFLEET_LOG` takes a level or a `tracing` filter.
fn start_tracing(arguments: &Arguments) {
    let serving =
        matches!(arguments.command, Command::Serve(_) | Command::Runner(RunnerCommand::Start(_)));
    let filter = EnvFilter::try_from_env("TFLEET_LOG");
    let filter =
        filter.unwrap_or_else(|_| EnvFilter::new(if serving { "warn,tfleet=info" } else { QUIET }));
    let colour = std::io::stderr().is_terminal() && !arguments.no_color;
    let logger = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr);
    let logger = logger.with_target(false).log_internal_errors(false);
    if serving && arguments.json { logger.json().init() } else { logger.with_ansi(colour).init() }
}
