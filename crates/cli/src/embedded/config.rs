use std::path::Path;

use tfleet_model::config::{Config, ConfigError};
use tfleet_model::{Diagnostic, Place, Problem, ProblemCode, limits};
use tfleet_terraform::read_text;

/// Reads `tfleet.toml`; without one, the defaults.
pub(crate) fn load_config(path: Option<&Path>) -> Result<Config, Problem> {
    let Some(path) = path else { return Ok(Config::default()) };
    let (text, file) = (read_text(path, limits::CONFIG_FILE_BYTES)?, path.display().to_string());
    Config::parse(&text).map_err(|ConfigError { message, span }| {
        let problem = match span {
            Some(span) => {
                // A line that holds a URL's credential is not repeated.
                let quote = !message.contains("credential");
                let place = Some(Place::at(&file, &text, span, quote));
                let diagnostic = Diagnostic { summary: message, detail: String::new(), place };
                Problem::diagnosed(ProblemCode::Invalid, vec![diagnostic])
            }
            None => Problem::invalid(format!("{file}: {message}")),
        };
        problem.hint("docs/configuration.md lists the settings")
    })
}
