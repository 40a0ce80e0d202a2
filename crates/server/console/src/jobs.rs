//! Lists of jobs.

use maud::{Markup, html};
use tfleet_api_types::{JobFilter, JobView};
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
        status: query.choice("status")?,
        operation: query.choice("operation")?,
        actor: query.optional("actor")?,
        awaiting_approval: query.optional("awaiting_approval")?,
    };
    let jobs = visitor.control.jobs().list_jobs(visitor.who(), &filter, &query.page()).await?;
    let when_empty = match (&jobs.next, filter == JobFilter::default()) {
        (Some(_), _) => "None of the newest jobs matches, but older ones may.",
        (None, true) => "There are no jobs yet. `tfleet plan` starts one.",
        (None, false) => "No job matches.",
    };
    let content = html! {
        h1 { "Jobs" }
        form.filters {
            (text_filter(query, "Workspace", "workspace"))
            (choice_filter(query, "Status", "status", &JobStatus::ALL.map(JobStatus::as_str)))
            (choice_filter(query, "Operation", "operation", &Operation::ALL.map(Operation::as_str)))
            (text_filter(query, "By", "actor"))
            label.check {
                input type="checkbox" name="awaiting_approval" value="true" checked[filter.awaiting_approval == Some(true)];
                "Awaiting approval"
            }
            button { "Filter" }
        }
        (table(&visitor, &jobs.items, when_empty))
        (widgets::next_page(query, jobs.next.as_deref()))
    };
    frame::page(&visitor, Area::Jobs, "Jobs", &content)
}

pub(crate) fn table(visitor: &Visitor, jobs: &[JobView], when_empty: &str) -> Markup {
    let heads = ["Job", "Status", "Workspace", "Changes", "By", "Queued", "Ran for"];
    widgets::table(&heads, jobs, when_empty, |job| {
        html! {
            td { a href={ "/ui/jobs/" (job.id) } { b { (operation(job)) } " " span.id.wide { (job.id) } } }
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
    let tone = match job.status {
        _ if job.awaiting_approval => return badge(Tone::Wary, "awaiting approval"),
        JobStatus::Running if job.cancel_requested => return badge(Tone::Wary, "canceling"),
        JobStatus::Queued | JobStatus::Canceled => Tone::Plain,
        JobStatus::Running => Tone::Busy,
        JobStatus::Succeeded => Tone::Good,
        JobStatus::Failed | JobStatus::Lost => Tone::Bad,
    };
    badge(tone, job.status.as_str())
}

pub(crate) fn changes(job: &JobView) -> Markup {
    let counts = [
        ("create", "+", job.changes.add),
        ("update", "~", job.changes.change),
        ("destroy", "−", job.changes.destroy),
    ];
    html! {
        @match &job.plan {
            None => {},
            Some(plan) if !plan.has_changes => span.quiet { "none" },
            Some(_) => span.counts role="img" aria-label=(job.changes) title=(job.changes) {
                @for (class, sign, number) in counts { span class=(if number > 0 { class } else { "quiet" }) { (sign) (number) } }
            },
        }
    }
}
