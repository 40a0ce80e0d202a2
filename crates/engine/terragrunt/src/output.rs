//! Logs the output of Terragrunt and its hooks.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use tfleet_log::Log;
use tfleet_log::mask::SplitSecret;
use tfleet_types::{LogKind, shorten};

const ERROR_BYTES: usize = 2000;

/// One line of `--log-format json`.
#[derive(Deserialize)]
struct Entry {
    level: String,
    msg: String,
}

/// Reads Terragrunt's output line by line, and logs it.
pub struct Output {
    log: Log,
    tree: PathBuf,
    cut: SplitSecret,
    /// The engine's error as it was passed to Terragrunt. It is already logged, so skip repeats.
    pub(crate) echo: Option<String>,
    last_error: Option<String>,
    last_line: Option<String>,
}

/// Makes the paths in `text` relative to `tree`, as the user knows them.
pub fn from_top(text: &str, tree: &Path) -> String {
    text.replace(&format!("{}/", tree.display()), "")
}

impl Output {
    pub fn new(log: Log, tree: PathBuf) -> Self {
        Self {
            log,
            tree,
            cut: SplitSecret::default(),
            echo: None,
            last_error: None,
            last_line: None,
        }
    }

    /// Reads one line. Hook output is logged only once the unit's secrets `are_masked`.
    pub fn read(&mut self, line: &str, are_masked: bool) {
        match serde_json::from_str::<Entry>(line) {
            Ok(entry) if self.echo.is_none() => self.read_entry(&entry),
            Ok(_) => {}
            Err(_) if self.echo.as_ref().is_some_and(|echo| echo.contains(line)) => {}
            Err(_) => {
                let line = self.log.clean_next(&mut self.cut, line);
                if are_masked {
                    self.log.write_clean(LogKind::Info, &line);
                }
                if !line.trim().is_empty() {
                    self.last_line = Some(shorten(&line, ERROR_BYTES));
                }
            }
        }
    }

    fn read_entry(&mut self, Entry { level, msg }: &Entry) {
        let text = from_top(&self.log.clean(msg.trim()), &self.tree);
        let kind = match level.as_str() {
            "error" => LogKind::Error,
            "warn" => LogKind::Warning,
            _ => LogKind::Info,
        };
        if !text.is_empty() {
            self.log.write_clean(kind, &format!("Terragrunt: {text}"));
        }
        if kind == LogKind::Error && !text.is_empty() {
            let words: Vec<_> = text.split_whitespace().collect();
            self.last_error = Some(shorten(&words.join(" "), ERROR_BYTES));
        }
    }

    /// The best summary of a failure: Terragrunt's last error, or else the last line printed.
    pub(crate) fn last_words(&self) -> Option<&str> {
        self.last_error.as_deref().or(self.last_line.as_deref())
    }
}
