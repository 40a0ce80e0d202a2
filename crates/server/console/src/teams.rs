//! A team's members and tokens.

use maud::{Markup, html};
use tfleet_api_types::{Page, TeamView, TokenRequest, TokenView};
use tfleet_types::{Role, TeamName};

use crate::failure::{Answer, none_if_missing_or_forbidden};
use crate::frame::Area;
use crate::visitor::{Path, VerifiedForm, Visitor, redirect_to};
use crate::widgets::table;
use crate::{budgets, frame, widgets};

const DAY_MS: u64 = 24 * 3600 * 1000;

pub(crate) async fn own(visitor: Visitor) -> Answer {
    redirect_to(&format!("/ui/teams/{}", visitor.who().team))
}

pub(crate) async fn page(visitor: Visitor, Path(team): Path<TeamName>) -> Answer {
    let (control, who) = (&visitor.control, visitor.who());
    let teams = control.identity().list_teams(who).await?;
    let budgets = tfleet_templates::show_budgets(control, who, &team).await?;
    let members = none_if_missing_or_forbidden(control.identity().show_members(who, &team).await)?;
    let tokens = none_if_missing_or_forbidden(
        control.identity().list_tokens(who, &team, &visitor.query.page()).await,
    )?;
    let content = html! {
        .title {
            h1 { "Team " (team) }
            @if who.is_fleet_admin() {
                .actions { (widgets::confirm_button("New team…", &visitor.form("/ui/teams", "stack", html! {
                    label { "Name" input name="name" required; }
                    button.primary { "Create team" }
                }))) }
            }
        }
        @if teams.len() > 1 {
            nav.switch aria-label="Teams" {
                @for TeamView { name } in &teams { a href={ "/ui/teams/" (name) } aria-current=[(*name == team).then_some("true")] { (name) } }
            }
        }
        (budgets::section(&visitor, &team, &budgets))
        @if let Some(members) = &members {
            h2 { "Members" }
            (table(&["Member", "Highest role"], &members.members, "It has no list of members, so each token has the role that it was given.", |(user, role)| html! {
                td { (user) } td { (role.as_str()) }
            }))
            @if !members.removed.is_empty() {
                p.quiet { "Removed, and so refused by single sign-on:" @for user in &members.removed { " " code { (user) } } }
            }
        }
        @if let Some(tokens) = &tokens { (token_section(&visitor, &team, tokens)) }
    };
    frame::page(&visitor, Area::Teams, &format!("Team {team}"), &content)
}

fn token_section(visitor: &Visitor, team: &TeamName, tokens: &Page<TokenView>) -> Markup {
    html! {
        h2 { "Tokens and sessions" }
        (visitor.form(&format!("/ui/teams/{team}/tokens"), "filters", html! {
            label { "For user" input name="user" required size="14"; }
            label { "Role" select name="role" { @for role in Role::ALL { option { (role.as_str()) } } } }
            label { "Days" input type="number" name="days" value="90" min="1" max="366" required; }
            button { "Create token" }
        }))
        (table(&["Token", "User", "Role", "Expires", ""], &tokens.items, "There are none.", |token| html! {
            td { span.id { (token.id) } }
            td { (token.user) }
            td { (token.role.as_str()) }
            td { @match token.expires_at { Some(at) => (visitor.when(at)), None => "never" } }
            td {
                @if token.expires_at.is_some() {
                    (visitor.form(&format!("/ui/teams/{team}/revoke"), "", html! {
                        button.small name="token" value=(token.id) aria-label={ "Revoke " (token.id) } data-ask={ "Revoke this token of " (token.user) "?" } { "Revoke" }
                    }))
                }
            }
        }))
        (widgets::next_page(&visitor.query, tokens.next.as_deref()))
    }
}

pub(crate) async fn create(VerifiedForm(visitor, form): VerifiedForm) -> Answer {
    let team = visitor
        .control
        .identity()
        .create_team(visitor.who(), TeamView { name: form.required("name")? })
        .await?;
    redirect_to(&format!("/ui/teams/{}", team.name))
}

pub(crate) async fn create_token(
    Path(team): Path<TeamName>,
    VerifiedForm(visitor, form): VerifiedForm,
) -> Answer {
    let request = TokenRequest {
        user: form.required("user")?,
        role: form.required("role")?,
        expires_in_ms: form.optional("days")?.map(|days| DAY_MS.saturating_mul(days)),
    };
    let issued = visitor
        .control
        .identity()
        .create_token(visitor.who(), &team, &request, form.text("once"))
        .await?;
    frame::page(
        &visitor,
        Area::Teams,
        "A new token",
        &widgets::new_token(&issued, visitor.control.now()),
    )
}

pub(crate) async fn revoke_token(
    Path(team): Path<TeamName>,
    VerifiedForm(visitor, form): VerifiedForm,
) -> Answer {
    visitor.control.identity().revoke_token(visitor.who(), &team, &form.required("token")?).await?;
    redirect_to(&format!("/ui/teams/{team}"))
}
