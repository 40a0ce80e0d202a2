//! Tokens and sessions: a team's, and one's own.

use maud::{Markup, html};
use tfleet_api_types::{IssuedToken, TokenRequest, TokenView};
use tfleet_types::{Role, TeamName};

use crate::failure::Answer;
use crate::form::{Form, Input, at};
use crate::frame::{self, Area};
use crate::outputs::copy_button;
use crate::visitor::{Path, VerifiedForm, Visitor, redirect_to};
use crate::widgets::{count, fact, table};

const DAY_MS: u64 = 24 * 3600 * 1000;
const SHOWN: usize = 500;

pub(crate) fn creation(visitor: &Visitor, team: &TeamName) -> Markup {
    let form = Form::new(visitor, format!("/ui/teams/{team}/tokens"));
    form.render(
        "filters",
        html! {
            (form.field("For user", "user").required())
            (form.field("Role", "role").input(Input::Select(Role::ALL.map(Role::as_str).into())))
            (form.field("Days", "days").input(Input::Line("number")).initial(Some(90)).required())
            button { "Create token" }
        },
    )
}

/// `revoke` is the path that the buttons post to.
pub(crate) fn lists(
    visitor: &Visitor,
    revoke: &str,
    all: &[TokenView],
    creation: &Markup,
) -> Markup {
    let list = |noun: &str, is_session| {
        let mut own = all.iter().filter(|it| it.is_session == is_session);
        let rows = table(
            &["Id", "User", "Role", "Expires", ""],
            own.by_ref().take(SHOWN),
            "There are none.",
            |token| {
                html! {
                    td { span.id { (token.id) } }
                    td { (token.user) }
                    td { (token.role.as_str()) }
                    td { @match token.expires_at { Some(at) => (visitor.when(at)), None => "never" } }
                    td {
                        @if token.expires_at.is_some() {
                            (visitor.form(revoke, "", html! {
                                button.small name="token" value=(token.id) aria-label={ "Revoke " (token.id) }
                                    data-ask={ "Revoke this " (noun) " of " (token.user) "?" } { "Revoke" }
                            }))
                        }
                    }
                }
            },
        );
        let more = own.count();
        html! { (rows) @if more > 0 { p.quiet { code { "tfleet token list" } " also has the other " (count(more, noun)) "." } } }
    };
    html! {
        section #tokens { h2 { "Tokens" } (creation) (list("token", false)) }
        section #sessions { h2 { "Browser sessions" } (list("session", true)) }
    }
}

pub(crate) fn new_token(visitor: &Visitor, issued: &IssuedToken) -> Markup {
    html! {
        h1 { "A new token" }
        .card {
            p { "Copy it now: no other page shows it." }
            pre #token .secret { (issued.token.expose()) }
            p.actions { (copy_button("the token", issued.token.expose())) }
            dl.facts {
                (fact("User", &issued.about.user))
                (fact("Team", issued.about.team.as_str()))
                (fact("Role", issued.about.role.as_str()))
                @if let Some(at) = issued.about.expires_at { (fact("Expires", visitor.when(at))) }
            }
        }
    }
}

pub(crate) async fn create(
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
        .await;
    frame::page(
        &visitor,
        Area::Teams,
        "A new token",
        &new_token(&visitor, &issued.map_err(at("days"))?),
    )
}

pub(crate) async fn revoke(
    Path(team): Path<TeamName>,
    VerifiedForm(visitor, form): VerifiedForm,
) -> Answer {
    visitor.control.identity().revoke_token(visitor.who(), &team, &form.required("token")?).await?;
    redirect_to(&format!("/ui/teams/{team}"))
}

pub(crate) async fn revoke_own(VerifiedForm(visitor, form): VerifiedForm) -> Answer {
    visitor
        .control
        .identity()
        .revoke_token(visitor.who(), &visitor.who().team, &form.required("token")?)
        .await?;
    redirect_to("/ui/account")
}
