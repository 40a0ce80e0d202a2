//! Approving and canceling.

use maud::{Markup, html};
use tfleet_api_types::{JobRequest, JobView};
use tfleet_types::{JobId, JobStatus, Operation, Role, Source};

use crate::failure::Answer;
use crate::visitor::{Path, Posted, Visitor, go_to};
use crate::widgets::{count, second_thought};

pub(super) fn buttons(visitor: &Visitor, job: &JobView) -> Markup {
    let cancel = |inside| visitor.form(&format!("/ui/jobs/{}/cancel", job.id), "stack", inside);
    html! {
        @if job.awaiting_approval {
            @if visitor.is(Role::Planner) { (cancel(html! { button { "Discard" } })) }
            @if visitor.is(Role::Applier) { (approval(visitor, job)) }
        } @else if !job.status.is_final() && visitor.is(role_to_cancel(job)) {
            @if job.cancel_requested && job.status == JobStatus::Running {
                (second_thought("Kill…", &cancel(html! {
                    p { "What the engine is making may be missing from the state." }
                    button.danger name="force" value="true" { "Kill the engine" }
                })))
            } @else {
                (cancel(html! { button { "Cancel" } }))
            }
        }
    }
}

fn role_to_cancel(job: &JobView) -> Role {
    match (&job.template, job.operation.is_change()) {
        (Some(_), _) => Role::Developer,
        (None, true) => Role::Applier,
        (None, false) => Role::Planner,
    }
}

fn ephemeral_variables(job: &JobView) -> &[String] {
    job.plan.as_ref().map_or(&[], |plan| &plan.ephemeral_variables)
}

fn approval(visitor: &Visitor, job: &JobView) -> Markup {
    let form = |inside| visitor.form(&format!("/ui/jobs/{}/approve", job.id), "stack", inside);
    let (destroyed, variables) = (job.changes.destroy as usize, ephemeral_variables(job));
    if destroyed == 0 && variables.is_empty() {
        return form(html! { button.primary { "Approve and apply" } });
    }
    let inside = html! {
        @if destroyed > 0 { p { "This destroys " b { (count(destroyed, "resource")) } " in " b { (job.workspace) } "." } }
        @for name in variables {
            label { "Ephemeral variable " (name) input type="password" name={ "var." (name) } autocomplete="off"; }
        }
        button.danger[destroyed > 0].primary[destroyed == 0] { "Approve and apply" }
    };
    second_thought("Approve…", &form(inside))
}

pub(crate) async fn approve(Path(id): Path<JobId>, Posted(visitor, form): Posted) -> Answer {
    let plan = visitor.control.jobs().show_job(visitor.who(), &id).await?;
    let mut request = JobRequest::new(Operation::Apply, Source::Plan { job: id });
    let given = |name: &String| Some((name.clone(), form.text(&format!("var.{name}"))?.into()));
    request.inputs.environment_variables =
        ephemeral_variables(&plan).iter().filter_map(given).collect();
    let apply = visitor
        .control
        .jobs()
        .submit_request(visitor.who(), &request, form.text("once"))
        .await?
        .job;
    go_to(&format!("/ui/jobs/{}", apply.id))
}

pub(crate) async fn cancel(Path(id): Path<JobId>, Posted(visitor, form): Posted) -> Answer {
    visitor
        .control
        .jobs()
        .cancel_job(visitor.who(), &id, form.optional("force")?.unwrap_or(false))
        .await?;
    go_to(&format!("/ui/jobs/{id}"))
}
