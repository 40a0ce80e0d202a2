//! Terminal output. Results go to standard output; notes, warnings and errors to standard error.

mod diagram;
mod diff;
mod job;
mod live;
mod problem;
mod prompt;
mod template;

use std::fmt::{Display, Write as _};
use std::io::{self, ErrorKind, Write};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
pub(crate) use diagram::draw;
pub(crate) use job::{cautions, conclude, describe_job, describe_timings, report_failed_job};
pub(crate) use live::LiveView;
pub(crate) use problem::report_problem;
pub(crate) use prompt::{ask, ask_for, ask_hidden};
use serde::Serialize;
pub(crate) use template::{
    conclude_build, describe_lifecycle, describe_schedule, describe_template, describe_topology,
};
use tfleet_types::Problem;

const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const GREEN: Style = AnsiColor::Green.on_default();
const YELLOW: Style = AnsiColor::Yellow.on_default();
const RED: Style = AnsiColor::Red.on_default();
const CYAN: Style = AnsiColor::Cyan.on_default();

#[derive(Clone, Copy)]
pub(crate) struct Output {
    pub(crate) json: bool,
}

/// Converts a write error. A closed pipe, as with `| head`, is not a failure.
pub(crate) fn written(result: io::Result<()>) -> Result<(), Problem> {
    match result {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Problem::failed(format!("could not write the output: {error}")))
        }
        _ => Ok(()),
    }
}

impl Output {
    pub(crate) fn json(self, value: &impl Serialize) -> Result<(), Problem> {
        let mut stdout = io::BufWriter::new(io::stdout().lock());
        let result = serde_json::to_writer_pretty(&mut stdout, value).map_err(io::Error::from);
        written(result.and_then(|()| writeln!(stdout)).and_then(|()| stdout.flush()))
    }

    /// Prints a command's one result: `value` with `--json`, else its `text`.
    pub(crate) fn result<T: Serialize>(
        self,
        value: &T,
        text: impl FnOnce(&T) -> String,
    ) -> Result<(), Problem> {
        if self.json {
            self.json(value)
        } else {
            written(anstream::stdout().write_all(text(value).as_bytes()))
        }
    }

    /// Prints text that is not the result, such as a log. Write errors are ignored, so that the job
    /// continues.
    fn aside(self, text: &str) {
        let _ = match self.json {
            true => anstream::stderr().write_all(text.as_bytes()),
            false => anstream::stdout().write_all(text.as_bytes()),
        };
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Verdict {
    Ok,
    Warning,
    Problem,
}

impl Verdict {
    /// The verdict's name, padded and coloured.
    pub(crate) fn label(self) -> String {
        let (word, style) = match self {
            Self::Ok => ("ok", GREEN),
            Self::Warning => ("warning", YELLOW),
            Self::Problem => ("problem", RED),
        };
        paint(style.bold(), format!("{word:8}"))
    }
}

/// Prints a line to standard error.
pub(crate) fn note(text: &str) {
    let _ = writeln!(anstream::stderr(), "{text}");
}

pub(crate) fn warn(text: &str) {
    note(&format!("{} {}", paint(YELLOW.bold(), "warning:"), plain(text)));
}

/// Replaces control characters, so that text from a job or a file cannot control the terminal.
pub(crate) fn plain(text: impl Display) -> String {
    text.to_string().replace(|c: char| c.is_control() && !matches!(c, '\n' | '\t'), "\u{fffd}")
}

/// A value, or a dash for none.
pub(crate) fn or_dash(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), plain)
}

fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

fn seconds(duration: Duration) -> String {
    match duration.as_secs() {
        ..60 => format!("{:.1}s", duration.as_secs_f64()),
        whole => tfleet_types::format_duration(Duration::from_secs(whole)),
    }
}

/// Formats rows as columns under a header. Returns `empty` if there are no rows.
pub(crate) fn table<const N: usize>(
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    empty: &str,
) -> String {
    let cell = |text: String| plain(text).replace(['\n', '\t'], " ");
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(cell)).collect();
    if rows.is_empty() {
        return format!("{empty}\n");
    }
    let header = header.map(str::to_owned);
    let width =
        |column: usize| rows.iter().chain([&header]).map(|row| row[column].chars().count()).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells: Vec<_> =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().to_owned()
    };
    rows.iter().fold(paint(BOLD, line(&header)) + "\n", |table, row| table + &line(row) + "\n")
}

/// Joins the parts that are not blank, with an empty line between them.
pub(crate) fn parts(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.trim().is_empty()).collect::<Vec<_>>().join("\n")
}

fn section(title: &str, lines: String) -> String {
    if lines.is_empty() { lines } else { format!("\n{}\n{lines}", paint(BOLD, title)) }
}

/// Formats one name and value per line, skipping fields that have no value.
pub(crate) fn fields<'a>(fields: impl IntoIterator<Item = (&'a str, Option<String>)>) -> String {
    let mut text = String::new();
    for (name, value) in fields {
        if let Some(value) = value {
            let _ = writeln!(text, "{} {}", paint(BOLD, format!("{name:<14}")), plain(value));
        }
    }
    text
}
