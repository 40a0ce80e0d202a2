//! Reading YAML within limits, with errors that point into the file.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{Error, Location, MessageFormatter, Spanned, UserMessageFormatter};
use tfleet_types::{Diagnostic, Place, Problem, ProblemCode, Result, quoted, shorten};

/// Enough for a generated list of 10,000 projects.
pub const FILE_BYTES: u64 = 8 << 20;
/// This limit and `TEXT_BYTES` apply after aliases are expanded.
const MOST_VALUES: usize = 1_000_000;
const TEXT_BYTES: usize = 64 << 20;
const MOST_DEPTH: usize = 20;

/// A list that may be left blank, as it is when its items are commented out.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct List<T>(Option<Vec<T>>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T> std::ops::Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        self.0.as_deref().unwrap_or_default()
    }
}

pub fn list_keys(_unknown: &str, known: &[&str]) -> String {
    format!("the keys here are `{}`", known.join("`, `"))
}

/// A YAML file's name and text, kept so that errors can point into it.
pub struct Source {
    pub file: &'static str,
    pub text: String,
    /// Builds the hint for an unknown key, from that key and the known keys.
    pub advise: fn(&str, &[&str]) -> String,
}

impl Source {
    /// Parses the file. An empty file gives `T::default()`.
    pub fn parse<T: DeserializeOwned + Default>(&self) -> Result<T> {
        let options = serde_saphyr::options! {
            with_snippet: false,
            budget: serde_saphyr::budget! {
                max_nodes: MOST_VALUES,
                max_events: 2 * MOST_VALUES,
                max_aliases: MOST_VALUES,
                max_merge_keys: MOST_VALUES,
                max_total_scalar_bytes: TEXT_BYTES,
                max_depth: MOST_DEPTH,
                // Real files often alias one anchor from every project.
                enforce_alias_anchor_ratio: false,
            },
        };
        let parsed = serde_saphyr::from_str_with_options::<Option<T>>(&self.text, options);
        parsed.map(Option::unwrap_or_default).map_err(|error| self.explain(&error))
    }

    fn explain(&self, error: &Error) -> Problem {
        let cause = error.original_error();
        let at = cause.location().or(error.location());
        let too_large =
            |summary| Problem { code: ProblemCode::TooLarge, ..self.fault(at, summary) };
        match cause {
            Error::SerdeUnknownField { field, expected, .. } => self
                .fault(at, format!("unknown key {}", quoted(field)))
                .hint((self.advise)(field, expected)),
            Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => {
                too_large(format!("it is nested more than {MOST_DEPTH} levels deep"))
            }
            Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => too_large(format!(
                "with its aliases written out, it is over the limit of {MOST_VALUES} values or {} MiB",
                TEXT_BYTES >> 20
            )),
            _ => self
                .fault(at, shorten(&UserMessageFormatter.format_message(cause), 500))
                .hint(format!("correct {}", self.file)),
        }
    }

    pub fn fault(&self, at: Option<Location>, summary: String) -> Problem {
        let start = at.map_or(0, |at| self.offset(at));
        let width = at.and_then(|at| at.span().byte_len()).unwrap_or(1) as usize;
        let place = Some(Place::at(self.file, &self.text, start..start + width, true));
        let diagnostic = Diagnostic { summary, detail: String::new(), place };
        Problem::diagnosed(ProblemCode::Invalid, vec![diagnostic])
    }

    /// Builds an error that points at `value`, and says why it cannot be used.
    pub fn refuse(&self, value: &Spanned<String>, cause: impl std::fmt::Display) -> Problem {
        self.fault(Some(value.defined), format!("cannot use {}: {cause}", quoted(&value.value)))
    }

    fn offset(&self, at: Location) -> usize {
        let mut lines = self.text.split_inclusive('\n');
        let before =
            lines.by_ref().take(at.line().saturating_sub(1) as usize).map(str::len).sum::<usize>();
        let columns = lines.flat_map(str::chars).take(at.column().saturating_sub(1) as usize);
        before + columns.map(char::len_utf8).sum::<usize>()
    }
}
