//! Finding and reading `tfleet.toml`, and checking it for a local server.

use std::fmt;
use std::path::{Path, PathBuf};
use tfleet_config::TlsFiles;

use tfleet_config::{Config, ConfigError, Pool};
use tfleet_files::read_text;
use tfleet_local::Home;
use tfleet_types::{Diagnostic, Place, Problem, ProblemCode, limits};

use crate::StartError;

/// The path of the config file, or `None` to use the defaults.
pub struct ConfigFile(Option<PathBuf>);

impl ConfigFile {
    pub(crate) fn for_a_command(home: &Home) -> Self {
        Self(Some(home.config()).filter(|path| path.exists()))
    }

    pub fn for_a_server(named: Option<PathBuf>, home: &Home) -> Self {
        let here = Some(PathBuf::from("tfleet.toml")).filter(|path| path.exists());
        Self(named.or(here).or(Self::for_a_command(home).0))
    }

    /// Returns the parsed config and the file's text.
    pub fn read(&self) -> Result<(Config, String), Problem> {
        let Some(path) = &self.0 else { return Ok(Default::default()) };
        let text = read_text(path, limits::CONFIG_FILE_BYTES)?;
        let is_json = path.extension().is_some_and(|it| it == "json");
        let parsed =
            if is_json { Config::parse_json(text.as_bytes()) } else { Config::parse(&text) };
        let mut config = parsed.map_err(|fault| self.describe(fault, &text))?;
        if let (Some(TlsFiles { cert, key }), Some(dir)) = (&mut config.tls, path.parent()) {
            (*cert, *key) = (dir.join(&cert), dir.join(&key));
        }
        for file in config
            .storage
            .iter_mut()
            .flat_map(|it| [&mut it.secrets, &mut it.postgres_ca])
            .flatten()
        {
            *file = path.with_file_name("").join(&file);
        }
        for set in &mut config.policies {
            if let Some(dir) = set.path.take() {
                set.files = tfleet_rego::read_set(&path.with_file_name("").join(dir))?;
            }
        }
        Ok((config, text))
    }

    /// Turns a start-up error into a message. A config error points to its line in `text`.
    pub fn explain(&self, error: StartError, text: &str) -> Problem {
        match error {
            StartError::Config(error) => self.describe(error.locate(text), text),
            StartError::Other(problem) => problem,
        }
    }

    fn describe(&self, error: ConfigError, text: &str) -> Problem {
        let ConfigError { message, span, hint, .. } = error;
        let file =
            self.0.as_ref().map_or("the default config".into(), |path| path.display().to_string());
        let problem = match span {
            Some(span) => {
                // Do not quote a line that has a credential in a URL.
                let quote = !message.contains("credential");
                let place = Some(Place::at(&file, text, span, quote));
                let diagnostic = Diagnostic { summary: message, detail: String::new(), place };
                Problem::diagnosed(ProblemCode::Invalid, vec![diagnostic])
            }
            None => Problem::invalid(format!("{file}: {message}")),
        };
        problem.hint(
            hint.unwrap_or_else(|| "docs/reference/configuration.md lists the settings".into()),
        )
    }
}

impl fmt::Display for ConfigFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(path) => path.display().fmt(f),
            None => f.write_str("none, so there is one default pool"),
        }
    }
}

/// Refuses the settings that only a fleet on AWS can honour.
pub(crate) fn check_supported_locally(config: &Config) -> Result<(), ConfigError> {
    if config
        .role_bindings
        .iter()
        .any(|it| it.external_id.is_some() || it.source_identity || it.session_tags)
    {
        let message =
            "only a fleet on AWS can use `external_id`, `source_identity` or `session_tags`";
        return Err(ConfigError::at("role_bindings", message)
            .hint("here a job assumes its roles with its identity token"));
    }
    Ok(())
}

/// Makes the paths in these variables absolute, since the engine runs in another directory.
pub(crate) fn make_env_paths_absolute(pool: &mut Pool) {
    for name in ["TF_CLI_CONFIG_FILE", "TF_PLUGIN_CACHE_DIR", "TF_LOG_PATH"] {
        let path = std::env::var_os(name).and_then(|path| std::path::absolute(path).ok());
        if let Some(path) = path.as_deref().and_then(Path::to_str)
            && pool.environment().passes(name)
        {
            pool.env.entry(name.to_owned()).or_insert_with(|| path.to_owned());
        }
    }
}
