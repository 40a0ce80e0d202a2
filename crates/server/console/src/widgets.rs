//! HTML components that several pages share.

use std::time::Duration;

use maud::{Markup, PreEscaped, html};
use tfleet_types::{Diagnostic, JobId, Problem, Timestamp, WorkspaceName};

use crate::fields::Fields;

#[derive(Clone, Copy)]
pub(crate) enum Tone {
    Plain,
    Good,
    Busy,
    Wary,
    Bad,
}

pub(crate) fn badge(tone: Tone, text: &str) -> Markup {
    let class = match tone {
        Tone::Plain => "badge",
        Tone::Good => "badge good",
        Tone::Busy => "badge busy",
        Tone::Wary => "badge wary",
        Tone::Bad => "badge bad",
    };
    html! { span class=(class) { (text) } }
}

pub(crate) fn format_duration(time: Duration) -> String {
    match time.as_secs() {
        0 => format!("{} ms", time.as_millis()),
        1..10 => format!("{:.1} s", time.as_secs_f32()),
        seconds @ 10..60 => format!("{seconds} s"),
        seconds @ 60..600 => format!("{} min {} s", seconds / 60, seconds % 60),
        seconds @ 600..3600 => format!("{} min", seconds / 60),
        seconds => format!("{} h {} min", seconds / 3600, seconds / 60 % 60),
    }
}

pub(crate) fn time(at: Timestamp, now: Timestamp) -> Markup {
    let apart = match now.since(at).max(at.since(now)).as_secs() {
        seconds @ 0..60 => format!("{seconds} s"),
        seconds @ 60..7200 => format!("{} min", seconds / 60),
        seconds @ 7200..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", (seconds + 43_200) / 86_400),
    };
    html! { time datetime=(at) title=(at) tabindex="0" { @if at > now { "in " (apart) } @else { (apart) " ago" } } }
}

pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub(crate) fn job_link(id: &JobId) -> Markup {
    html! { a.id href={ "/ui/jobs/" (id) } { (id) } }
}

pub(crate) fn workspace_link(name: &WorkspaceName) -> Markup {
    html! { a href={ "/ui/workspaces/" (name) } { (name) } }
}

/// `NAME`, or `TEAM/NAME` of another team's workspace, which has no page for this visitor.
pub(crate) fn workspace_of_any_team(name: &str) -> Markup {
    name.parse().map_or_else(|_| html! { (name) }, |name| workspace_link(&name))
}

fn with_job_links(text: &str) -> Markup {
    let is_in_id = |c: char| c.is_ascii_alphanumeric() || c == '-';
    html! {
        @for piece in text.split_inclusive(|c| !is_in_id(c)) {
            @let word = piece.trim_end_matches(|c| !is_in_id(c));
            @match word.parse().ok().filter(|_| word.starts_with("job-") && word.len() == JOB_ID_BYTES) {
                Some(id) => { (job_link(&id)) (piece[word.len()..]) },
                None => (piece),
            }
        }
    }
}

const JOB_ID_BYTES: usize = 22;

/// Renders one of tfleet's messages: names and commands in backticks as `<code>`, and job ids as links.
pub(crate) fn with_code_spans(text: &str) -> Markup {
    html! {
        @for (number, part) in text.split('`').enumerate() {
            @if number % 2 == 1 { code { (part) } } @else { (with_job_links(part)) }
        }
    }
}

/// Capitalises a message only if it starts with a word that cannot be a name.
pub(crate) fn sentence(text: &str) -> Markup {
    const WORDS: [&str; 16] = [
        "a",
        "an",
        "the",
        "it",
        "its",
        "this",
        "that",
        "there",
        "only",
        "no",
        "nothing",
        "workspace",
        "template",
        "parameter",
        "team",
        "see",
    ];
    match text.split_once(' ').filter(|(first, _)| WORDS.contains(first)) {
        Some(_) => with_code_spans(&(text[..1].to_uppercase() + &text[1..])),
        None => with_code_spans(text),
    }
}

pub(crate) fn problem(problem: &Problem) -> Markup {
    html! {
        .notice.bad role="alert" {
            @if problem.diagnostics.first().is_none_or(|first| !problem.message.contains(&first.summary)) {
                p.lines { (sentence(&problem.message)) }
            }
            @for Diagnostic { summary, detail, place } in &problem.diagnostics {
                p { b { (summary) } @if let Some(place) = place { " " code { (place.file) ":" (place.line) } } }
                @if let Some(snippet) = place.as_ref().and_then(|it| it.snippet.as_ref()) { pre { (snippet) } }
                p.lines { (detail) }
            }
            @if let (Some(hint), []) = (&problem.hint, &problem.diagnostics[..]) { p.quiet { (sentence(hint)) } }
        }
    }
}

pub(crate) fn tabs<'a>(
    label: &str,
    current: &str,
    tabs: impl IntoIterator<Item = (&'a str, String)>,
) -> Markup {
    html! {
        nav.tabs aria-label=(label) {
            @for (name, url) in tabs { a href=(url) aria-current=[(name == current).then_some("true")] { (name) } }
        }
    }
}

pub(crate) fn empty(text: &str) -> Markup {
    html! { p.empty { (with_code_spans(text)) } }
}

/// Gives each cell its column's heading, which a narrow screen shows beside it.
fn labelled(heads: &[&str], cells: Markup) -> Markup {
    // Every `<` in a text is escaped, so this splits only at real cells.
    let cells = cells.0.split("<td").skip(1).zip(heads);
    html! { @for (cell, head) in cells { (PreEscaped("<td data-label=\"")) (head) (PreEscaped("\"")) (PreEscaped(cell)) } }
}

/// Shows `when_empty` if there are no rows.
pub(crate) fn table<T>(
    heads: &[&str],
    rows: impl IntoIterator<Item = T>,
    when_empty: &str,
    cells: impl Fn(T) -> Markup,
) -> Markup {
    let mut rows = rows.into_iter().peekable();
    html! {
        @if rows.peek().is_none() { (empty(when_empty)) } @else {
            .table {
                table {
                    thead { tr { @for head in heads { @if head.is_empty() { td {} } @else { th scope="col" { (head) } } } } }
                    tbody { @for row in rows { tr { (labelled(heads, cells(row))) } } }
                }
            }
        }
    }
}

pub(crate) fn fact(name: &str, value: impl maud::Render) -> Markup {
    html! { div { dt { (name) } dd { (value) } } }
}

/// A search stops after a fixed number of records, so an empty page with a `next` proves nothing.
pub(crate) fn no_match(next: Option<&String>) -> &'static str {
    if next.is_some() {
        "None of the newest matches, but older ones may."
    } else {
        "Nothing matches."
    }
}

pub(crate) fn next_page(query: &Fields, next: Option<&str>) -> Markup {
    html! { @if let Some(next) = next { p.actions { a.button rel="next" href=(query.with("after", next)) { "More" } } } }
}

pub(crate) fn text_filter(query: &Fields, label: &str, name: &str) -> Markup {
    html! { label { (label) input type="search" name=(name) value=[query.text(name)] size="14"; } }
}

pub(crate) fn choice_filter(query: &Fields, label: &str, name: &str, choices: &[&str]) -> Markup {
    html! {
        label {
            (label)
            select name=(name) {
                option value="" { "any" }
                @for choice in choices {
                    option value=(choice) selected[query.text(name) == Some(choice)] { (choice.replace('_', " ")) }
                }
            }
        }
    }
}

/// Unescapes `<`, `>` and `&`, which the engines write as `\u` escapes in JSON.
pub(crate) fn readable(json: &str) -> String {
    let plain =
        |part: &str| part.replace(r"\u003c", "<").replace(r"\u003e", ">").replace(r"\u0026", "&");
    json.split(r"\\").map(plain).collect::<Vec<_>>().join(r"\\")
}
