//! Prints an error with its cause, source snippet and hint.

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use tfleet_types::{Diagnostic, Problem};

use super::{BOLD, CYAN, RED, note, paint, plain};

/// Says what failed, why, and what to try.
pub(crate) fn report_problem(title: Option<&str>, problem: &Problem) {
    let label = paint(RED.bold(), "error:");
    let mut text = match (title, problem.diagnostics.is_empty()) {
        (Some(title), true) => {
            let cause = plain(&problem.message).replace('\n', "\n    ");
            format!("{label} {}\n  {} {cause}", paint(BOLD, plain(title)), paint(BOLD, "cause:"))
        }
        (None, true) => format!("{label} {}", plain(&problem.message)),
        (title, false) => {
            let causes =
                problem.diagnostics.iter().map(|diagnostic| render(diagnostic, title.is_some()));
            let title = title.map(|title| format!("{label} {}", paint(BOLD, plain(title))));
            title.into_iter().chain(causes).collect::<Vec<_>>().join("\n")
        }
    };
    if let Some(hint) = &problem.hint {
        text += &format!("\n\n{} {}", paint(CYAN.bold(), "hint:"), plain(hint));
    }
    note(&text);
}

fn render(Diagnostic { summary, detail, place }: &Diagnostic, is_cause: bool) -> String {
    let level = if is_cause { Level::ERROR.with_name("cause") } else { Level::ERROR };
    let mut group = Group::with_title(level.primary_title(summary));
    if let Some(place) = place {
        group = match place.snippet.as_deref().map(plain) {
            Some(code) => {
                let offset =
                    |chars| code.char_indices().nth(chars).map_or(code.len(), |(at, _)| at);
                let first = place.column.saturating_sub(1);
                let marked = AnnotationKind::Primary
                    .span(offset(first)..offset(first.saturating_add(place.width)));
                let line = place.line.min(u32::MAX as usize);
                group.element(
                    Snippet::source(code).path(&place.file).line_start(line).annotation(marked),
                )
            }
            None => group.element(Origin::path(&place.file).line(place.line)),
        };
    }
    if !detail.is_empty() {
        group = group.element(Level::NOTE.no_name().message(plain(detail)));
    }
    Renderer::styled().render(&[group])
}
