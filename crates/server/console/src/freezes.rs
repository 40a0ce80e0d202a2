//! Freezes.

use maud::{Markup, html};
use tfleet_api_types::{FreezeRequest, FreezeScope};
use tfleet_types::{Role, WorkspaceName};

use crate::failure::{Answer, Failure};
use crate::form::{Form, at};
use crate::visitor::{VerifiedForm, Visitor, redirect_to};
use crate::{frame, widgets};

/// `None` unless the workspace is frozen.
pub(crate) async fn notices(
    visitor: &Visitor,
    name: &WorkspaceName,
) -> Result<Option<Markup>, Failure> {
    let mut freezes = visitor.control.jobs().list_freezes(visitor.who()).await?;
    freezes.retain(|it| it.check(&tfleet_control::workspace_of(visitor.who(), name)).is_err());
    Ok((!freezes.is_empty()).then(|| html! {
        @for freeze in &freezes {
            p.notice.wary { "The workspace was " a href="/ui/freezes" { "frozen" } " by " (freeze.by) " " (visitor.when(freeze.at)) ": " (freeze.reason) }
        }
    }))
}

pub(crate) async fn page(visitor: Visitor) -> Answer {
    let (who, form) = (visitor.who(), Form::new(&visitor, "/ui/freezes/add"));
    let freezes = visitor.control.jobs().list_freezes(who).await?;
    let content = html! {
        @if visitor.is(Role::Applier) {
            (form.render("filters", html! {
                (form.field("Workspaces", "glob").initial(visitor.query.text("glob")).example("prod-*").required())
                (form.field("Reason", "reason").required())
                @if who.is_fleet_admin() { (form.field("In every team", "all_teams").checkbox(false)) }
                button { "Freeze" }
            }))
        }
        (widgets::table(&["Workspaces", "Team", "Reason", "By", "Since", ""], &freezes, "Nothing is frozen.", |freeze| html! {
            td { code { (freeze.glob) } }
            td { @match &freeze.team { Some(team) => (team), None => "all" } }
            td.long { (freeze.reason) }
            td { (freeze.by) }
            td { (visitor.when(freeze.at)) }
            td {
                @if who.is_fleet_admin() || visitor.is(Role::Applier) && freeze.team.is_some() {
                    (visitor.form("/ui/freezes/lift", "", html! {
                        @match &freeze.team {
                            Some(team) => { input type="hidden" name="team" value=(team); },
                            None => { input type="hidden" name="all_teams" value="true"; },
                        }
                        button.small name="glob" value=(freeze.glob) aria-label={ "Lift the freeze of " (freeze.glob) } { "Lift" }
                    }))
                }
            }
        }))
    };
    frame::of_all_workspaces(&visitor, "Freezes", &content)
}

fn scope(form: &crate::fields::Fields) -> Result<FreezeScope, Failure> {
    Ok(FreezeScope {
        glob: form.required("glob")?,
        team: form.optional("team")?,
        all_teams: form.has("all_teams"),
    })
}

pub(crate) async fn add(VerifiedForm(visitor, form): VerifiedForm) -> Answer {
    let request = FreezeRequest { scope: scope(&form)?, reason: form.required("reason")? };
    visitor
        .once(&form, visitor.control.jobs().freeze(visitor.who(), &request))
        .await
        .map_err(at("reason"))?;
    redirect_to("/ui/freezes")
}

pub(crate) async fn lift(VerifiedForm(visitor, form): VerifiedForm) -> Answer {
    visitor.once(&form, visitor.control.jobs().unfreeze(visitor.who(), &scope(&form)?)).await?;
    redirect_to("/ui/freezes")
}
