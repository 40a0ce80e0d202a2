//! The daily budgets section of a team's page.

use maud::{Markup, html};
use tfleet_api_types::{BudgetRequest, BudgetScope, BudgetsView};
use tfleet_types::{Role, TeamName};

use crate::failure::Answer;
use crate::visitor::{Path, VerifiedForm, Visitor, redirect_to};
use crate::widgets::table;

pub(crate) fn section(visitor: &Visitor, team: &TeamName, budgets: &BudgetsView) -> Markup {
    let shared = [
        ("The whole team", Some(budgets.spent), budgets.limit),
        ("Each owner", None, budgets.each_owner),
    ];
    let rows = shared
        .into_iter()
        .chain(budgets.owners.iter().map(|it| (&*it.owner, Some(it.spent), it.limit)));
    html! {
        h2 { "Daily budgets" }
        @if visitor.is(Role::Admin) {
            (visitor.form(&format!("/ui/teams/{team}/budget"), "filters", html! {
                label { "Of" select name="of" {
                    option value="team" { "the whole team" } option value="each_owner" { "each owner" } option value="" { "one owner" }
                } }
                label { "Owner" input name="owner" size="14"; }
                label { "Limit" input type="number" name="limit" min="0" placeholder="none"; }
                button { "Set budget" }
            }))
        }
        (table(&["Of", "Spent", "Limit"], rows, "", |(of, spent, limit)| html! {
            td { (of) }
            td { @if let Some(spent) = spent { @if let Some(limit) = limit { meter value=(spent) max=(limit) {} " " } (spent) } }
            td { @match limit { Some(limit) => (limit), None => span.quiet { "none" } } }
        }))
    }
}

pub(crate) async fn set(
    Path(team): Path<TeamName>,
    VerifiedForm(visitor, form): VerifiedForm,
) -> Answer {
    let of = match (form.choice("of")?, form.text("owner")) {
        (Some(of), None) => of,
        _ => BudgetScope::Owner(form.required("owner")?),
    };
    let request = BudgetRequest { of, limit: form.optional("limit")? };
    let set = tfleet_templates::set_budget(&visitor.control, visitor.who(), &team, &request);
    visitor.once(&form, set).await?;
    redirect_to(&format!("/ui/teams/{team}"))
}
