//! Turning what an engine prints into log lines and errors.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Deserialize;
use tfleet_model::{Diagnostic, LogKind, Output, Place, shorten};

use super::Root;
use crate::config::Variable;
use crate::variables::{Origin, Written};

/// More would only repeat themselves; the log has them all.
const MAX_ERRORS: usize = 20;
const MAX_DETAIL_BYTES: usize = 8192;

/// One line of `-json`. Engines add kinds and fields, so none but the message is required.
#[derive(Deserialize)]
struct Event {
    #[serde(rename = "@message")]
    message: String,
    #[serde(rename = "@level", default)]
    level: String,
    #[serde(rename = "type", default)]
    kind: String,
    #[serde(default)]
    message_code: String,
    diagnostic: Option<Reported>,
    outputs: Option<BTreeMap<String, Output>>,
    #[serde(default)]
    hook: serde_json::Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reported {
    severity: String,
    summary: String,
    detail: String,
    range: Option<Range>,
    snippet: Option<Snippet>,
}

#[derive(Deserialize)]
struct Range {
    filename: String,
    start: Position,
    end: Position,
}

#[derive(Deserialize)]
struct Position {
    line: usize,
    column: usize,
}

#[derive(Deserialize)]
struct Snippet {
    code: String,
    start_line: usize,
}

/// What a command said that its caller acts on.
#[derive(Default)]
pub(super) struct Heard {
    pub(super) errors: Vec<Diagnostic>,
    pub(super) outputs: BTreeMap<String, Output>,
    pub(super) began_a_resource: bool,
    /// Resources that it began to create, and of which it never said how that ended.
    pub(super) unfinished: BTreeSet<String>,
    pub(super) last_line: Option<String>,
}

pub(super) struct Events<'a> {
    root: &'a Root,
    heard: Heard,
    /// An error in plain text, whose lines are still coming.
    open_error: Option<Diagnostic>,
}

impl<'a> Events<'a> {
    pub(super) fn new(root: &'a Root) -> Self {
        Self { root, heard: Heard::default(), open_error: None }
    }

    pub(super) fn finish(mut self) -> Heard {
        self.close_error();
        self.heard
    }

    pub(super) fn read(&mut self, line: &str) {
        match line.starts_with('{').then(|| serde_json::from_str(line)) {
            Some(Ok(event)) => self.read_event(event),
            _ => self.read_text(line),
        }
    }

    fn read_event(&mut self, event: Event) {
        if let Some(reported) = event.diagnostic {
            return self.report(reported);
        }
        match event.kind.as_str() {
            "outputs" => return self.heard.outputs = event.outputs.unwrap_or_default(),
            // The diff says all of this better.
            "version" | "planned_change" | "resource_drift" => return,
            "change_summary" if event.message.starts_with("Plan:") => return,
            "apply_start" | "apply_complete" | "apply_errored" => self.journal(&event),
            _ => {}
        }
        let message = event.message.trim_matches('\n').trim_start_matches("[reset]");
        let is_advice =
            event.message_code.ends_with("_cli_message") || message.starts_with("You may now");
        if !message.is_empty() && !is_advice {
            let kind = if event.level == "error" { LogKind::Error } else { LogKind::Info };
            let address = event.hook["resource"]["addr"].as_str().unwrap_or_default();
            let (public, rest) =
                message.strip_prefix(address).map_or(("", message), |rest| (address, rest));
            self.root.log.write_clean(kind, &self.root.log.clean_after(public, rest));
        }
    }

    fn journal(&mut self, Event { kind, hook, .. }: &Event) {
        self.heard.began_a_resource = true;
        let Some(address) = hook["resource"]["addr"].as_str() else { return };
        if kind != "apply_start" {
            self.heard.unfinished.remove(address);
        } else if hook["action"] == "create" {
            self.heard.unfinished.insert(address.to_owned());
        }
    }

    fn report(&mut self, reported: Reported) {
        let place = reported.range.map(|range| self.place(range, reported.snippet));
        let mut diagnostic =
            Diagnostic { summary: reported.summary, detail: reported.detail, place };
        self.name_var_files(&mut diagnostic);
        let (kind, title) = match reported.severity.as_str() {
            "error" => (LogKind::Error, "Error"),
            _ => (LogKind::Warning, "Warning"),
        };
        let mut text = format!("{title}: {}", diagnostic.summary);
        if let Some(Place { file, line, snippet, .. }) = &diagnostic.place {
            text += &format!("\n  on {file} line {line}");
            text.extend(snippet.iter().map(|snippet| format!(":\n  {line}: {snippet}")));
        }
        if !diagnostic.detail.is_empty() {
            text += &format!("\n{}", diagnostic.detail.trim_end());
        }
        self.root.log.write(kind, &text);
        if kind == LogKind::Error {
            self.keep_error(diagnostic);
        }
    }

    fn place(&self, Range { filename, start, end }: Range, snippet: Option<Snippet>) -> Place {
        let is_values = filename.ends_with(".tfvars") || filename.ends_with(".tfvars.json");
        // A value that the engine rejects may be one that we could not read, and so cannot mask.
        let may_quote =
            !(is_values && self.root.module.variables.values().any(Variable::is_secret));
        let snippet = snippet.filter(|_| may_quote).and_then(|snippet| {
            snippet.code.lines().nth(start.line.checked_sub(snippet.start_line)?).map(str::to_owned)
        });
        Place {
            file: filename,
            line: start.line,
            column: start.column,
            width: if end.line == start.line { end.column.saturating_sub(start.column) } else { 1 },
            snippet,
        }
    }

    /// Puts the user's names in place of the var files that we wrote.
    fn name_var_files(&self, diagnostic: &mut Diagnostic) {
        for Written { path, origin } in &self.root.var_files {
            diagnostic.detail =
                diagnostic.detail.replace(&*path.to_string_lossy(), &origin.to_string());
            let is_there =
                |place: &&mut Place| path.file_name() == Path::new(&place.file).file_name();
            match (diagnostic.place.as_mut().filter(is_there), origin) {
                (Some(place), Origin::File(name)) => place.file.clone_from(name),
                (Some(_), Origin::Variable(_)) => {
                    diagnostic.summary += &format!(", in {origin}");
                    diagnostic.place = None;
                }
                (None, _) => {}
            }
        }
    }

    /// Commands without `-json` print `Error: SUMMARY`, `on FILE line N`, `N: CODE` and a detail.
    fn read_text(&mut self, line: &str) {
        let line = self.root.log.clean(line);
        let text = line.trim_start_matches(['│', '╷', '╵']).trim();
        if text.starts_with("Error: ") || text.starts_with("Warning: ") {
            self.close_error();
            let summary = text.strip_prefix("Error: ").map(str::to_owned);
            self.open_error =
                summary.map(|summary| Diagnostic { summary, detail: String::new(), place: None });
        } else if let Some(error) = self.open_error.as_mut().filter(|_| !text.is_empty()) {
            extend_error(error, text);
        }
        if !text.is_empty() {
            self.heard.last_line = Some(shorten(text, 500));
            let kind = if self.open_error.is_some() { LogKind::Error } else { LogKind::Info };
            self.root.log.write(kind, &line);
        }
    }

    fn close_error(&mut self) {
        if let Some(mut error) = self.open_error.take() {
            self.name_var_files(&mut error);
            self.keep_error(error);
        }
    }

    fn keep_error(&mut self, mut error: Diagnostic) {
        // Masked before it is cut, or half a secret would stay.
        error.detail = shorten(self.root.log.clean(&error.detail).trim_end(), MAX_DETAIL_BYTES);
        if self.heard.errors.len() < MAX_ERRORS && !self.heard.errors.contains(&error) {
            self.heard.errors.push(error);
        }
    }
}

fn extend_error(error: &mut Diagnostic, text: &str) {
    let place = || {
        let (file, rest) = text.strip_prefix("on ")?.rsplit_once(" line ")?;
        let line = rest.split([',', ':']).next()?.parse().ok()?;
        Some(Place { file: file.to_owned(), line, column: 1, width: 0, snippet: None })
    };
    match &mut error.place {
        None if error.detail.is_empty() && place().is_some() => error.place = place(),
        Some(place)
            if error.detail.is_empty() && text.starts_with(|c: char| c.is_ascii_digit()) =>
        {
            if let Some(code) = text.strip_prefix(&format!("{}: ", place.line)) {
                place.snippet = Some(code.to_owned());
            }
        }
        _ if error.detail.len() < MAX_DETAIL_BYTES => error.detail += &format!("{text} "),
        _ => {}
    }
}

/// What to try after `errors`, in terms of our own flags.
pub(super) fn hint(errors: &[Diagnostic]) -> String {
    const BY_SUMMARY: [(&str, &str); 8] = [
        ("Missing required provider", "if the other engine made this state, name it with --engine"),
        ("No value for required variable", "give it with --var NAME=VALUE or --var-file FILE"),
        ("Invalid value for", "check the value against the variable's type and validation"),
        ("Saved plan is stale", "plan again, and review the new plan"),
        (
            "Backend configuration changed",
            "run `terraform init` there first, or give --backend-config",
        ),
        (
            "Error acquiring the state lock",
            "wait for the lock's holder, or unlock it if that is dead",
        ),
        (
            "Failed to query available provider",
            "check the provider's source, and the runner's access to it",
        ),
        ("Failed to persist state", "the state was kept aside; see `tfleet state list`"),
    ];
    let known =
        BY_SUMMARY.iter().find(|(start, _)| errors.iter().any(|e| e.summary.starts_with(start)));
    match (known, errors.iter().find_map(|error| error.place.as_ref())) {
        (Some((_, hint)), _) => (*hint).to_owned(),
        (None, Some(place)) => format!("see {} line {}", place.file, place.line),
        (None, None) => "the job's log has all that the engine printed".to_owned(),
    }
}
