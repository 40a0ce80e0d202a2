//! Evaluates and tests policies that are written in Rego, as conftest, HCP Terraform and OPA do.

mod builtins;
mod child;
mod files;
mod filters;
mod heads;
mod locals;
mod loops;
mod metadata;
mod negation;
mod policies;
mod program;
mod pushdown;
mod syntax;
mod testing;

pub use child::{RegoEngine, act_as_evaluator};
pub use files::{read_set, read_with_tests};
pub use testing::{TestOutcome, TestResult, run_tests};

/// The interpreter recurses with each call of a rule or a function.
const STACK_BYTES: usize = 32 << 20;

fn with_large_stack<'scope, T: Send + 'scope>(
    scope: &'scope std::thread::Scope<'scope, '_>,
    work: impl FnOnce() -> tfleet_types::Result<T> + Send + 'scope,
) -> impl FnOnce() -> tfleet_types::Result<T> {
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
    let failed = || tfleet_types::Problem::failed("the Rego interpreter crashed");
    move || thread.map_err(|_| failed())?.join().map_err(|_| failed())?
}
