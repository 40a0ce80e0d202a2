//! The error type that users see.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{shorten, split_at_most};

/// Why something was refused or failed, in words for the user.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema, thiserror::Error)]
#[error("{message}")]
pub struct Problem {
    pub code: ProblemCode,
    pub message: String,
    /// What to try next.
    pub hint: Option<String>,
    /// The engine's or the parser's own errors, with their source locations.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub diagnostics: Vec<Diagnostic>,
}

/// The kinds of [`Problem`] that a program can tell apart. More may be added.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ProblemCode {
    Invalid,
    Unauthenticated,
    Forbidden,
    NotFound,
    Conflict,
    TooLarge,
    /// The caller sent too many requests, and may try again in a second.
    RateLimited,
    /// A job or another client holds the workspace, so it cannot be locked now.
    Locked,
    /// A freeze blocks applies to the workspace.
    Frozen,
    /// A workspace would cost more than a daily budget has left.
    OverBudget,
    /// A build would destroy a persistent resource, and its request did not allow that.
    NeedsApproval,
    /// The workspace has changed since the plan was made, or the plan was already applied.
    Stale,
    /// The caller's lease or runner is no longer current.
    Fenced,
    Canceled,
    TimedOut,
    Lost,
    /// The same request may succeed later.
    Unavailable,
    #[serde(other)]
    Failed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Diagnostic {
    pub summary: String,
    pub detail: String,
    pub place: Option<Place>,
}

/// A location in a source file. Lines and columns count from 1, and columns count characters.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Place {
    pub file: String,
    pub line: usize,
    pub column: usize,
    /// How many characters are at fault.
    pub width: usize,
    /// The text of the line.
    pub snippet: Option<String>,
}

impl Place {
    /// Locates the byte range `span` in `text`. With `quote`, includes its first line as a snippet.
    pub fn at(file: &str, text: &str, span: std::ops::Range<usize>, quote: bool) -> Self {
        // Show an error at the end of the file on the last line that is not blank.
        let (before, after) = split_at_most(text.trim_end(), span.start);
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        let line = text[line_start..].lines().next().unwrap_or_default();
        let marked = split_at_most(after, span.len()).0.lines().next().unwrap_or_default();
        Self {
            file: file.to_owned(),
            line: before.matches('\n').count() + 1,
            column: before[line_start..].chars().count() + 1,
            width: marked.chars().count().max(1),
            snippet: quote.then(|| shorten(line, 500)),
        }
    }
}

impl Problem {
    pub fn new(code: ProblemCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: None, diagnostics: Vec::new() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ProblemCode::Invalid, message)
    }

    pub fn conflict(message: impl Into<String>) -> Self {
        Self::new(ProblemCode::Conflict, message)
    }

    pub fn not_found(message: impl Into<String>) -> Self {
        Self::new(ProblemCode::NotFound, message)
    }

    pub fn failed(message: impl Into<String>) -> Self {
        Self::new(ProblemCode::Failed, message)
    }

    #[must_use]
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// A problem whose message is the first of `diagnostics`.
    pub fn diagnosed(code: ProblemCode, diagnostics: Vec<Diagnostic>) -> Self {
        let mut message = diagnostics.first().map(Diagnostic::to_string).unwrap_or_default();
        if diagnostics.len() > 1 {
            message += &format!(" (and {} more)", diagnostics.len() - 1);
        }
        Self { diagnostics, ..Self::new(code, message) }
    }

    /// Rewrites every text, to mask or shorten it.
    #[must_use]
    pub fn map_text(mut self, rewrite: impl Fn(&str) -> String) -> Self {
        let mut texts = vec![&mut self.message];
        texts.extend(&mut self.hint);
        for diagnostic in &mut self.diagnostics {
            texts.extend([&mut diagnostic.summary, &mut diagnostic.detail]);
            if let Some(place) = &mut diagnostic.place {
                texts.push(&mut place.file);
                texts.extend(&mut place.snippet);
            }
        }
        for text in texts {
            *text = rewrite(text);
        }
        self
    }

    /// Shortens the problem to fit a job record. The job's log has the full text.
    #[must_use]
    pub fn bounded(mut self) -> Self {
        self.diagnostics.truncate(5);
        let mut problem = self.map_text(|text| crate::shorten_middle(text, 2000));
        while serde_json::to_vec(&problem).is_ok_and(|json| json.len() > 24_000)
            && problem.diagnostics.pop().is_some()
        {}
        problem
    }
}

impl std::fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        if let Some(place) = &self.place {
            write!(f, "{}:{}: ", place.file, place.line)?;
        }
        f.write_str(&self.summary)?;
        if !self.detail.is_empty() {
            write!(f, ": {}", self.detail)?;
        }
        Ok(())
    }
}

pub type Result<T, E = Problem> = std::result::Result<T, E>;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bounded_problem_fits_a_record_however_it_escapes() {
        let text = "\u{1}".repeat(100_000);
        let diagnostic = Diagnostic { summary: text.clone(), detail: text, place: None };
        let problem = Problem::diagnosed(ProblemCode::Failed, vec![diagnostic; 50]).bounded();
        assert!(serde_json::to_vec(&problem).unwrap().len() <= 24_000);
    }

    #[test]
    fn code_from_a_newer_server_reads_as_a_failure() {
        let code: ProblemCode = serde_json::from_str(r#""not_invented_yet""#).unwrap();
        assert_eq!(code, ProblemCode::Failed);
    }
}
