//! One job's page.

pub(crate) mod actions;
pub(crate) mod downstream;
mod graph;
mod head;
mod log;
pub(crate) mod outcomes;
pub(crate) mod plan;
mod plan_text;
mod timeline;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use maud::{Markup, html};
use tfleet_api_types::{JobView, LogQuery};
use tfleet_types::{JobId, JobRef, JobStatus, Operation, Problem, Source, format_duration};

use crate::failure::{Answer, Failure, none_if_missing_or_forbidden};
use crate::frame::Area;
use crate::visitor::{Path, Visitor};
use crate::{frame, outputs, widgets};

pub(crate) async fn page(visitor: Visitor, Path(id): Path<JobId>) -> Answer {
    let (jobs, who, query) = (visitor.control.jobs(), visitor.who(), &visitor.query);
    let Some(job) = none_if_missing_or_forbidden(jobs.show_job(who, &id).await)? else {
        return not_in_this_team(&visitor, &id).await;
    };
    let is_for_review = job.operation == Operation::Plan && job.status == JobStatus::Succeeded;
    let has_outcome = job.has_stopped_early() && job.plan.is_some();
    let has_readers = is_for_review
        && job.template.is_none()
        && job.plan.as_ref().is_some_and(|it| !it.changed_outputs.is_empty());
    let tabs =
        [has_outcome.then_some("Outcome"), Some("Plan"), has_readers.then_some("Downstream")];
    let tabs =
        Vec::from_iter(tabs.into_iter().flatten().chain(["Log", "Timeline", "Graph", "Outputs"]));
    let asked =
        tabs.iter().find(|tab| query.text("tab").is_some_and(|it| it.eq_ignore_ascii_case(tab)));
    let tab = asked.copied().unwrap_or(if is_for_review || has_outcome { tabs[0] } else { "Log" });

    let saved_plan = match &job.source {
        Source::Plan { job: plan } => none_if_missing_or_forbidden(jobs.show_job(who, plan).await)?,
        _ => None,
    };
    let (plan, all_outputs) =
        (saved_plan.as_ref().unwrap_or(&job), job.outputs.clone().unwrap_or_default());
    let outcomes = match has_outcome && matches!(tab, "Outcome" | "Graph") {
        true => jobs.outcomes(who, &id).await?,
        false => Vec::new(),
    };
    let body = match (tab, query.text("output")) {
        ("Outcome", _) => outcomes::list(&outcomes),
        ("Plan", _) => plan::tab(&visitor, plan).await?,
        ("Downstream", _) => downstream::tab(&visitor, &job).await?,
        ("Timeline", _) => timeline::tab(&job),
        ("Graph", _) => graph::tab(&job, plan, &outcomes).await?,
        ("Outputs", Some(name)) => outputs::whole(&all_outputs, name)?,
        ("Outputs", None) if job.status != JobStatus::Succeeded => widgets::empty(
            "Only a job that has succeeded has outputs. The workspace's page has those of its state.",
        ),
        ("Outputs", None) => outputs::table(query, &all_outputs, false),
        _ => log::tab(&visitor, &job).await?,
    };
    let links =
        tabs.into_iter().map(|name| (name, format!("/ui/jobs/{id}?tab={}", name.to_lowercase())));
    let content = html! {
        (head::head(&visitor, &job).await?)
        (widgets::tabs("Parts of the job", tab, links))
        @if job.results_truncated && !matches!(tab, "Plan" | "Log") {
            p.notice.wary { "This job's results were over their size limit, and the largest were left out." }
        }
        (body)
        @if tab != "Log" && !job.status.is_final() { (follow(&job, None, "", 0.0)) }
    };
    frame::page(
        &visitor,
        Area::Jobs,
        &format!("{} {}", job.operation.as_str(), job.workspace),
        &content,
    )
}

async fn not_in_this_team(visitor: &Visitor, id: &JobId) -> Answer {
    for team in visitor.session.teams().keys() {
        if visitor.control.db().job(&JobRef { team: team.clone(), id: id.clone() }).await?.is_some()
        {
            let content = html! {
                h1 { "This job is in team " (team) }
                (visitor.form("/ui/account/team", "actions", html! {
                    input type="hidden" name="next" value={ "/ui/jobs/" (id) };
                    button.primary name="team" value=(team) { "Switch to " (team) }
                }))
            };
            return frame::page(visitor, Area::Jobs, "Another team", &content);
        }
    }
    let retention = format_duration(visitor.control.config().jobs.retention);
    let problem =
        Problem::not_found(format!("there is no job `{id}` in team `{}`", visitor.who().team))
            .hint(format!("a job is kept for {retention} after it ends"));
    let content = html! { h1 { "No such job" } (widgets::problem(&problem)) };
    Ok((StatusCode::NOT_FOUND, frame::page(visitor, Area::Jobs, "No such job", &content)?)
        .into_response())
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
            (head::head(&visitor, &read.job).await?)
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
