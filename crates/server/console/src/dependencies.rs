//! Which workspace reads which.

use std::collections::BTreeSet;

use maud::html;
use tfleet_api_types::TriggerStatus;

use crate::failure::Answer;
use crate::graph::{self, Node};
use crate::visitor::Visitor;
use crate::widgets::{Tone, badge, table, workspace_of_any_team};
use crate::{frame, widgets};

const ROWS: usize = 1000;

pub(crate) async fn page(visitor: Visitor) -> Answer {
    let mut all = tfleet_dependencies::show_graph(&visitor.control, visitor.who()).await?;
    let text = visitor.query.text("text").unwrap_or_default().trim().to_lowercase();
    all.edges.retain(|it| {
        [&it.reader, &it.source].iter().any(|name| name.to_lowercase().contains(&text))
    });
    let node = |name: &String| {
        let trigger = all.triggers.iter().find(|it| it.workspace == *name).map(|it| it.status);
        let (team, own) = name.split_once('/').unwrap_or(("", name));
        Node {
            id: name.clone(),
            lines: [team, own, trigger.map_or("", TriggerStatus::as_str)].map(Into::into),
            class: trigger.map(|it| if it == TriggerStatus::Failed { "bad" } else { "wary" }),
            link: team.is_empty().then(|| format!("/ui/workspaces/{name}")),
        }
    };
    let names = BTreeSet::from_iter(all.edges.iter().flat_map(|it| [&it.reader, &it.source]));
    let edges = all.edges.iter().map(|it| (&it.reader, &it.source)).collect();
    let picture =
        graph::draw("Workspace graph", names.into_iter().map(node).collect(), edges).await?;
    let content = html! {
        form.filters { (widgets::text_filter(&visitor.query, "Part of a name", "text")) button { "Filter" } }
        @for cycle in &all.cycles { p.notice.bad { "These read each other, and so are never triggered: " (cycle.join(", ")) } }
        @if !all.edges.is_empty() { p.quiet { "A workspace reads those to its left." } (picture) }
        @if !all.triggers.is_empty() {
            h2 { "Triggers" }
            (table(&["Workspace", "Status", "Job", "Why"], &all.triggers, "", |it| html! {
                td { (workspace_of_any_team(&it.workspace)) }
                td { (badge(if it.status == TriggerStatus::Failed { Tone::Bad } else { Tone::Wary }, it.status.as_str())) }
                td { @if let Some(id) = &it.job { (widgets::job_link(id)) } }
                td.long { @for text in [&it.cause].into_iter().chain(&it.reason) { p { (widgets::sentence(text)) } } }
            }))
        }
        h2 { "Reads " span.quiet { (all.edges.len()) } }
        (table(&["Reader", "Source", "What"], all.edges.iter().take(ROWS), "No workspace here is known to read another's outputs.", |it| html! {
            td { (workspace_of_any_team(&it.reader)) }
            td { (workspace_of_any_team(&it.source)) }
            td.long { (widgets::with_code_spans(&it.outputs.to_string())) @if it.manual { " " (badge(Tone::Plain, "added by hand")) } }
        }))
        @if all.edges.len() > ROWS { p.quiet { "These are the first " (ROWS) "." } }
    };
    frame::of_all_workspaces(&visitor, "Dependencies", &content)
}
