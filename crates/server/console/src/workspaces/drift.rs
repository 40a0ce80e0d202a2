//! The drift section of a workspace's page.

use maud::{Markup, html};
use tfleet_api_types::{DriftStatus, DriftView, LifecycleView, WorkspaceView};
use tfleet_types::{Role, WorkspaceName, format_duration};

use super::lifecycle;
use crate::failure::{Answer, changed};
use crate::visitor::{Path, VerifiedForm, Visitor, redirect_to};
use crate::widgets;
use crate::widgets::{Tone, badge, fact, job_link};

pub(super) fn status(drift: &DriftView) -> Markup {
    let tone = match drift.status {
        DriftStatus::Unchecked => return html! { span.quiet { "unchecked" } },
        DriftStatus::InSync | DriftStatus::Corrected => Tone::Good,
        DriftStatus::Drifted => Tone::Wary,
        DriftStatus::Failed => Tone::Bad,
    };
    badge(tone, drift.status.as_str())
}

pub(super) fn section(
    visitor: &Visitor,
    workspace: &WorkspaceView,
    lifecycle: Option<&LifecycleView>,
    drift: &DriftView,
) -> Markup {
    let may_check = visitor.is(Role::Planner)
        && workspace.applied_by.is_some()
        && !workspace.deleted
        && drift.running.is_none();
    let unlisted = (drift.resource_count as usize).saturating_sub(drift.resources.len());
    html! {
        .title {
            h2 { "Drift" }
            .actions {
                @if may_check { (visitor.form(&format!("/ui/workspaces/{}/drift", workspace.name), "", html! {
                    input type="hidden" name="applied" value=[&workspace.applied_by];
                    button { "Check now" }
                })) }
                @if let Some(it) = lifecycle.filter(|it| drift.status == DriftStatus::Drifted && lifecycle::may_change(visitor, it)) {
                    (lifecycle::form(visitor, it, "correct", html! { button.primary name="version" value=(it.version) { "Correct the drift" } }))
                }
                @if let (true, Some(id)) = (drift.awaiting_approval, &drift.check) { a.button.primary href={ "/ui/jobs/" (id) } { "Review the correction" } }
            }
        }
        #drift .card {
            dl.facts {
                (fact("Status", status(drift)))
                (fact("Checks", drift.settings.every().map_or("on request".into(), |every| format!("every {}", format_duration(every)))))
                @if let Some(at) = drift.checked_at { (fact("Last check", visitor.when(at))) }
                @if let Some(at) = drift.next_check_at { (fact("Next check", visitor.when(at))) }
                @if let Some(id) = &drift.running { (fact("Under way", job_link(id))) }
                @if let Some(id) = &drift.correction { (fact("Correction", job_link(id))) }
            }
            @if let Some(reason) = &drift.reason { p { (widgets::sentence(reason)) } }
            @if !drift.outputs.is_empty() { p { (widgets::with_code_spans(&format!("An apply would change the {}.", drift.outputs))) } }
            @if !drift.resources.is_empty() {
                ul.plain {
                    @for change in &drift.resources { li { b class=(change.action.as_str()) { (change.action.as_str()) } " " code { (change.address) } } }
                    @if unlisted > 0 { li { "and " (unlisted) " more" } }
                }
            }
        }
    }
}

pub(crate) async fn check(
    Path(name): Path<WorkspaceName>,
    VerifiedForm(visitor, form): VerifiedForm,
) -> Answer {
    let (control, who) = (&visitor.control, visitor.who());
    // A check can trigger a correction, so make sure that the name still means the same workspace.
    if control.workspaces().show_workspace(who, &name).await?.applied_by
        != Some(form.required("applied")?)
    {
        return Err(changed("the workspace"));
    }
    visitor.once(&form, tfleet_drift::check_now(control, who, &name)).await?;
    redirect_to(&format!("/ui/workspaces/{name}"))
}
