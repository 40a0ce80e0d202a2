//! What the workspaces that read a plan's outputs would do.

use maud::{Markup, html};
use tfleet_api_types::{JobView, Preview, PreviewStatus};
use tfleet_types::{JobId, Role};

use crate::failure::{Answer, Failure};
use crate::visitor::{Path, VerifiedForm, Visitor, redirect_to};
use crate::widgets::{Tone, badge, count};
use crate::{jobs, widgets};

/// Each look at the previews may start the next layer, so only a link from [`start`] gets them.
fn link(visitor: &Visitor, plan: &JobId) -> String {
    format!("/ui/jobs/{plan}?tab=downstream&key={}", visitor.link_key())
}

pub(crate) async fn start(Path(id): Path<JobId>, VerifiedForm(visitor, _): VerifiedForm) -> Answer {
    tfleet_dependencies::preview_plan(&visitor.control, visitor.who(), &id).await?;
    redirect_to(&link(&visitor, &id))
}

pub(super) async fn tab(visitor: &Visitor, plan: &JobView) -> Result<Markup, Failure> {
    if visitor.query.text("key") != Some(&visitor.link_key()) {
        return Ok(html! {
            p { "This plan changes outputs. A preview plans each workspace that reads them with the new values, and applies nothing." }
            @if visitor.is(Role::Planner) {
                (visitor.form(&format!("/ui/jobs/{}/downstream", plan.id), "", html! { button.primary { "Preview the readers" } }))
            }
        });
    }
    let downstream =
        tfleet_dependencies::preview_plan(&visitor.control, visitor.who(), &plan.id).await?;
    Ok(html! {
        #downstream data-replace data-wait="2" data-follow=[(!downstream.is_done).then(|| link(visitor, &plan.id))] {
            (widgets::table(&["Workspace", "Preview", "Changes", "What it would do"], &downstream.previews, "No workspace reads the outputs that change.", row))
            @if downstream.omitted > 0 { p.notice.wary { (count(downstream.omitted, "more reader")) " got no preview, for the limits on depth and number." } }
        }
    })
}

fn row(preview: &Preview) -> Markup {
    let status = match preview.status {
        PreviewStatus::Running => badge(Tone::Busy, "running"),
        PreviewStatus::Planned => badge(Tone::Good, "planned"),
        PreviewStatus::Failed => badge(Tone::Bad, "failed"),
        PreviewStatus::Skipped => badge(Tone::Plain, "skipped"),
    };
    html! {
        td { (widgets::workspace_of_any_team(&preview.workspace)) }
        td { (status) @if let Some(id) = preview.job.as_ref().filter(|_| !preview.workspace.contains('/')) { " " (widgets::job_link(id)) } }
        td { @if preview.status == PreviewStatus::Planned { (jobs::counts(&preview.changes.in_short())) } }
        td.long {
            @for change in &preview.resources { p { b class=(change.action.as_str()) { (change.action.as_str()) } " " code { (change.address) } } }
            @if !preview.unknown_outputs.is_empty() { p { (widgets::with_code_spans(&format!("Not known until the apply: the {}.", preview.unknown_outputs))) } }
            @if let Some(reason) = &preview.reason { p { (widgets::sentence(reason)) } }
        }
    }
}
