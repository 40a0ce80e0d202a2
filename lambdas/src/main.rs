//! The binary that every Lambda function runs.

fn main() -> std::process::ExitCode {
    tfleet_rego::act_as_evaluator()
        .unwrap_or_else(|| tfleet_lambdas::main(tfleet_lambdas::functions::run()))
}
