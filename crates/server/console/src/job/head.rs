//! The top of a job's page, which is kept up to date while the job runs.

use std::time::Duration;

use maud::{Markup, html};
use tfleet_api_types::{DetailedStatus, JobView};
use tfleet_types::{Source, StageStatus};

use super::actions;
use crate::failure::{Failure, none_if_missing_or_forbidden};
use crate::visitor::Visitor;
use crate::widgets::{fact, format_duration, job_link};
use crate::workspaces::recovery;
use crate::{freezes, jobs, widgets};

pub(super) async fn head(visitor: &Visitor, job: &JobView) -> Result<Markup, Failure> {
    let (control, who) = (&visitor.control, visitor.who());
    let mut allowed = control.jobs().plan_actions(who, job).await?;
    let workspace = match job.awaiting_approval || job.has_stopped_early() {
        true => none_if_missing_or_forbidden(
            control.workspaces().show_workspace(who, &job.workspace).await,
        )?,
        false => None,
    };
    let interrupted =
        workspace.and_then(|it| it.interrupted).filter(|it| job.awaiting_approval || *it == job.id);
    let frozen = match job.awaiting_approval {
        true => freezes::notices(visitor, &job.workspace).await?,
        false => None,
    };
    allowed.apply &= frozen.is_none() && interrupted.is_none();
    let blocker = job.review.as_ref().and_then(|it| it.blocker.as_ref());
    Ok(html! {
        #head data-replace {
            .title {
                h1 { span.sentence { (jobs::operation(job)) } " " (widgets::workspace_link(&job.workspace)) }
                span #status { (jobs::status(job)) }
                (jobs::changes(job))
                .actions { (actions::buttons(visitor, job, allowed)) }
            }
            @if let Some(why) = &job.waiting_for { p.notice { "It waits for " (widgets::with_code_spans(why)) "." } }
            @if let Some(frozen) = frozen { (frozen) }
            @if let Some(id) = &interrupted { (recovery::notice(&job.workspace, id)) }
            @if let Some(problem) = &job.error { (widgets::problem(problem)) }
            @match (job.detailed_status, job.applied_by.as_ref().or(job.queued_apply.as_ref())) {
                (DetailedStatus::Approved, Some(apply)) => p.notice { "It is approved. Its apply is " (job_link(apply)) "." },
                (DetailedStatus::Stale, _) => p.notice { "The workspace, or an output that it reads, has changed since. Plan again." },
                _ => {},
            }
            @if let Some(blocker) = blocker { p.notice.wary { (widgets::sentence(&blocker.message)) } }
            @for violation in &job.violations { p.notice.wary { (violation.to_string()) } }
            @for caution in job.cautions() { p.notice.wary { (widgets::with_code_spans(&caution)) } }
            .card {
                ol.stages aria-label="Stages" {
                    @for stage in &job.stages {
                        li class=(stage.status.as_str()) {
                            b { (stage.name.as_str()) } " "
                            span.quiet {
                                @if stage.status == StageStatus::Succeeded { (format_duration(Duration::from_millis(stage.duration_ms))) }
                                @else { (stage.status.as_str()) }
                            }
                        }
                    }
                }
                dl.facts { (facts(visitor, job)) }
            }
        }
    })
}

fn facts(visitor: &Visitor, job: &JobView) -> Markup {
    html! {
        (fact("Job", html! { span.id { (job.id) } }))
        (fact("Queued", html! { (visitor.when(job.created_at)) ", by " (job.actor) }))
        @if let Some(vcs_trigger) = &job.vcs_trigger { (fact("For", &vcs_trigger.subject)) }
        @if let Some(time) = jobs::ran_for(visitor, job) { (fact("Ran for", time)) }
        (fact("Pool", job.pool.as_str()))
        @if job.attempts > 1 { (fact("Attempts", job.attempts)) }
        @if let Some(cause) = &job.cause { (fact("Cause", crate::widgets::with_code_spans(cause))) }
        @if let Some(engine) = &job.engine { (fact("Engine", engine.to_string())) }
        @if let Some(edit) = &job.edit { (fact("Edit", edit.to_string())) }
        (fact("Source", source(job)))
        @for (name, text) in job.review.iter().flat_map(|it| it.facts()) { (fact(name, widgets::with_code_spans(&text))) }
        @if job.daily_cost > 0 { (fact("Daily cost", job.daily_cost)) }
    }
}

fn source(job: &JobView) -> Markup {
    html! {
        @match (&job.template, &job.source) {
            (Some(run), _) => { a href={ "/ui/templates/" (run.template) } { (run.template) } ", version " (run.version) },
            (None, Source::Upload { .. }) => "an upload",
            (None, Source::Plan { job }) => { "the plan of " (job_link(job)) },
            (None, Source::Git(git)) => {
                (git.url) " " code { (git.dir) }
                @if let Some(reference) = &git.reference { " " (reference.short()) }
                @if let Some(commit) = &git.commit { " " span.id { (commit.short()) } }
            },
        }
    }
}
