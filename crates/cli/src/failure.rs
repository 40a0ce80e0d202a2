//! A command's failure: its message, its JSON document and its exit status.

use std::path::Path;
use std::process::ExitCode;

use serde_json::json;
use tfleet_hcl::{Unparsed, likely_engine};
use tfleet_releases as engine;
use tfleet_types::{Inputs, Problem};
use tokio::process::Command;

use crate::ui;
use crate::ui::Output;

pub(crate) const FAILURE: u8 = 1;
pub(crate) const CHANGES: u8 = 2;
const USAGE: u8 = 64;

/// Why a command ended without a result.
pub(crate) struct Failure {
    /// What could not be done, if `problem` does not say.
    title: Option<String>,
    problem: Box<Problem>,
    status: u8,
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self { title: None, problem: Box::new(problem), status: FAILURE }
    }
}

impl From<tfleet_app::Error> for Failure {
    fn from(error: tfleet_app::Error) -> Self {
        Problem::from(error).into()
    }
}

impl Failure {
    pub(crate) fn usage(message: &str, hint: &str) -> Self {
        Self { status: USAGE, ..Problem::invalid(message).hint(hint).into() }
    }

    #[must_use]
    pub(crate) fn titled(mut self, title: impl Into<String>) -> Self {
        self.title.get_or_insert(title.into());
        self
    }

    /// Replaces our message for a syntax error with the diagnostic from an engine on `PATH`. The
    /// error may be in `root`, or in a file that a flag names.
    pub(crate) async fn diagnosed(mut self, root: &Path) -> Self {
        let unparsed = |dir| Unparsed::behind(&self.problem, dir, &Inputs::default());
        if let Some(file) = unparsed(root).or_else(|| unparsed(Path::new(".")))
            && let Some(engine) = engine::installed(likely_engine(root))
        {
            let (engine, scratch) = (Command::new(engine), std::env::temp_dir());
            self.problem = Box::new(file.diagnose(*self.problem, engine, &scratch).await);
        }
        self
    }

    pub(crate) fn into_problem(self) -> Problem {
        *self.problem
    }

    pub(crate) fn report(self, output: Output) -> ExitCode {
        ui::report_problem(self.title.as_deref(), &self.problem);
        print_document(&self.problem, output);
        ExitCode::from(self.status)
    }
}

/// Prints clap's output, which is either a usage error or the requested help.
pub(crate) fn report_usage(error: &clap::Error) -> ExitCode {
    let _ = error.print();
    if !error.use_stderr() {
        return ExitCode::SUCCESS;
    }
    let text = error.to_string();
    let cause = text.trim_start_matches("error: ").lines().take_while(|line| !line.is_empty());
    let message = cause.map(str::trim).collect::<Vec<_>>().join(" ");
    let json = std::env::args_os().any(|arg| arg == "--json" || arg == "-json");
    print_document(&Problem::invalid(message).hint("see --help"), Output { json });
    ExitCode::from(USAGE)
}

fn print_document(problem: &Problem, output: Output) {
    if output.json {
        // If the write fails, the exit status still reports the failure.
        let _ = output.json(&json!({ "status": "failed", "error": problem }));
    }
}
