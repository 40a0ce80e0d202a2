//! The signed-in user's account page.

use axum::response::{IntoResponse, Redirect};
use maud::html;

use crate::failure::Answer;
use crate::frame::{self, Area};
use crate::visitor::{VerifiedForm, Visitor};
use crate::widgets::fact;
use crate::{sign_in, tokens};

pub(crate) async fn page(visitor: Visitor) -> Answer {
    let (who, teams) = (visitor.who(), visitor.session.teams());
    let own = visitor.control.identity().all_tokens(who, &who.team, true).await?;
    let creation = html! {
        @if !teams.is_empty() {
            p { "For the command line, give a token to " code { "tfleet login " (visitor.control.public_url().unwrap_or("URL")) } "." }
            (visitor.form("/ui/account/token", "filters", html! { button.primary { "Make a token" } }))
        }
    };
    let content = html! {
        .title { h1 { (who.name) } (visitor.form("/ui/sign-out", "", html! { button { "Sign out" } })) }
        dl.facts.card { (fact("Team", who.team.as_str())) (fact("Role", who.role.as_str())) }
        @if teams.len() > 1 {
            h2 { "Your other teams" }
            (visitor.form("/ui/account/team", "actions", html! {
                @for team in teams.keys().filter(|&team| *team != who.team) {
                    button name="team" value=(team) { "Switch to " (team) }
                }
            }))
        }
        (tokens::lists(&visitor, "/ui/account/revoke", &own, &creation))
    };
    frame::page(&visitor, Area::Account, &who.name, &content)
}

pub(crate) async fn switch_team(VerifiedForm(visitor, form): VerifiedForm) -> Answer {
    let session =
        visitor.control.identity().switch_team(&visitor.session, &form.required("team")?).await?;
    Ok(sign_in::redirect_signed_in(&visitor.jar, &session, form.text("next")))
}

pub(crate) async fn make_token(VerifiedForm(visitor, form): VerifiedForm) -> Answer {
    let issued =
        visitor.control.identity().issue_own_token(&visitor.session, form.text("once")).await?;
    frame::page(&visitor, Area::Account, "A new token", &tokens::new_token(&visitor, &issued))
}

pub(crate) async fn sign_out(VerifiedForm(visitor, _): VerifiedForm) -> Answer {
    visitor.control.identity().sign_out(&visitor.session).await?;
    Ok((visitor.jar.clear_session(), Redirect::to("/ui/sign-in")).into_response())
}
