//! Turning what an engine prints into log lines and errors.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::Deserialize;
use tfleet_log::Log;
use tfleet_log::mask::SplitSecret;
use tfleet_types::{Diagnostic, EventHook, LogKind, Output, Place, Step, StepStatus, shorten};

use crate::variables::{Origin, WrittenVarFile};

/// Further errors tend to repeat earlier ones, and the log has them all.
const MAX_ERRORS: usize = 20;
const MAX_DETAIL_BYTES: usize = 8192;
/// Far more than an engine works on at once.
const MAX_RESOURCES_AT_ONCE: usize = 2000;
const OUTPUTS_START: &str = r#"{"@level":"info","@message":"Outputs: "#;
const EVENT_START: &str = r#"{"@"#;
/// A long line arrives in pieces. Every piece but the last is longer than this.
const PIECE_BYTES: usize = 60 * 1024;

/// One line of `-json` output. Engines add kinds and fields, so only the message is required.
#[derive(Deserialize)]
struct Event {
    #[serde(rename = "@message")]
    message: String,
    #[serde(rename = "@level", default)]
    level: String,
    #[serde(rename = "@timestamp", default)]
    timestamp: String,
    #[serde(rename = "type", default)]
    kind: String,
    #[serde(default)]
    message_code: String,
    diagnostic: Option<Reported>,
    outputs: Option<BTreeMap<String, Output>>,
    #[serde(default)]
    hook: EventHook,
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

/// The parts of a command's output that its caller acts on.
#[derive(Default)]
pub(crate) struct CommandOutput {
    pub(crate) errors: Vec<Diagnostic>,
    pub(crate) outputs: BTreeMap<String, Output>,
    /// The outputs event was cut off, or was too long to read.
    pub(crate) missed_outputs: bool,
    pub(crate) began_a_resource: bool,
    pub(crate) finished: tfleet_types::Changes,
    /// Resources whose creation the engine started, but never reported as finished or failed.
    pub(crate) unfinished: BTreeSet<String>,
    pub(crate) last_line: Option<String>,
    /// The CLI configuration has `dev_overrides`, which replace providers with other programs.
    pub(crate) has_overrides: bool,
    /// Init failed, since `TF_WORKSPACE` names a workspace that is still to be created.
    pub(crate) lacks_workspace: bool,
}

pub(crate) struct Events<'a> {
    log: &'a Log,
    var_files: &'a [WrittenVarFile],
    has_secret_variables: bool,
    command_output: CommandOutput,
    /// Tracks secrets split across lines, in the engine's text and per resource for provisioners.
    cuts: BTreeMap<String, SplitSecret>,
    /// A plain-text error whose lines are still arriving.
    open_error: Option<Diagnostic>,
    /// The last line was a piece of an event that is too long to arrive as one line.
    is_in_event: bool,
}

impl<'a> Events<'a> {
    pub(crate) fn new(
        log: &'a Log,
        var_files: &'a [WrittenVarFile],
        has_secret_variables: bool,
    ) -> Self {
        Self {
            log,
            var_files,
            has_secret_variables,
            command_output: CommandOutput::default(),
            cuts: BTreeMap::new(),
            open_error: None,
            is_in_event: false,
        }
    }

    pub(crate) fn finish(mut self) -> CommandOutput {
        self.close_error();
        self.command_output
    }

    pub(crate) fn read(&mut self, line: &str) {
        self.command_output.has_overrides |= line.contains("development overrides");
        if line.contains("Currently selected workspace") && line.contains("does not exist") {
            return self.command_output.lacks_workspace = true;
        }
        let was_in_event = std::mem::take(&mut self.is_in_event);
        let is_event = line.starts_with('{');
        if is_event && let Ok(event) = serde_json::from_str(line) {
            return self.read_event(event);
        }
        if !(is_event || was_in_event || line.contains(EVENT_START)) {
            return self.read_text(line);
        }
        // An event that did not parse may hold outputs or a whole state, with secrets that the
        // apply has just made and that no mask knows.
        self.is_in_event = line.len() > PIECE_BYTES;
        if line.starts_with(OUTPUTS_START) {
            self.command_output.missed_outputs = true;
        } else if !was_in_event {
            self.log.write(
                LogKind::Warning,
                "A message of the engine is left out, because it was cut off or too long",
            );
        }
    }

    fn read_event(&mut self, event: Event) {
        if let Ok(at) = event.timestamp.parse::<jiff::Timestamp>() {
            self.log.stopwatch.lock().record(at.into(), &event.kind, &event.message, &event.hook);
        }
        if let Some(reported) = event.diagnostic {
            return self.report(reported);
        }
        match event.kind.as_str() {
            "outputs" => return self.command_output.outputs = event.outputs.unwrap_or_default(),
            // The plan's diff shows all of this better.
            "version" | "planned_change" | "resource_drift" => return,
            "change_summary" if event.message.starts_with("Plan:") => return,
            _ => {}
        }
        let address = event.hook.resource.addr.as_str();
        let message = event.message.trim_matches('\n').trim_start_matches("[reset]");
        let (public, rest) =
            message.strip_prefix(address).map_or(("", message), |rest| (address, rest));
        if let Some(step) = Step::of_event(&event.kind, &event.hook) {
            self.note(&step);
            return self.log.write_step(&self.log.clean_after(public, rest), step);
        }
        if event.message_code.ends_with("_cli_message")
            || message.starts_with("You may now")
            || message.is_empty()
        {
            return;
        }
        // A provisioner's output arrives line by line, each line after the same prefix.
        let output = Some(event.hook.output.as_str())
            .filter(|output| rest.ends_with(output))
            .unwrap_or_default();
        let mut text = self.log.clean_after(public, &rest[..rest.len() - output.len()]);
        if !output.is_empty() {
            text += &self.clean_next(address, output);
        }
        self.log.write_clean(
            if event.level == "error" { LogKind::Error } else { LogKind::Info },
            &text,
        );
    }

    fn clean_next(&mut self, stream: &str, text: &str) -> String {
        if self.cuts.len() > MAX_RESOURCES_AT_ONCE {
            self.cuts.pop_last();
        }
        self.log.clean_next(self.cuts.entry(shorten(stream, 500)).or_default(), text)
    }

    fn note(&mut self, Step { address, action, status, .. }: &Step) {
        let command_output = &mut self.command_output;
        command_output.began_a_resource = true;
        let (finished, one) =
            (&mut command_output.finished, u32::from(*status == StepStatus::Finished));
        match action.as_str() {
            "create" => finished.add += one,
            "update" => finished.change += one,
            "delete" => finished.destroy += one,
            _ => {}
        }
        if *status != StepStatus::Started {
            command_output.unfinished.remove(address);
            self.cuts.remove(address);
        } else if action == "create" && command_output.unfinished.len() < MAX_RESOURCES_AT_ONCE {
            command_output.unfinished.insert(address.clone());
        }
    }

    fn report(&mut self, reported: Reported) {
        let range = reported.range.filter(|range| !range.filename.is_empty());
        let place = range.map(|range| self.place(range, reported.snippet));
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
        self.log.write(kind, &text);
        if kind == LogKind::Error {
            self.keep_error(diagnostic);
        }
    }

    fn place(&self, Range { filename, start, end }: Range, snippet: Option<Snippet>) -> Place {
        let is_values = filename.ends_with(".tfvars") || filename.ends_with(".tfvars.json");
        // A value that the engine rejects may be one that we could not parse, and so cannot mask.
        let may_quote = !(is_values && self.has_secret_variables);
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

    /// Replaces the paths of our generated var files with the names that the user knows.
    fn name_var_files(&self, diagnostic: &mut Diagnostic) {
        for WrittenVarFile { path, origin } in self.var_files {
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
        let line = self.clean_next("", line);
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
            self.command_output.last_line = Some(shorten(text, 500));
            let kind = if self.open_error.is_some() { LogKind::Error } else { LogKind::Info };
            self.log.write(kind, &line);
        }
    }

    fn close_error(&mut self) {
        if let Some(mut error) = self.open_error.take() {
            self.name_var_files(&mut error);
            self.keep_error(error);
        }
    }

    fn keep_error(&mut self, mut error: Diagnostic) {
        // Mask before truncating, or half of a secret could remain.
        let bounded = |text: &str| {
            tfleet_types::shorten_middle(self.log.clean(text).trim_end(), MAX_DETAIL_BYTES)
        };
        (error.summary, error.detail) = (bounded(&error.summary), bounded(&error.detail));
        if let Some(Place { file, snippet, .. }) = &mut error.place {
            (*file, *snippet) = (shorten(file, MAX_DETAIL_BYTES), snippet.as_deref().map(bounded));
        }
        if self.command_output.errors.len() < MAX_ERRORS
            && !self.command_output.errors.contains(&error)
        {
            self.command_output.errors.push(error);
        }
    }
}

fn extend_error(error: &mut Diagnostic, text: &str) {
    let place = || {
        let (file, rest) =
            text.strip_prefix("on ")?.rsplit_once(" line ").filter(|(file, _)| !file.is_empty())?;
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

/// Suggests what to try after `errors`, in terms of tfleet's flags.
pub(crate) fn hint(errors: &[Diagnostic]) -> String {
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
            "wait for the lock's holder; if that is dead, `tfleet force-unlock ID` releases it",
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

#[cfg(test)]
mod tests {
    use crate::properties::events;

    const DUMP: &str =
        r#"{"@level":"info","@message":"Emergency state dump","state":{"r":"hunter2"#;

    #[test]
    fn no_piece_of_an_event_that_did_not_parse_is_logged() {
        let long = "hunter2 ".repeat(9000);
        for output in [
            DUMP.to_owned(),
            format!("a line with no break{DUMP}"),
            format!("{DUMP}{long}\n{long}\nhunter2\"}}}}"),
        ] {
            let logged = events(format!("{output}\npanic: next").as_bytes());
            assert!(logged[0].contains("is left out"), "{logged:?}");
            assert_eq!(logged[1..], ["panic: next"]);
        }
    }
}
