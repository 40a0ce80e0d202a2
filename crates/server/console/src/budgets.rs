//! The daily budgets section of a team's page.

use maud::{Markup, html};
use tfleet_api_types::{BudgetRequest, BudgetScope, BudgetsView};
use tfleet_types::{Role, TeamName};

use crate::failure::Answer;
use crate::form::{Form, Input};
use crate::visitor::{Path, VerifiedForm, Visitor, redirect_to};
use crate::widgets::table;

/// What the team's budget and the owner's own both leave, if either is limited.
pub(crate) fn left_for(budgets: &BudgetsView, owner: &str) -> Option<u64> {
    let own = budgets.owners.iter().find(|it| it.owner.eq_ignore_ascii_case(owner));
    let own =
        own.map_or(budgets.each_owner, |it| it.limit.map(|limit| limit.saturating_sub(it.spent)));
    own.into_iter().chain(budgets.limit.map(|limit| limit.saturating_sub(budgets.spent))).min()
}

pub(crate) fn section(visitor: &Visitor, team: &TeamName, budgets: &BudgetsView) -> Markup {
    let form = |of: &str| Form::new(visitor, format!("/ui/teams/{team}/budget")).of(of);
    let shared = [
        ("The whole team", "team".into(), Some(budgets.spent), budgets.limit),
        ("Each owner", "each_owner".into(), None, budgets.each_owner),
    ];
    let owners = budgets
        .owners
        .iter()
        .map(|it| (&*it.owner, format!("owner {}", it.owner), Some(it.spent), it.limit));
    html! {
        h2 { "Daily budgets" }
        (table(&["Of", "Spent", "Limit"], shared.into_iter().chain(owners), "", |(name, of, spent, limit)| html! {
            td { (name) }
            td { @if let Some(spent) = spent { @if let Some(limit) = limit { meter value=(spent) max=(limit) aria-label="Share spent" {} " " } (spent) } }
            td {
                @let form = form(&of);
                @match limit {
                    _ if visitor.is(Role::Admin) => (form.render("filters inline", html! {
                        (form.field(name, "limit").input(Input::Line("number")).initial(limit).example("none").required())
                        button.small { "Set budget" }
                        @if limit.is_some() { button.small name="remove" value="true" formnovalidate { "Remove limit" } }
                    })),
                    Some(limit) => (limit),
                    None => span.quiet { "none" },
                }
            }
        }))
        @if visitor.is(Role::Admin) {
            @let form = form("another");
            (form.render("filters", html! {
                (form.field("Another owner", "owner").required())
                (form.field("Limit", "limit").input(Input::Line("number")).required())
                button { "Add budget" }
            }))
        }
    }
}

pub(crate) async fn set(
    Path(team): Path<TeamName>,
    VerifiedForm(visitor, form): VerifiedForm,
) -> Answer {
    let of = match form.text("of").unwrap_or_default() {
        "team" => BudgetScope::Team,
        "each_owner" => BudgetScope::EachOwner,
        of => BudgetScope::Owner(match of.strip_prefix("owner ").and_then(|it| it.parse().ok()) {
            Some(owner) => owner,
            None => form.required("owner")?,
        }),
    };
    let limit = if form.has("remove") { None } else { Some(form.required("limit")?) };
    let request = BudgetRequest { of, limit };
    visitor
        .once(&form, tfleet_templates::set_budget(&visitor.control, visitor.who(), &team, &request))
        .await?;
    redirect_to(&format!("/ui/teams/{team}"))
}
