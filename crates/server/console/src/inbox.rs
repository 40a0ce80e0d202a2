//! The plans that await approval.

use maud::html;
use tfleet_control::PlanActions;

use crate::failure::Answer;
use crate::frame::{self, Area};
use crate::jobs;
use crate::visitor::Visitor;

const SHOWN: usize = 500;

pub(crate) async fn page(visitor: Visitor) -> Answer {
    let (control, who) = (&visitor.control, visitor.who());
    let (mut mine, mut others) = (Vec::new(), Vec::new());
    for plan in control.jobs().awaiting_approval(who).await? {
        match control.jobs().plan_actions(who, &plan).await? == PlanActions::default() {
            true => others.push(plan),
            false => mine.push(plan),
        }
    }
    let content = html! {
        h1 { "Inbox" }
        #inbox data-replace data-follow="/ui/inbox" data-wait="10" {
            @for (id, title, plans) in [("mine", "Awaiting you", &mine), ("others", "Awaiting someone else", &others)] {
                section id=(id) {
                    h2 { (title) " " span.quiet { (plans.len()) } }
                    (jobs::table(&visitor, &plans[..plans.len().min(SHOWN)], "There are none."))
                    @if plans.len() > SHOWN { p.quiet { "These are the newest " (SHOWN) "." } }
                }
            }
        }
    };
    frame::page(&visitor, Area::Inbox, "Inbox", &content)
}
