//! Runs `test_` rules, as `opa test` does.

use regorus::Value;
use serde::Serialize;
use tfleet_types::{PolicyFiles, Result};

use crate::program::{NamedRule, Program, explain};
use crate::with_large_stack;

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum TestOutcome {
    Passed,
    Failed,
    Skipped,
    Error { message: String },
}

#[derive(Debug, Clone, Serialize)]
pub struct TestResult {
    pub file: String,
    pub name: String,
    #[serde(flatten)]
    pub outcome: TestOutcome,
    /// What the test passed to `print`.
    pub printed: Vec<String>,
}

pub fn run_tests(files: &PolicyFiles) -> Result<Vec<TestResult>> {
    let work = || {
        let Program { engine, rules, .. } = Program::load(files)?;
        let run = |rule: NamedRule| {
            let mut engine = engine.clone();
            let outcome = match rule.name.split_once("test_")?.0 {
                "todo_" => TestOutcome::Skipped,
                "" => match engine.eval_rule(rule.path()) {
                    Ok(Value::Bool(true)) => TestOutcome::Passed,
                    // A case that fails is only absent from the value, so the test would seem to pass.
                    Ok(Value::Object(_) | Value::Set(_)) => TestOutcome::Error {
                        message: "tests with parameters are not supported".into(),
                    },
                    Ok(_) => TestOutcome::Failed,
                    Err(error) => TestOutcome::Error { message: explain(error).message },
                },
                _ => return None,
            };
            Some(TestResult {
                name: rule.path(),
                file: rule.file,
                outcome,
                printed: engine.take_prints().unwrap_or_default(),
            })
        };
        Ok(rules.into_iter().filter_map(run).collect())
    };
    std::thread::scope(|scope| with_large_stack(scope, work)())
}
