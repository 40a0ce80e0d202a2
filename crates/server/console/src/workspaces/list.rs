//! The list of workspaces.

use futures_util::future::try_join_all;
use maud::html;

use super::{Loaded, drift};
use crate::failure::Answer;
use crate::visitor::Visitor;
use crate::widgets::{Tone, badge, count};
use crate::{frame, widgets};

pub(crate) async fn page(visitor: Visitor) -> Answer {
    let (control, who, query) = (&visitor.control, visitor.who(), &visitor.query);
    let text = query.text("text").unwrap_or_default().trim();
    let (page, total) = control.workspaces().find_workspaces(who, text, &query.page()).await?;
    let all = try_join_all(page.items.iter().map(|it| Loaded::named(&visitor, &it.name))).await?;
    let freezes = control.jobs().list_freezes(who).await?;
    let when_empty = match text {
        "" => "There are none here. A first `tfleet plan` makes one, and so does a template.",
        _ => "No workspace has that in its name.",
    };
    let content = html! {
        form.filters {
            (widgets::text_filter(query, "Part of a name", "text"))
            button { "Filter" }
            span.quiet.total { (count(total, "workspace")) }
            a.button href="/ui/templates" { "New from a template" }
        }
        (widgets::table(&["Workspace", "Status", "Drift", "Made from", "Owner", "State"], &all, when_empty, |it| html! {
            @let at = tfleet_control::workspace_of(who, &it.workspace.name);
            td { b { (widgets::workspace_link(&at.name)) } }
            td { (it.status()) @if freezes.iter().any(|freeze| freeze.check(&at).is_err()) { " " (badge(Tone::Wary, "frozen")) } }
            td { (drift::status(&it.drift)) }
            td { (it.origin()) }
            td { @if let Some(lifecycle) = &it.lifecycle { (lifecycle.owner) } }
            td { (it.state(&visitor)) }
        }))
        (widgets::next_page(query, page.next.as_deref()))
    };
    frame::of_all_workspaces(&visitor, "Workspaces", &content)
}
