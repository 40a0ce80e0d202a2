//! Finding the workspace that has a resource, or that uses a module, a provider or an engine.

use maud::{Markup, html};
use tfleet_api_types::{SearchQuery, UsageQuery};

use crate::failure::{Answer, Failure};
use crate::frame::Area;
use crate::visitor::Visitor;
use crate::widgets::{count, table, workspace_link};
use crate::{frame, widgets};

const USES: usize = 1000;

pub(crate) async fn page(visitor: Visitor) -> Answer {
    let query = &visitor.query;
    let found = match query.optional("text")? {
        Some(text) => match results(&visitor, text).await {
            Err(Failure::Refused(problem)) => widgets::problem(&problem),
            found => found?,
        },
        None => widgets::empty(
            "Type part of a resource's id, ARN, name, type or address; or of a module, a provider or a version.",
        ),
    };
    let content = html! {
        h1 { "Search" }
        form.filters {
            (widgets::text_filter(query, "Text", "text"))
            label {
                "Among"
                select name="kind" {
                    option value="" { "resources" }
                    @for kind in ["module", "provider", "engine"] { option value=(kind) selected[query.text("kind") == Some(kind)] { (kind) "s" } }
                }
            }
            button.primary { "Find" }
        }
        (found)
    };
    frame::page(&visitor, Area::Search, "Search", &content)
}

async fn results(visitor: &Visitor, text: String) -> Result<Markup, Failure> {
    let (control, who) = (&visitor.control, visitor.who());
    let more = |omitted| html! { @if omitted > 0 { p.quiet { (count(omitted, "other")) " left out. Type more to narrow it." } } };
    if let Some(kind) = visitor.query.choice("kind")? {
        let uses =
            tfleet_inventory::find_usage(control, who, &UsageQuery { kind, text, version: None })
                .await?;
        return Ok(html! {
            (table(&["Workspace", "Uses", "Version"], uses.iter().take(USES), "Nothing matches.", |it| html! {
                td { (workspace_link(&it.workspace)) }
                td { code { (it.usage.name) } }
                td { (it.usage.version.as_deref().unwrap_or_default()) }
            }))
            (more(uses.len().saturating_sub(USES)))
        });
    }
    let found = tfleet_inventory::find_resources(control, who, &SearchQuery { text }).await?;
    Ok(html! {
        (table(&["Workspace", "Address", "Name", "Id"], &found.items, "Nothing matches.", |it| html! {
            td { (workspace_link(&it.workspace)) }
            td { code { (it.resource.address) } }
            td { (it.resource.name.as_deref().unwrap_or_default()) }
            td { span.id { (it.resource.arn.as_deref().or(it.resource.id.as_deref()).unwrap_or_default()) } }
        }))
        (more(found.omitted))
    })
}
