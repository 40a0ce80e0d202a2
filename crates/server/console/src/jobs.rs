//! Lists of jobs.

use maud::{Markup, html};
use tfleet_api_types::{DetailedStatus, JobFilter, JobView};
use tfleet_types::{JobStatus, Operation};

use crate::failure::Answer;
use crate::frame::Area;
use crate::visitor::Visitor;
use crate::widgets::{Tone, badge, choice_filter, text_filter};
use crate::{frame, widgets};

pub(crate) async fn page(visitor: Visitor) -> Answer {
    let query = &visitor.query;
    let filter = JobFilter {
        workspace: query.optional("workspace")?,
        text: query.optional("text")?,
        origin: None,
        status: query.choice("status")?,
        operation: query.choice("operation")?,
        actor: query.optional("actor")?,
        awaiting_approval: query.optional("awaiting_approval")?,
    };
    let jobs = visitor.control.jobs().list_jobs(visitor.who(), &filter, &query.page()).await?;
    let when_empty = match (&jobs.next, filter == JobFilter::default()) {
        (None, true) => "There are no jobs yet. `tfleet plan` starts one.",
        (next, _) => widgets::no_match(next.as_ref()),
    };
    let content = html! {
        h1 { "Jobs" @if let Some(name) = &filter.workspace { " of " (widgets::workspace_link(name)) } }
        form.filters {
            @if let Some(name) = &filter.workspace { input type="hidden" name="workspace" value=(name); }
            (text_filter(query, "Part of a workspace or id", "text"))
            (choice_filter(query, "Status", "status", &JobStatus::ALL.map(JobStatus::as_str)))
            (choice_filter(query, "Operation", "operation", &Operation::ALL.map(Operation::as_str)))
            (text_filter(query, "By", "actor"))
            label.check {
                input type="checkbox" name="awaiting_approval" value="true" checked[filter.awaiting_approval == Some(true)];
                "Awaiting approval"
            }
            button { "Filter" }
        }
        #jobs data-replace data-follow={ "/ui/jobs" (query.again()) } data-wait="4" {
            (table(&visitor, &jobs.items, when_empty))
            (widgets::next_page(query, jobs.next.as_deref()))
        }
    };
    frame::page(&visitor, Area::Jobs, "Jobs", &content)
}

pub(crate) fn table(visitor: &Visitor, jobs: &[JobView], when_empty: &str) -> Markup {
    let heads = ["Job", "Status", "Workspace", "Changes", "By", "Queued", "Ran for"];
    widgets::table(&heads, jobs, when_empty, |job| {
        html! {
            td { a href={ "/ui/jobs/" (job.id) } { b { (operation(job)) } " " span.id { (job.id) } } }
            td { (status(job)) @if let Some(why) = &job.waiting_for { p.why.quiet { "waits for " (widgets::with_code_spans(why)) } } }
            td { (widgets::workspace_link(&job.workspace)) }
            td { (changes(job)) }
            td { (job.actor) }
            td { (visitor.when(job.created_at)) }
            td { @if let Some(time) = ran_for(visitor, job) { (time) } }
        }
    })
}

pub(crate) fn operation(job: &JobView) -> String {
    job.operation.as_str().replace('_', " ")
}

pub(crate) fn ran_for(visitor: &Visitor, job: &JobView) -> Option<String> {
    Some(widgets::format_duration(
        job.finished_at.unwrap_or(visitor.control.now()).since(job.started_at?),
    ))
}

pub(crate) fn status(job: &JobView) -> Markup {
    use DetailedStatus::*;
    let tone = match job.detailed_status {
        Queued | Canceled | Discarded | Stale | Previewed | Rehearsed | Approved => Tone::Plain,
        AwaitingApproval | Canceling => Tone::Wary,
        Running => Tone::Busy,
        Succeeded => Tone::Good,
        Failed | Lost | RefusedByPolicy => Tone::Bad,
    };
    badge(tone, job.detailed_status.as_str())
}

/// Colours the numbers in [`JobView::counts`], but not those of a plan that was not carried out.
pub(crate) fn counts(text: &str) -> Markup {
    let (done, planned) = text.split_at(text.find(" of ").unwrap_or(text.len()));
    let class = |word: &str| match word.trim_end_matches([',', ' ']).split_at_checked(1) {
        Some((_, "0")) => "quiet",
        Some(("+", _)) => "create",
        Some(("~", _)) => "update",
        Some(("-", _)) => "destroy",
        _ => "",
    };
    html! { span.counts { @for word in done.split_inclusive(' ') { span class=(class(word)) { (word) } } span.quiet { (planned) } } }
}

pub(crate) fn changes(job: &JobView) -> Markup {
    counts(&job.counts().unwrap_or_default())
}
