//! HTML components that several pages share.

use std::collections::BTreeMap;
use std::time::Duration;

use maud::{Markup, html};
use tfleet_api_types::IssuedToken;
use tfleet_types::{Diagnostic, JobId, Output, Problem, Timestamp, WorkspaceName, shorten};

use crate::fields::Fields;

const OUTPUT_BYTES: usize = 4096;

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
    html! { time datetime=(at) title=(at) { @if at > now { "in " (apart) } @else { (apart) " ago" } } }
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

/// Renders the backticked names and commands in tfleet's messages as `<code>`.
pub(crate) fn with_code_spans(text: &str) -> Markup {
    html! {
        @for (number, part) in text.split('`').enumerate() {
            @if number % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

pub(crate) fn problem(problem: &Problem) -> Markup {
    html! {
        .notice.bad role="alert" {
            @if problem.diagnostics.first().is_none_or(|first| first.to_string() != problem.message) {
                p.sentence { (with_code_spans(&problem.message)) }
            }
            @for Diagnostic { summary, detail, place } in &problem.diagnostics {
                p { b { (summary) } @if let Some(place) = place { " " code { (place.file) ":" (place.line) } } }
                @if let Some(snippet) = place.as_ref().and_then(|it| it.snippet.as_ref()) { pre { (snippet) } }
                p { (detail) }
            }
            @if let (Some(hint), []) = (&problem.hint, &problem.diagnostics[..]) { p.sentence.quiet { (with_code_spans(hint)) } }
        }
    }
}

pub(crate) fn empty(text: &str) -> Markup {
    html! { p.empty { (with_code_spans(text)) } }
}

/// A table that scrolls sideways on narrow screens. Shows `when_empty` if there are no rows.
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
                    thead { tr { @for head in heads { th scope="col" { (head) } } } }
                    tbody { @for row in rows { tr { (cells(row)) } } }
                }
            }
        }
    }
}

pub(crate) fn fact(name: &str, value: impl maud::Render) -> Markup {
    html! { div { dt { (name) } dd { (value) } } }
}

pub(crate) fn next_page(query: &Fields, next: Option<&str>) -> Markup {
    html! { @if let Some(next) = next { p.actions { a.button rel="next" href=(query.with("after", next)) { "More" } } } }
}

pub(crate) fn text_filter(query: &Fields, label: &str, name: &str) -> Markup {
    html! { label { (label) input name=(name) value=[query.text(name)] size="14"; } }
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

/// A button that reveals `inside`, which has the button that confirms the action.
pub(crate) fn confirm_button(label: &str, inside: &Markup) -> Markup {
    html! { details.confirm { summary.button { (label) } .card { (inside) } } }
}

/// Unescapes `<`, `>` and `&`, which the engines write as `\u` escapes in JSON.
pub(crate) fn readable(json: &str) -> String {
    let plain =
        |part: &str| part.replace(r"\u003c", "<").replace(r"\u003e", ">").replace(r"\u0026", "&");
    json.split(r"\\").map(plain).collect::<Vec<_>>().join(r"\\")
}

pub(crate) fn outputs(outputs: &BTreeMap<String, Output>) -> Markup {
    table(&["Output", "Value"], outputs, "There are no outputs.", |(name, output)| {
        html! {
            td { code { (name) } }
            td {
                @match (&output.value, output.sensitive) {
                    (_, true) => span.quiet { "(sensitive)" },
                    (None, _) => span.quiet { "(not known)" },
                    (Some(value), _) => code.value { (readable(&shorten(value.get(), OUTPUT_BYTES))) },
                }
            }
        }
    })
}

pub(crate) fn new_token(issued: &IssuedToken, now: Timestamp) -> Markup {
    html! {
        h1 { "A new token" }
        .card {
            p { "Copy it now: no other page shows it." }
            pre #token .secret { (issued.token.expose()) }
            p.actions { button hidden data-copy="token" { "Copy" } }
            dl.facts {
                (fact("User", &issued.about.user))
                (fact("Team", issued.about.team.as_str()))
                (fact("Role", issued.about.role.as_str()))
                @if let Some(at) = issued.about.expires_at { (fact("Expires", time(at, now))) }
            }
        }
    }
}
