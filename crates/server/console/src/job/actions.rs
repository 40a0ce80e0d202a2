//! Approving and canceling.

use maud::{Markup, html};
use tfleet_api_types::ReviewView;
use tfleet_api_types::{JobRequest, JobView};
use tfleet_types::Enforcement;
use tfleet_types::{JobId, JobStatus, Operation, Role, Source};

use crate::failure::Answer;
use crate::visitor::{Path, VerifiedForm, Visitor, redirect_to};
use crate::widgets::{confirm_button, count};

pub(super) fn buttons(visitor: &Visitor, job: &JobView) -> Markup {
    let cancel = |inside| visitor.form(&format!("/ui/jobs/{}/cancel", job.id), "stack", inside);
    html! {
        @if job.awaiting_approval {
            @if visitor.is(Role::Planner) { (cancel(html! { button { "Discard" } })) }
            @if let Some(review) = job.review.as_ref().filter(|it| it.blocker.is_some() || !it.rules.is_empty()) {
                (under_review(visitor, job, review))
            } @else if visitor.is(Role::Applier) && job.planned_for.is_none() {
                (approval(visitor, job))
            }
        } @else if !job.status.is_final() && visitor.is(role_to_cancel(visitor, job)) {
            @if job.cancel_requested && job.status == JobStatus::Running {
                (confirm_button("Kill…", &cancel(html! {
                    p { "What the engine is making may be missing from the state." }
                    button.danger name="force" value="true" { "Kill the engine" }
                })))
            } @else {
                (cancel(html! { button { "Cancel" } }))
            }
        }
    }
}

/// Under a rule, to approve is to vote, and to apply is another step.
fn under_review(visitor: &Visitor, job: &JobView, review: &ReviewView) -> Markup {
    let form =
        |action, inside| visitor.form(&format!("/ui/jobs/{}/{action}", job.id), "stack", inside);
    let is_soft =
        review.verdict.as_ref().is_some_and(|it| it.level == Some(Enforcement::SoftMandatory));
    html! {
        @if is_soft && review.policy_override.is_none() {
            (confirm_button("Override…", &form("override", html! {
                label { "Reason" input name="reason" required; }
                button.danger { "Override the policies" }
            })))
        }
        @if review.rules.iter().any(|rule| !rule.is_met()) {
            (form("vote", html! { button.primary { "Approve" } }))
        } @else if review.blocker.is_none() && visitor.is(Role::Applier) {
            (form("approve", html! { button.primary { "Apply" } }))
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
        .await?;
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
    confirm_button("Approve…", &form(inside))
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
    visitor
        .control
        .jobs()
        .cancel_job(visitor.who(), &id, form.optional("force")?.unwrap_or(false))
        .await?;
    redirect_to(&format!("/ui/jobs/{id}"))
}
