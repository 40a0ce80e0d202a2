//! The layout around each page's content.

use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};
use tfleet_types::Role;

use crate::failure::Answer;
use crate::form::Submitted;
use crate::visitor::Visitor;
use crate::{HOME, assets, widgets};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Area {
    Fleet,
    Inbox,
    Search,
    Jobs,
    Workspaces,
    Templates,
    Teams,
    Audit,
    Account,
}

const MENU: [(Area, &str, &str, Role); 8] = [
    (Area::Fleet, "Fleet", HOME, Role::Viewer),
    (Area::Inbox, "Inbox", "/ui/inbox", Role::Viewer),
    (Area::Jobs, "Jobs", "/ui/jobs", Role::Viewer),
    (Area::Workspaces, "Workspaces", "/ui/workspaces", Role::Viewer),
    (Area::Templates, "Templates", "/ui/templates", Role::Viewer),
    (Area::Search, "Search", "/ui/search", Role::Viewer),
    (Area::Teams, "Teams", "/ui/teams", Role::Viewer),
    (Area::Audit, "Audit", "/ui/audit", Role::Admin),
];

pub(crate) fn page(visitor: &Visitor, area: Area, title: &str, content: &Markup) -> Answer {
    let submitted = visitor.submitted.as_deref();
    let current = |own| (own == area).then_some("page");
    let body = html! {
        a.skip href="#content" { "Skip to the content" }
        header.top {
            a.brand href=(HOME) { (brand()) }
            nav aria-label="Main" {
                @for (own, name, path, role) in MENU {
                    @if visitor.is(role) { a href=(path) aria-current=[current(own)] { (name) } }
                }
            }
            a.who href="/ui/account" aria-current=[current(Area::Account)] {
                (visitor.who().name) " " span.quiet { (visitor.who().team) }
            }
            button.theme hidden data-switch-theme aria-label="Switch between light and dark" { "◐" }
        }
        main #content data-page=[submitted.map(Submitted::page)] {
            @if let Some(problem) = submitted.and_then(Submitted::take_problem) { (widgets::problem(problem)) }
            (content)
        }
    };
    Ok(document(title, &body))
}

const ALL_WORKSPACES: [(&str, &str, Role); 6] = [
    ("Workspaces", "/ui/workspaces", Role::Viewer),
    ("Dependencies", "/ui/dependencies", Role::Viewer),
    ("Variable sets", "/ui/variables", Role::Admin),
    ("Freezes", "/ui/freezes", Role::Viewer),
    ("Rehearsals", "/ui/rehearsals", Role::Viewer),
    ("Modules", "/ui/modules", Role::Viewer),
];

/// One of the pages that span the team's workspaces.
pub(crate) fn of_all_workspaces(visitor: &Visitor, title: &str, content: &Markup) -> Answer {
    let tabs = ALL_WORKSPACES.into_iter().filter(|&(.., role)| visitor.is(role));
    let tabs =
        widgets::tabs("All workspaces", title, tabs.map(|(name, path, _)| (name, path.into())));
    page(visitor, Area::Workspaces, title, &html! { h1 { (title) } (tabs) (content) })
}

/// A page without the menu, for a visitor who may not be signed in.
pub(crate) fn bare(title: &str, content: &Markup) -> Response {
    document(title, &html! { main.bare { p.brand { (brand()) } (content) } })
}

/// An HTML fragment that `console.js` merges into the open page.
pub(crate) fn fragment(content: Markup) -> Answer {
    Ok(Html(content.into_string()).into_response())
}

fn brand() -> Markup {
    html! { img src=(assets::url("icon.svg")) alt="" width="22" height="22"; "tfleet" }
}

fn document(title: &str, body: &Markup) -> Response {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · tfleet" }
                link rel="icon" href=(assets::url("icon.svg"));
                link rel="stylesheet" href=(assets::url("console.css"));
                script src=(assets::url("console.js")) {}
            }
            body { (body) }
        }
    };
    Html(document.into_string()).into_response()
}
