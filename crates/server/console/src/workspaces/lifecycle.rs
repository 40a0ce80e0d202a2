//! The parts of a workspace's page that only workspaces made from a template have.

use maud::{Markup, html};
use tfleet_api_types::{
    Action, BuildRequest, BuildView, JobView, LifecycleStatus as Status, LifecycleView, PageQuery,
};
use tfleet_types::{Problem, ProblemCode, Role, WorkspaceName, shorten};

use crate::failure::{Answer, Failure, changed, none_if_missing_or_forbidden};
use crate::fields::Fields;
use crate::form::Form;
use crate::job::plan;
use crate::visitor::{Path, VerifiedForm, Visitor, redirect_to};
use crate::widgets::{Tone, badge, fact};

pub(super) fn is_busy(lifecycle: &LifecycleView) -> bool {
    matches!(lifecycle.status, Status::Starting | Status::Stopping | Status::Deleting)
}

pub(super) fn status(lifecycle: &LifecycleView) -> Markup {
    let tone = match lifecycle.status {
        Status::Started => Tone::Good,
        Status::Failed => Tone::Bad,
        Status::Stopped | Status::Deleted => Tone::Plain,
        Status::Starting | Status::Stopping | Status::Deleting => Tone::Busy,
    };
    badge(tone, lifecycle.status.as_str())
}

pub(super) fn facts(visitor: &Visitor, lifecycle: &LifecycleView) -> Markup {
    let next = &lifecycle.next;
    html! {
        (fact("Version", html! { (lifecycle.version) @if lifecycle.outdated { " " (badge(Tone::Wary, "outdated")) } }))
        (fact("Owner", &lifecycle.owner))
        @if let Some(preset) = &lifecycle.preset { (fact("Preset", preset)) }
        (fact("Daily cost", lifecycle.daily_cost))
        @for (name, at) in [("Starts", next.start), ("Stops", next.stop), ("Is deleted", next.delete)] {
            @if let Some(at) = at { (fact(name, visitor.when(at))) }
        }
        @for (name, value) in &lifecycle.parameters { (fact(name, html! { code { (shorten(value, 200)) } })) }
    }
}

pub(super) fn may_change(visitor: &Visitor, lifecycle: &LifecycleView) -> bool {
    let is_theirs = visitor.is(Role::Developer) && visitor.who().name == lifecycle.owner;
    (is_theirs || visitor.is(Role::Admin))
        && !is_busy(lifecycle)
        && lifecycle.status != Status::Deleted
}

/// A form with the workspace's ETag, so that it is refused if the workspace has changed.
pub(super) fn form(
    visitor: &Visitor,
    lifecycle: &LifecycleView,
    verb: &str,
    inside: Markup,
) -> Markup {
    let inside = html! { input type="hidden" name="etag" value=(lifecycle.etag); (inside) };
    visitor.form(&format!("/ui/workspaces/{}/{verb}", lifecycle.name), "stack", inside)
}

pub(super) fn buttons(visitor: &Visitor, lifecycle: &LifecycleView) -> Markup {
    let form = |inside| form(visitor, lifecycle, "build", inside);
    html! {
        @if may_change(visitor, lifecycle) {
            @if lifecycle.outdated {
                (form(html! {
                    input type="hidden" name="version" value=[lifecycle.active_version];
                    button name="action" value="update" { "Update" }
                }))
            }
            @if lifecycle.status != Status::Started { (form(html! { button.primary name="action" value="start" { "Start" } })) }
            @if lifecycle.status != Status::Stopped { (form(html! { button name="action" value="stop" { "Stop" } })) }
            (Form::new(visitor, format!("/ui/workspaces/{}/build", lifecycle.name)).of("delete").dialog("Delete…", html! {
                input type="hidden" name="etag" value=(lifecycle.etag);
                p { "This destroys all that " b { (lifecycle.name) } " holds." }
                button.danger name="action" value="delete" { "Delete" }
            }))
        }
    }
}

/// The workspace's last build with its job, if that stopped for approval.
async fn stopped_build(
    visitor: &Visitor,
    name: &WorkspaceName,
) -> Result<Option<(BuildView, JobView)>, Failure> {
    let (control, who, last) =
        (&visitor.control, visitor.who(), PageQuery { after: None, limit: Some(1) });
    let build = tfleet_templates::list_builds(control, who, name, &last).await?.items.pop();
    let Some(id) = build.as_ref().and_then(|it| it.job.as_ref()) else { return Ok(None) };
    let job = none_if_missing_or_forbidden(control.jobs().show_job(who, id).await)?;
    let needs_approval = |error: &Problem| error.code == ProblemCode::NeedsApproval;
    Ok(build.zip(job.filter(|job| job.error.as_ref().is_some_and(needs_approval))))
}

/// Shows the plan of a build that stopped for approval, with an approve button.
pub(super) async fn preview(
    visitor: &Visitor,
    lifecycle: &LifecycleView,
) -> Result<Markup, Failure> {
    let stopped = match lifecycle.error {
        Some(_) => stopped_build(visitor, &lifecycle.name).await?,
        None => None,
    };
    let Some((build, job)) = stopped else { return Ok(html! {}) };
    let diff = plan::tab(visitor, &job).await?;
    Ok(html! {
        section #preview {
            .title {
                h2 { "What the " (build.action.as_str()) " would do, with version " (build.version) }
                @if may_change(visitor, lifecycle) {
                    .actions { (form(visitor, lifecycle, "approve", html! {
                        input type="hidden" name="job" value=(job.id);
                        button.danger { "Approve and apply" }
                    })) }
                }
            }
            (diff)
        }
    })
}

pub(super) async fn order(
    visitor: &Visitor,
    name: &WorkspaceName,
    form: &Fields,
    request: BuildRequest,
) -> Answer {
    let request = BuildRequest { if_match: Some(form.required("etag")?), ..request };
    let (control, who) = (&visitor.control, visitor.who());
    tfleet_templates::request_build(control, who, name, &request, form.text("once")).await?;
    redirect_to(&format!("/ui/workspaces/{name}"))
}

pub(crate) async fn build(
    Path(name): Path<WorkspaceName>,
    VerifiedForm(visitor, form): VerifiedForm,
) -> Answer {
    let action: Action =
        form.choice("action")?.ok_or_else(|| Problem::invalid("the form names no action"))?;
    let mut request = BuildRequest::new(action);
    if action == Action::Update {
        request.version = Some(form.required("version")?);
        let now = tfleet_templates::show_lifecycle(&visitor.control, visitor.who(), &name).await?;
        if now.active_version != request.version {
            return Err(changed("the template's active version"));
        }
    }
    match (request.version, order(&visitor, &name, &form, request).await) {
        // The new version needs a value, or refuses one that the workspace has.
        (Some(version), Err(Failure::Refused(problem)))
            if problem.message.starts_with("parameter ") =>
        {
            redirect_to(&format!("/ui/workspaces/{name}/parameters?version={version}"))
        }
        (_, answer) => answer,
    }
}

/// Corrects drift by building the same version with the same values.
pub(crate) async fn correct(
    Path(name): Path<WorkspaceName>,
    VerifiedForm(visitor, form): VerifiedForm,
) -> Answer {
    let request = BuildRequest {
        version: Some(form.required("version")?),
        ..BuildRequest::new(Action::Update)
    };
    order(&visitor, &name, &form, request).await
}

pub(crate) async fn approve(
    Path(name): Path<WorkspaceName>,
    VerifiedForm(visitor, form): VerifiedForm,
) -> Answer {
    let (control, who, id) = (&visitor.control, visitor.who(), form.required("job")?);
    let plan = control.jobs().show_job(who, &id).await?.plan;
    // Read two builds, since after a double click the newest is the one that the first click made.
    let latest = PageQuery { after: None, limit: Some(2) };
    let builds = tfleet_templates::list_builds(control, who, &name, &latest).await?.items;
    let build = builds.into_iter().find(|build| build.job.as_ref() == Some(&id));
    let (build, plan) = build.zip(plan).ok_or_else(|| changed("the workspace"))?;
    order(&visitor, &name, &form, BuildRequest::approving(build, plan)).await
}
