//! Gets the engine's own error message for a file that does not parse.

use std::fs;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use serde_json::Value;
use tempfile::TempDir;
use tfleet_files::read_lossy;
use tfleet_types::{BackendInput, Diagnostic, Inputs, Place, Problem, VariableInput, limits};
use tokio::process::Command;

use crate::syntax::unparsed_file;
use crate::{TERRAFORM_SUFFIXES, TOFU_SUFFIXES};

const TIMEOUT: Duration = Duration::from_secs(60);
/// The job's environment variables that would not work in a directory with a single file.
const UNSET: [&str; 4] = ["TF_CLI_ARGS", "TF_CLI_ARGS_plan", "TF_DATA_DIR", "TF_WORKSPACE"];

/// A file that we could not parse.
pub struct Unparsed {
    name: String,
    text: String,
}

impl Unparsed {
    /// The file that `problem` is about, if it is a syntax error in `root` or among `inputs`.
    pub fn behind(problem: &Problem, root: &Path, inputs: &Inputs) -> Option<Self> {
        let wanted = unparsed_file(problem)?;
        let var_files = inputs.variables.iter().filter_map(|input| match input {
            VariableInput::File { name, content } => Some((name, content)),
            _ => None,
        });
        let backend_files = inputs.backend_config.iter().filter_map(|input| match input {
            BackendInput::File { name, content } => Some((name, content)),
            BackendInput::Text { .. } => None,
        });
        let text = match var_files.chain(backend_files).find(|(name, _)| *name == wanted) {
            Some((_, content)) => content.expose().to_owned(),
            None => read_lossy(&root.join(wanted), limits::CONFIG_FILE_BYTES).ok()?,
        };
        Some(Self { name: wanted.to_owned(), text })
    }

    /// Rewrites `problem` with the errors that `engine` reports for this file alone, in a directory
    /// under `scratch`. Returns `problem` unchanged if the engine reports none.
    pub async fn diagnose(&self, problem: Problem, engine: Command, scratch: &Path) -> Problem {
        let mut errors = self.errors(engine, scratch).await.unwrap_or_default();
        // Errors on later lines mostly follow from the first, and those lines may hold secrets.
        let line = |error: &Diagnostic| error.place.as_ref().map(|place| place.line);
        let Some(first) = errors.first().map(line) else { return problem };
        errors.retain(|error| line(error) == first);
        Problem { hint: problem.hint, ..Problem::diagnosed(problem.code, errors) }
    }

    fn is_config(&self) -> bool {
        TERRAFORM_SUFFIXES.iter().chain(&TOFU_SUFFIXES).any(|suffix| self.name.ends_with(suffix))
    }

    async fn errors(&self, mut engine: Command, scratch: &Path) -> Option<Vec<Diagnostic>> {
        let dir = TempDir::new_in(scratch).ok()?;
        let stem = if self.is_config() { "main.tf" } else { "terraform.tfvars" };
        let file = if self.name.ends_with(".json") { format!("{stem}.json") } else { stem.into() };
        fs::write(dir.path().join("empty.tf"), "").ok()?;
        fs::write(dir.path().join(&file), &self.text).ok()?;

        engine.args(["plan", "-json"]).current_dir(&dir).stdin(Stdio::null()).kill_on_drop(true);
        for name in UNSET {
            engine.env_remove(name);
        }
        let output = tokio::time::timeout(TIMEOUT, engine.output()).await.ok()?.ok()?;
        let lines = output.stdout.split(|&byte| byte == b'\n');
        let events = lines.filter_map(|line| serde_json::from_slice::<Value>(line).ok());
        Some(events.filter_map(|event| self.error_in(&event["diagnostic"], &file)).collect())
    }

    fn error_in(&self, diagnostic: &Value, file: &str) -> Option<Diagnostic> {
        let range = &diagnostic["range"];
        if diagnostic["severity"] != "error" || range["filename"] != file {
            return None;
        }
        let byte = |end: &str| usize::try_from(range[end]["byte"].as_u64()?).ok();
        let text = |field: &str| diagnostic[field].as_str().map(str::to_owned);
        let span = byte("start")?..byte("end")?;
        // A var file or backend file is never quoted, as it may hold secrets.
        let place = Some(Place::at(&self.name, &self.text, span, self.is_config()));
        Some(Diagnostic { summary: text("summary")?, detail: text("detail")?, place })
    }
}
