//! Where a job's time went.

use std::cmp::Reverse;

use maud::{Markup, html};
use tfleet_api_types::JobView;
use tfleet_types::{Span, Timestamp};

use crate::widgets;
use crate::widgets::format_duration;

const ROWS: usize = 300;

pub(super) fn tab(job: &JobView) -> Markup {
    let mut spans: Vec<&Span> = job.timings.iter().flatten().collect();
    let Some(end) = spans.iter().map(|span| span.end).max() else {
        return widgets::empty(if job.status.is_final() {
            "This job has no timings."
        } else {
            "The timeline comes when the job ends."
        });
    };
    let total = spans.len();
    spans.sort_by_key(|span| {
        (!span.action.is_empty(), !span.failed, Reverse(span.end.since(span.start)))
    });
    spans.truncate(ROWS);
    spans.sort_by_key(|span| (span.stage as u8, !span.action.is_empty(), span.start));
    // A runner's clock may be behind the server's.
    let start = spans.iter().map(|span| span.start).fold(job.created_at, Timestamp::min);
    let row = |class: &str, label: Markup, from: Timestamp, until: Timestamp| {
        let share = |at: Timestamp| {
            100.0 * at.since(start).as_secs_f64() / end.since(start).as_secs_f64().max(0.001)
        };
        let (x, width) = (share(from).min(99.6), (share(until) - share(from)).max(0.4));
        html! {
            li class=(class) {
                span { (label) }
                svg aria-hidden="true" { rect x=(format!("{x:.2}%")) width=(format!("{width:.2}%")) height="100%" rx="2" {} }
                span.quiet { (format_duration(until.since(from))) }
            }
        }
    };
    html! {
        ol.timeline.card {
            @if let Some(started) = job.started_at { (row("waiting", html! { b { "queue" } }, job.created_at, started)) }
            @for span in &spans {
                @let class = if span.failed { "failed" } else if span.action.is_empty() { "stage" } else { "step" };
                @let label = html! {
                    @if span.action.is_empty() { b { (span.stage.as_str()) } }
                    @else { span.quiet { (span.action) } " " code { (span.resource) } }
                    @if span.failed { " (failed)" }
                };
                (row(class, label, span.start, span.end))
            }
        }
        @if total > ROWS { p.quiet { "These are the longest " (ROWS) " of " (total) "." } }
    }
}
