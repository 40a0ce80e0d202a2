//! Approving and canceling.

use maud::{Markup, html};
use tfleet_api_types::{DetailedStatus, JobRequest, JobView};
use tfleet_control::PlanActions;
use tfleet_types::{JobId, JobStatus, Operation, Problem, Role, Source};

use crate::failure::Answer;
use crate::form::{Form, Input, at};
use crate::visitor::{Path, VerifiedForm, Visitor, redirect_to};
use crate::widgets::count;

pub(super) fn buttons(visitor: &Visitor, job: &JobView, allowed: PlanActions) -> Markup {
    let path = |action| format!("/ui/jobs/{}/{action}", job.id);
    let button = |action, inside| visitor.form(&path(action), "", inside);
    html! {
        @if job.awaiting_approval {
            @if visitor.is(Role::Planner) { (button("cancel", html! { button { "Discard" } })) }
            @if allowed.override_policies {
                @let form = Form::new(visitor, path("override"));
                (form.dialog("Override…", html! {
                    (form.field("Reason", "reason").required())
                    button.danger { "Override the policies" }
                }))
            }
            @if allowed.approve { (button("vote", html! { button.primary { "Approve" } })) }
            @if allowed.apply { (application(visitor, job)) }
        } @else if !job.status.is_final() && visitor.is(role_to_cancel(visitor, job)) {
            @if job.cancel_requested && job.status == JobStatus::Running {
                (Form::new(visitor, path("cancel")).dialog("Kill…", html! {
                    p { "What the engine is making may be missing from the state." }
                    button.danger name="force" value="true" { "Kill the engine" }
                }))
            } @else {
                (button("cancel", html! { button { "Cancel" } }))
            }
        }
    }
}

pub(crate) async fn vote(Path(id): Path<JobId>, VerifiedForm(visitor, _): VerifiedForm) -> Answer {
    visitor.control.jobs().approve(visitor.who(), &id).await?;
    redirect_to(&format!("/ui/jobs/{id}"))
}

pub(crate) async fn override_policies(
    Path(id): Path<JobId>,
    VerifiedForm(visitor, form): VerifiedForm,
) -> Answer {
    visitor
        .control
        .jobs()
        .override_policies(visitor.who(), &id, form.text("reason").unwrap_or_default())
        .await
        .map_err(at("reason"))?;
    redirect_to(&format!("/ui/jobs/{id}"))
}

fn role_to_cancel(visitor: &Visitor, job: &JobView) -> Role {
    let is_own_build = job.template.is_some() && job.actor == visitor.who().name;
    match job.operation.is_change() {
        // A second request would kill the engine, which a developer may not do.
        _ if is_own_build && !job.cancel_requested => Role::Developer,
        true => Role::Applier,
        false => Role::Planner,
    }
}

fn ephemeral_variables(job: &JobView) -> &[String] {
    job.plan.as_ref().map_or(&[], |plan| &plan.ephemeral_variables)
}

fn application(visitor: &Visitor, job: &JobView) -> Markup {
    let action = format!("/ui/jobs/{}/approve", job.id);
    // Under a rule, to approve is to vote, and the apply takes the plan's own values.
    let is_under_a_rule = job.review.as_ref().is_some_and(|it| !it.rules.is_empty());
    let (label, verb, variables) = match is_under_a_rule {
        true => ("Apply…", "Apply", &[][..]),
        false => ("Approve…", "Approve and apply", ephemeral_variables(job)),
    };
    let destroyed = job.changes.destroy as usize;
    if destroyed == 0 && variables.is_empty() {
        return visitor.form(&action, "", html! { button.primary { (verb) } });
    }
    let form = Form::new(visitor, action);
    form.dialog(label, html! {
        @if destroyed > 0 { p { "This destroys " b { (count(destroyed, "resource")) } " in " b { (job.workspace) } "." } }
        @for name in variables {
            (form.field(&format!("Ephemeral variable {name}"), &format!("var.{name}")).input(Input::Line("password")))
        }
        button.danger[destroyed > 0].primary[destroyed == 0] { (verb) }
    })
}

pub(crate) async fn approve(
    Path(id): Path<JobId>,
    VerifiedForm(visitor, form): VerifiedForm,
) -> Answer {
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
    redirect_to(&format!("/ui/jobs/{}", apply.id))
}

pub(crate) async fn cancel(
    Path(id): Path<JobId>,
    VerifiedForm(visitor, form): VerifiedForm,
) -> Answer {
    let (jobs, who) = (visitor.control.jobs(), visitor.who());
    let mut job = jobs.show_job(who, &id).await?;
    if job.detailed_status != DetailedStatus::Approved {
        job = jobs.cancel_job(who, &id, form.has("force")).await?;
    }
    if let (DetailedStatus::Approved, Some(apply)) =
        (job.detailed_status, job.applied_by.or(job.queued_apply))
    {
        let message = format!(
            "the plan was not discarded, because someone has approved it. To stop its apply, cancel {apply}"
        );
        return Err(Problem::conflict(message).into());
    }
    redirect_to(&format!("/ui/jobs/{id}"))
}
