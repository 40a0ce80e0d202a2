//! One job's page.

pub(crate) mod actions;
mod graph;
mod head;
mod log;
pub(crate) mod plan;
mod plan_text;
mod timeline;

use maud::{Markup, html};
use tfleet_api_types::{JobView, LogQuery};
use tfleet_types::{JobId, JobStatus, Operation, Problem, Source};

use crate::failure::{Answer, Failure, none_if_missing_or_forbidden};
use crate::frame::Area;
use crate::visitor::{Path, Visitor};
use crate::{frame, widgets};

#[derive(Clone, Copy, PartialEq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
enum Tab {
    Plan,
    Log,
    Timeline,
    Graph,
    Outputs,
}

const TABS: [(Tab, &str); 5] = [
    (Tab::Plan, "Plan"),
    (Tab::Log, "Log"),
    (Tab::Timeline, "Timeline"),
    (Tab::Graph, "Graph"),
    (Tab::Outputs, "Outputs"),
];

pub(crate) async fn page(visitor: Visitor, Path(id): Path<JobId>) -> Answer {
    let mut job = visitor.control.jobs().show_job(visitor.who(), &id).await?;
    let is_for_review = job.operation == Operation::Plan && job.status == JobStatus::Succeeded;
    let tab =
        visitor.query.choice("tab")?.unwrap_or(if is_for_review { Tab::Plan } else { Tab::Log });
    let body = match tab {
        Tab::Plan => plan::tab(&visitor, &job).await?,
        Tab::Log => log::tab(&visitor, &job).await?,
        Tab::Timeline => timeline::tab(&job),
        Tab::Graph => {
            if let Source::Plan { job: plan } = &job.source {
                job.planned = none_if_missing_or_forbidden(
                    visitor.control.jobs().show_job(visitor.who(), plan).await,
                )?
                .and_then(|it| it.planned);
            }
            graph::tab(&job).await?
        }
        Tab::Outputs => widgets::outputs(&job.outputs.clone().unwrap_or_default()),
    };
    let content = html! {
        (head::head(&visitor, &job))
        nav.tabs aria-label="Parts of the job" {
            @for (own, name) in TABS {
                a href={ "?tab=" (name.to_lowercase()) } aria-current=[(own == tab).then_some("true")] { (name) }
            }
        }
        @if job.results_truncated && !matches!(tab, Tab::Plan | Tab::Log) {
            p.notice.wary { "This job's results were over their size limit, and the largest were left out." }
        }
        (body)
        @if tab != Tab::Log && !job.status.is_final() { (follow(&job, None, "", 0.0)) }
    };
    frame::page(
        &visitor,
        Area::Jobs,
        &format!("{} {}", job.operation.as_str(), job.workspace),
        &content,
    )
}

/// Tells `console.js` where to poll for updates. Without `from`, the updates have no log lines.
fn follow(job: &JobView, from: Option<usize>, revision: &str, wait: f64) -> Markup {
    let from = from.map(|from| format!("&from={from}")).unwrap_or_default();
    html! { div hidden data-follow={ "/ui/jobs/" (job.id) "/news?revision=" (revision) (from) } data-wait=(wait) {} }
}

pub(crate) async fn news(visitor: Visitor, Path(id): Path<JobId>) -> Answer {
    let from = visitor.query.optional("from")?;
    let query = LogQuery {
        from: from.unwrap_or(usize::MAX),
        revision: visitor.query.optional("revision")?,
    };
    let read =
        visitor.control.jobs().read_log_lines(visitor.who(), &id, Some(&query), log::ROOM).await?;
    frame::fragment(html! {
        @if read.job.status.is_final() { div data-reload {} } @else {
            (head::head(&visitor, &read.job))
            #lines data-append { (log::lines(&read.lines)) }
            (follow(&read.job, from.and(Some(read.chunks.end)), &read.revision, if read.more { 0.0 } else { read.retry_after }))
        }
    })
}

/// Serves one resource's diff, which a long plan's page loads only when it is unfolded.
pub(crate) async fn one_change(
    visitor: Visitor,
    Path((id, number)): Path<(JobId, usize)>,
) -> Answer {
    let text = plan::text_of(&visitor, &id).await?.unwrap_or_default();
    let changes = plan_text::split(&text).changes;
    let change = changes
        .get(number)
        .ok_or_else(|| Failure::from(Problem::not_found("the plan has no such change")))?;
    let content = html! { h1 { (change.heading) } p { "Of " (widgets::job_link(&id)) } .card { (plan::diff(change.body)) } };
    frame::page(&visitor, Area::Jobs, change.heading, &content)
}
