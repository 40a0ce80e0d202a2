//! Pairs ready jobs with runners, and launches.

fn main() -> std::process::ExitCode {
    tfleet_lambdas::main(tfleet_lambdas::job_queue::consume())
}
