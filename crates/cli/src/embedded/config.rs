use std::path::Path;

use tfleet_model::config::{Config, ConfigError, Pool};
use tfleet_model::{Diagnostic, Place, Problem, ProblemCode, ProviderName, limits};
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

/// Refuses the settings that only a fleet on AWS can honour.
pub(super) fn check_runs_here(config: &Config) -> Result<(), Problem> {
    for pool in &config.pools {
        let name = &pool.name;
        if pool.provider != ProviderName::process() {
            let message = format!("pool `{name}`: there is no provider `{}`", pool.provider);
            return Err(Problem::invalid(message).hint("this deployment has `process`"));
        }
        if let Some(key) = pool.compute.keys().next() {
            let message =
                format!("pool `{name}`: provider `process` has no setting `compute.{key}`");
            return Err(Problem::invalid(message));
        }
    }
    if config.has_roles() {
        return Err(Problem::invalid(
            "`role_bindings` names roles, which only a fleet on AWS can assume",
        )
        .hint("a pool's `pass_env` gives its jobs the server's own credentials"));
    }
    Ok(())
}

/// Makes absolute the variables that name files, since the engine runs in another directory.
pub(super) fn anchor_paths(pool: &mut Pool) {
    for name in ["TF_CLI_CONFIG_FILE", "TF_PLUGIN_CACHE_DIR", "TF_LOG_PATH"] {
        let path = std::env::var_os(name).and_then(|path| std::path::absolute(path).ok());
        if let Some(path) = path.as_deref().and_then(Path::to_str)
            && pool.environment().passes(name)
        {
            pool.env.entry(name.to_owned()).or_insert_with(|| path.to_owned());
        }
    }
}
