//! The audit log page.

use maud::html;
use tfleet_api_types::AuditFilter;
use tfleet_types::AuditAction;

use crate::failure::Answer;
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
    let heads = ["When", "Who", "Deed", "Workspace", "Job", "Detail"];
    let content = html! {
        h1 { "Audit log" }
        form.filters {
            @if who.is_fleet_admin() { (text_filter(query, "Team", "team")) }
            (text_filter(query, "Who", "actor"))
            (text_filter(query, "Workspace", "workspace"))
            (choice_filter(query, "Deed", "deed", &AuditAction::ALL.map(AuditAction::as_str)))
            button { "Filter" }
        }
        (widgets::table(&heads, &entries.items, "No entry here matches.", |entry| html! {
            td { (visitor.when(entry.at)) }
            td { (entry.who()) }
            td { (entry.action.as_str().replace('_', " ")) }
            td { @if let Some(name) = &entry.workspace { (widgets::workspace_link(name)) } }
            td { @if let Some(id) = &entry.job { (widgets::job_link(id)) } }
            td.long { (widgets::with_code_spans(&entry.detail)) }
        }))
        (widgets::next_page(query, entries.next.as_deref()))
    };
    frame::page(&visitor, Area::Audit, "Audit log", &content)
}
