//! A team's page.

use maud::html;
use tfleet_api_types::TeamView;
use tfleet_types::{Problem, TeamName};

use crate::failure::{Answer, none_if_missing_or_forbidden};
use crate::form::{Form, at};
use crate::frame::Area;
use crate::visitor::{Path, VerifiedForm, Visitor, redirect_to};
use crate::{budgets, frame, members, tokens};

pub(crate) async fn own(visitor: Visitor) -> Answer {
    redirect_to(&format!("/ui/teams/{}", visitor.who().team))
}

pub(crate) async fn page(visitor: Visitor, Path(team): Path<TeamName>) -> Answer {
    let (identity, who) = (visitor.control.identity(), visitor.who());
    let budgets = tfleet_templates::show_budgets(&visitor.control, who, &team).await?;
    let (teams, members, groups) = tokio::try_join!(
        identity.list_teams(who),
        identity.show_members(who, &team),
        identity.list_groups(who, &team)
    )?;
    let tokens = none_if_missing_or_forbidden(identity.all_tokens(who, &team, false).await)?;
    let new_team = Form::new(&visitor, format!("/ui/teams/{team}/new-team"));
    let content = html! {
        .title {
            h1 { "Team " (team) }
            @if who.is_fleet_admin() {
                .actions { (new_team.dialog("New team…", html! {
                    (new_team.field("Name", "name").required())
                    button.primary { "Create team" }
                })) }
            }
        }
        @if teams.len() > 1 {
            nav.switch aria-label="Teams" {
                @for TeamView { name } in &teams { a href={ "/ui/teams/" (name) } aria-current=[(*name == team).then_some("true")] { (name) } }
            }
        }
        (members::section(&visitor, &members, &groups))
        (budgets::section(&visitor, &team, &budgets))
        @if let Some(all) = &tokens {
            (tokens::lists(&visitor, &format!("/ui/teams/{team}/revoke"), all, &tokens::creation(&visitor, &team)))
        }
    };
    frame::page(&visitor, Area::Teams, &format!("Team {team}"), &content)
}

pub(crate) async fn create(VerifiedForm(visitor, form): VerifiedForm) -> Answer {
    let (identity, who, name) =
        (visitor.control.identity(), visitor.who(), form.required::<TeamName>("name")?);
    let create = async {
        if identity.list_teams(who).await?.iter().any(|team| team.name == name) {
            return Err(Problem::conflict(format!("there is a team `{name}` already")).into());
        }
        identity.create_team(who, TeamView { name: name.clone() }).await
    };
    visitor.once(&form, create).await.map_err(at("name"))?;
    redirect_to(&format!("/ui/teams/{name}"))
}
