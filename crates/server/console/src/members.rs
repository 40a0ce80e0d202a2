//! The members section of a team's page.

use maud::{Markup, html};
use tfleet_api_types::{Group, MembersRequest, MembersView};
use tfleet_types::{Role, TeamName, UserName};

use crate::failure::Answer;
use crate::form::{Form, Input, at};
use crate::visitor::{Path, VerifiedForm, Visitor, redirect_to};
use crate::widgets::table;

pub(crate) fn section(visitor: &Visitor, members: &MembersView, groups: &[Group]) -> Markup {
    let action = format!("/ui/teams/{}/members", members.team);
    let (form, may_change) = (
        Form::new(visitor, &action).of("role"),
        visitor.is(Role::Admin) && members.manager.is_none(),
    );
    let when_empty = "It has no list of members, so each token has the role that it was given.";
    html! {
        h2 { "Members" }
        @if let Some(manager) = &members.manager { p.quiet { "They are declared by " code { (manager) } "." } }
        @if may_change {
            (form.render("filters", html! {
                (form.field("Member", "member").required())
                (form.field("Highest role", "highest").input(Input::Select(Role::ALL.map(Role::as_str).into())))
                button { "Add or change" }
            }))
        }
        (table(&["Member", "Highest role", "Groups", ""], &members.members, when_empty, |(user, role)| html! {
            td { (user) }
            td { (role.as_str()) @if user.as_str() == "admin" && members.team == TeamName::default() { span.quiet { ", but the server's first token stays an admin" } } }
            td { @for group in groups.iter().filter(|it| it.members.contains(user)) { code { (group.name) } " " } }
            td {
                @if may_change {
                    (visitor.form(&action, "", html! {
                        button.small name="remove" value=(user) aria-label={ "Remove " (user) }
                            data-ask={ "Remove " (user) ", and revoke their tokens and sessions?" } { "Remove" }
                    }))
                }
            }
        }))
        @if !members.removed.is_empty() {
            p.quiet { "Removed, and so refused by single sign-on:" @for user in &members.removed { " " code { (user) } } }
        }
    }
}

pub(crate) async fn change(
    Path(team): Path<TeamName>,
    VerifiedForm(visitor, form): VerifiedForm,
) -> Answer {
    let (identity, who, remove) =
        (visitor.control.identity(), visitor.who(), form.optional("remove")?);
    let MembersView { mut members, version, .. } = identity.show_members(who, &team).await?;
    if remove.is_none() {
        let user: UserName = form.required("member")?;
        members.retain(|it, _| !it.as_str().eq_ignore_ascii_case(user.as_str()));
        members.insert(user, form.required("highest")?);
    }
    let request = MembersRequest {
        members,
        remove,
        if_version: Some(version),
        manager: None,
        release: false,
    };
    visitor.once(&form, identity.set_members(who, &team, &request)).await.map_err(at("member"))?;
    redirect_to(&format!("/ui/teams/{team}"))
}
