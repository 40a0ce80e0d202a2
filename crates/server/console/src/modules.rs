//! The team's private modules.

use maud::html;

use crate::failure::Answer;
use crate::visitor::Visitor;
use crate::{frame, widgets};

pub(crate) async fn page(visitor: Visitor) -> Answer {
    let page =
        tfleet_registry::modules(&visitor.control, &visitor.who().team, &visitor.query.page())
            .await?;
    let when_empty = "There are none yet. An admin adds one with `tfleet module publish`.";
    let content = html! {
        (widgets::table(&["Module", "Version", "By", "Published", ""], &page.items, when_empty, |it| html! {
            td { b { (it.name) } }
            td { (it.version.to_string()) }
            td { (it.published_by) }
            td { (visitor.when(it.published_at)) }
            td { a href={ "/ui/search?kind=module&text=" (it.name) } { "Who uses it" } }
        }))
        (widgets::next_page(&visitor.query, page.next.as_deref()))
    };
    frame::of_all_workspaces(&visitor, "Modules", &content)
}
