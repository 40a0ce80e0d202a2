//! The binary that every Lambda function runs.

fn main() -> std::process::ExitCode {
    tfleet_lambdas::main(tfleet_lambdas::functions::run())
}
