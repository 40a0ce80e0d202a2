//! The audit log page.

use std::collections::BTreeSet;

use maud::html;
use tfleet_api_types::AuditFilter;
use tfleet_types::AuditAction;

use crate::failure::{Answer, none_if_missing_or_forbidden};
use crate::frame::Area;
use crate::visitor::Visitor;
use crate::widgets::{choice_filter, text_filter};
use crate::{frame, widgets};

pub(crate) async fn page(visitor: Visitor) -> Answer {
    let (who, query) = (visitor.who(), &visitor.query);
    let team = query.optional("team")?.unwrap_or_else(|| who.team.clone());
    let filter = AuditFilter {
        workspace: query.optional("workspace")?,
        actor: query.optional("actor")?,
        action: query.choice("deed")?,
    };
    let entries =
        visitor.control.audit_log().list_audit(who, &team, &filter, &query.page()).await?;
    // Links lead into the visitor's own team, where the same name is another workspace.
    let (is_own, mut existing) = (team == who.team, BTreeSet::new());
    let linked = Vec::from_iter(entries.items.iter().filter(|_| is_own));
    for name in BTreeSet::from_iter(linked.iter().filter_map(|it| it.workspace.as_ref())) {
        let found = none_if_missing_or_forbidden(
            visitor.control.workspaces().show_workspace(who, name).await,
        )?;
        existing.extend(found.map(|_| name));
    }
    let job_link =
        visitor.job_links(linked.iter().filter_map(|it| it.job.as_ref()).collect()).await?;
    let heads = ["When", "Who", "Action", "Workspace", "Job", "Detail"];
    let content = html! {
        h1 { "Audit log" }
        form.filters {
            @if who.is_fleet_admin() { (text_filter(query, "Team", "team")) }
            (text_filter(query, "Who", "actor"))
            (text_filter(query, "Workspace", "workspace"))
            (choice_filter(query, "Action", "deed", &AuditAction::ALL.map(AuditAction::as_str)))
            button { "Filter" }
        }
        (widgets::table(&heads, &entries.items, widgets::no_match(entries.next.as_ref()), |entry| html! {
            td { (visitor.when(entry.at)) }
            td { (entry.who()) }
            td { (entry.action.as_str().replace('_', " ")) }
            td { @if let Some(name) = &entry.workspace { @if existing.contains(name) { (widgets::workspace_link(name)) } @else { (name) } } }
            td { @if let Some(id) = &entry.job { @if is_own { (job_link(id)) } @else { span.id { (id) } } } }
            td.long { @if is_own { (widgets::with_code_spans(&entry.detail)) } @else { (entry.detail) } }
        }))
        (widgets::next_page(query, entries.next.as_deref()))
    };
    frame::page(&visitor, Area::Audit, "Audit log", &content)
}
