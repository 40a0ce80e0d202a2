//! What an apply that stopped early has done to each resource.

use maud::{Markup, html};
use tfleet_api_types::{ChangeOutcome, ResourceOutcome};

use crate::widgets;

const ROWS: usize = 1000;

pub(super) fn class_of(outcome: ChangeOutcome) -> &'static str {
    match outcome {
        ChangeOutcome::Done => "good",
        ChangeOutcome::NotBegun => "skipped",
        ChangeOutcome::Unknown => "wary",
        _ => "bad",
    }
}

fn meaning(outcome: ChangeOutcome) -> &'static str {
    match outcome {
        ChangeOutcome::NotInState => "These were made, but the state lacks them. Import them.",
        ChangeOutcome::Tainted => {
            "These exist, but their creation did not finish. The next apply replaces them."
        }
        ChangeOutcome::Unfinished => "These failed or were cut off, and may be partly done.",
        ChangeOutcome::HalfReplaced => {
            "Either the old object was destroyed or the new one was made, but not both."
        }
        ChangeOutcome::Unknown => "The log does not name these, but its last lines may be lost.",
        ChangeOutcome::NotBegun => "These are as they were.",
        ChangeOutcome::Done => "These are as planned.",
    }
}

pub(crate) fn list(outcomes: &[ResourceOutcome]) -> Markup {
    html! {
        @if outcomes.is_empty() { (widgets::empty("It is not known to have begun any resource.")) }
        #outcomes {
            @for group in outcomes.chunk_by(|a, b| a.outcome == b.outcome) {
                @let outcome = group[0].outcome;
                h2 { span class={ "badge " (class_of(outcome)) } { (outcome.as_str()) } " " span.quiet { (group.len()) } }
                .card {
                    p.quiet { (meaning(outcome)) }
                    ul.plain {
                        @for it in group.iter().take(ROWS) {
                            li { b class=(it.action.as_str()) { (it.action.as_str()) } " " code { (it.address) } @if let Some(id) = &it.id { " " span.id.quiet { (id) } } }
                        }
                        @if group.len() > ROWS { li { "and " (group.len() - ROWS) " more" } }
                    }
                }
            }
        }
    }
}
