//! Trying another engine or newer providers on many workspaces.

use maud::html;
use tfleet_api_types::{PageQuery, RehearsalRequest, RehearsalResult};
use tfleet_types::{Problem, Role, list_first_few};

use crate::failure::Answer;
use crate::form::{Form, Input};
use crate::visitor::{VerifiedForm, Visitor, redirect_to};
use crate::widgets::{Tone, badge};
use crate::{frame, widgets};

/// How many one request starts, so that it ends in time.
const MOST: usize = 50;

pub(crate) async fn page(visitor: Visitor) -> Answer {
    let page =
        tfleet_rehearsals::list_rehearsals(&visitor.control, visitor.who(), &visitor.query.page())
            .await?;
    let (form, is_busy) = (
        Form::new(&visitor, "/ui/rehearsals/start"),
        page.items.iter().any(|it| it.result == RehearsalResult::Running),
    );
    let content = html! {
        p { "A rehearsal plans each workspace as it is, and again with another engine or newer providers. It changes nothing." }
        @if visitor.is(Role::Planner) {
            (form.render("filters", html! {
                (form.field("Part of a workspace's name", "text").example("all"))
                (form.field("Engine", "engine").input(Input::Select(vec!["", "terraform", "tofu"])).example("the same"))
                (form.field("Version", "version").example("the same"))
                (form.field("Newest providers", "providers").checkbox(false))
                button { "Rehearse" }
            }))
        }
        #rehearsals data-replace data-wait="3" data-follow=[is_busy.then(|| format!("/ui/rehearsals{}", visitor.query.again()))] {
            (widgets::table(&["Workspace", "Result", "Job", "Details"], &page.items, "There are none among the latest jobs.", |it| html! {
                td { (widgets::workspace_link(&it.workspace)) }
                td {
                    (match it.result {
                        RehearsalResult::Running => badge(Tone::Busy, "running"),
                        RehearsalResult::Same => badge(Tone::Good, "same"),
                        RehearsalResult::Differs => badge(Tone::Wary, "differs"),
                        RehearsalResult::Failed => badge(Tone::Bad, "failed"),
                        RehearsalResult::NotCompared => badge(Tone::Plain, "not compared"),
                    })
                }
                td { @if let Some(id) = &it.job { (widgets::job_link(id)) } }
                td.long { @for detail in &it.details { p { (widgets::with_code_spans(detail)) } } }
            }))
            (widgets::next_page(&visitor.query, page.next.as_deref()))
        }
    };
    frame::of_all_workspaces(&visitor, "Rehearsals", &content)
}

pub(crate) async fn start(VerifiedForm(visitor, form): VerifiedForm) -> Answer {
    let (control, who, text) =
        (&visitor.control, visitor.who(), form.text("text").unwrap_or_default().trim());
    let request = RehearsalRequest {
        engine: form.choice("engine")?,
        engine_version: form.optional("version")?,
        upgrade_providers: form.has("providers"),
        ..RehearsalRequest::default()
    };
    let (found, total) = control
        .workspaces()
        .find_workspaces(who, text, &PageQuery { after: None, limit: Some(MOST) })
        .await?;
    if !(1..=MOST).contains(&total) {
        let message = format!(
            "text: it selects {total} workspaces, and must select 1 to {MOST}; `tfleet rehearse` takes more"
        );
        return Err(Problem::invalid(message).into());
    }
    let mut skipped = Vec::new();
    for name in found.items.into_iter().filter(|it| it.template.is_none()).map(|it| it.name) {
        let key = format!("{:.16}-{name}", form.digest().as_str());
        let view =
            tfleet_rehearsals::rehearse(control, who, name, request.clone(), Some(&key)).await?;
        skipped.extend(
            view.job.is_none().then(|| format!("`{}` ({})", view.workspace, view.details.concat())),
        );
    }
    match list_first_few(skipped) {
        Some(skipped) => Err(Problem::conflict(format!("there is no rehearsal of {skipped}"))
            .hint("the others have started")
            .into()),
        None => redirect_to("/ui/rehearsals"),
    }
}
