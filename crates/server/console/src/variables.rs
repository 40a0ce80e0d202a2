//! Variables and secrets: a workspace's own, and the team's sets.

use maud::{Markup, html};
use tfleet_api_types::{PageQuery, RemovalRequest, SetRequest, SetView, VariableRequest};
use tfleet_types::{
    Owner, Problem, SetName, Variable, VariableId, VariableKind, VariableScope, WorkspaceName,
    limits, shorten,
};

use crate::failure::{Answer, Failure};
use crate::fields::Fields;
use crate::form::{Form, Input, at};
use crate::frame::Area;
use crate::visitor::{Path, VerifiedForm, Visitor, redirect_to};
use crate::workspaces::Loaded;
use crate::{frame, widgets};

fn page_of(owner: &Owner) -> String {
    match owner {
        Owner::Set(name) => format!("/ui/variables/sets/{name}"),
        Owner::Workspace(name) => format!("/ui/workspaces/{name}/variables"),
    }
}

/// Named sets come first.
async fn all_sets(
    visitor: &Visitor,
    workspace: Option<&WorkspaceName>,
) -> Result<Vec<SetView>, Failure> {
    let (who, page) =
        (visitor.who(), PageQuery { after: None, limit: Some(limits::VARIABLE_SETS) });
    Ok(visitor.control.vault().list_sets(who, &who.team, workspace, &page).await?.items)
}

fn table(visitor: &Visitor, set: Option<&SetView>, action: Option<&str>) -> Markup {
    let heads = ["Name", "Kind", "For", "Value", "Last set", ""];
    widgets::table(&heads, set.iter().flat_map(|it| &it.variables), "There are none.", |it| {
        html! {
            td { code { (it.id.name) } }
            td { (it.id.kind.as_str()) }
            td { (it.id.only.map_or("all jobs", |only| only.as_str())) }
            td { @match &it.value { Some(value) => code.value { (shorten(value, 500)) }, None => span.quiet { "(secret)" } } }
            td { (visitor.when(it.updated_at)) ", by " (it.updated_by) }
            td {
                @if let Some(action) = action {
                    (visitor.form(action, "", html! {
                        input type="hidden" name="kind" value=(it.id.kind.as_str());
                        input type="hidden" name="only" value=[it.id.only.map(|only| only.as_str())];
                        button.small name="unset" value=(it.id.name) aria-label={ "Unset " (it.id.name) } data-ask={ "Unset " (it.id.name) "?" } { "Unset" }
                    }))
                }
            }
        }
    })
}

fn editor(visitor: &Visitor, owner: &Owner, set: Option<&SetView>) -> Markup {
    let action = format!("{}/change", page_of(owner));
    let form = Form::new(visitor, &action).of("variable");
    let old = set.iter().flat_map(|it| &it.variables).filter(|it| it.value.is_none());
    let is_secret = form.entered().is_some_and(|entered| {
        entered.has("secret")
            || !matches!(entered.text("kind"), Some("terraform" | "env"))
            || old
                .into_iter()
                .any(|it| entered.text("name").map(str::trim) == Some(it.id.name.as_str()))
    });
    html! {
        (table(visitor, set, Some(&action)))
        h2 { "Set a variable or a secret" }
        (form.render("card stack", html! {
            .filters {
                (form.field("Name, or the host of a key or token", "name").required())
                (form.field("Kind", "kind").input(Input::Select(VariableKind::ALL.map(VariableKind::as_str).into())))
                (form.field("For", "only").input(Input::Select(vec!["", "plan", "apply"])).example("all jobs"))
            }
            (form.field("Value", "value").input(if is_secret { Input::SecretLines } else { Input::Lines }).required_if(is_secret))
            (form.field("It is a secret: mask it, and never show it again", "secret").checkbox(false))
            details open[form.entered().is_some_and(|it| it.has("known_hosts") || it.has("user") || it.has("hcl"))] {
                summary { "More" }
                .stack {
                    (form.field("The value is an HCL expression", "hcl").checkbox(false))
                    (form.field("The user, for a git token or an SSH key", "user"))
                    (form.field("The known hosts, for an SSH key", "known_hosts").input(Input::Lines))
                }
            }
            .actions { button.primary { "Save" } }
        }))
    }
}

async fn change(visitor: &Visitor, form: &Fields, owner: Owner) -> Answer {
    let (vault, who, page) = (visitor.control.vault(), visitor.who(), page_of(&owner));
    if form.has("delete") {
        visitor
            .once(
                form,
                vault.remove_variables(who, &who.team, &RemovalRequest { owner, variable: None }),
            )
            .await?;
        return redirect_to("/ui/variables");
    }
    let kind = VariableKind::ALL.into_iter().find(|it| form.text("kind") == Some(it.as_str()));
    let kind = kind.ok_or_else(|| Problem::invalid("kind: choose one"))?;
    let name = form.required(if form.has("unset") { "unset" } else { "name" })?;
    let id = VariableId { kind, name, only: form.choice("only")? };
    if form.has("unset") {
        visitor
            .once(
                form,
                vault.remove_variables(
                    who,
                    &who.team,
                    &RemovalRequest { owner, variable: Some(id) },
                ),
            )
            .await?;
        return redirect_to(&page);
    }
    // A secret stays one when it gets a new value, even if the box is left clear.
    let workspace = if let Owner::Workspace(name) = &owner { Some(name) } else { None };
    let sets = all_sets(visitor, workspace).await?;
    let mut old = sets.iter().filter(|it| it.owner == owner).flat_map(|it| &it.variables);
    let is_secret = form.has("secret")
        || !matches!(kind, VariableKind::Terraform | VariableKind::Env)
        || old.any(|it| it.id == id && it.value.is_none());
    let variable = Variable {
        hcl: form.has("hcl"),
        user: form.optional("user")?,
        known_hosts: form.optional("known_hosts")?,
        ..Variable::new(id, form.text("value").unwrap_or_default().into(), is_secret)
    };
    variable.check().and_then(|()| tfleet_hcl::check_expression(&variable)).map_err(|problem| {
        at(if problem.message.contains("value") { "value" } else { "name" })(problem)
    })?;
    visitor
        .once(form, vault.set_variable(who, &who.team, &VariableRequest { owner, variable }))
        .await?;
    redirect_to(&page)
}

pub(crate) async fn change_in_workspace(
    Path(name): Path<WorkspaceName>,
    VerifiedForm(visitor, form): VerifiedForm,
) -> Answer {
    change(&visitor, &form, Owner::Workspace(name)).await
}

pub(crate) async fn change_in_set(
    Path(name): Path<SetName>,
    VerifiedForm(visitor, form): VerifiedForm,
) -> Answer {
    change(&visitor, &form, Owner::Set(name)).await
}

fn reach(scope: &VariableScope) -> Markup {
    html! {
        @if scope.workspaces.is_empty() { "all workspaces" }
        @for glob in &scope.workspaces { code { (glob) } " " }
        @if let Some(repository) = &scope.repository { ", if bound to " (repository) }
        @if !scope.paths.is_empty() { ", in" @for path in &scope.paths { " " code { (path) } } }
    }
}

pub(crate) async fn of_workspace(visitor: Visitor, Path(name): Path<WorkspaceName>) -> Answer {
    let (sets, owner) = (all_sets(&visitor, Some(&name)).await?, Owner::Workspace(name.clone()));
    let content = html! {
        (editor(&visitor, &owner, sets.iter().find(|it| it.owner == owner)))
        @for set in sets.iter().rev().filter(|it| it.owner != owner) {
            h2 { "Otherwise from " a href=(page_of(&set.owner)) { (set.owner.to_string()) } }
            p.quiet { "For " (reach(&set.reach)) }
            (table(&visitor, Some(set), None))
        }
    };
    Loaded::named(&visitor, &name).await?.page(&visitor, "Variables", &content)
}

fn reach_fields(form: &Form<'_>, scope: &VariableScope) -> Markup {
    let lines = |all: Vec<String>| Some(all.join("\n"));
    html! {
        (form.field("Workspaces, one glob on each line; * for all", "workspaces").input(Input::Lines).required()
            .initial(lines(scope.workspaces.iter().map(ToString::to_string).collect())))
        (form.field("Only if bound to this repository", "repository").initial(scope.repository.as_ref()))
        (form.field("Only if bound to these directories", "paths").input(Input::Lines)
            .initial(lines(scope.paths.iter().map(ToString::to_string).collect())))
    }
}

pub(crate) async fn sets(visitor: Visitor) -> Answer {
    let (sets, form) =
        (all_sets(&visitor, None).await?, Form::new(&visitor, "/ui/variables/create"));
    let named = sets
        .iter()
        .filter_map(|set| if let Owner::Set(name) = &set.owner { Some((name, set)) } else { None });
    let content = html! {
        (widgets::table(&["Set", "For", "Variables"], named, "There are none. A workspace's own variables are on its page.", |(name, set)| html! {
            td { a href=(page_of(&set.owner)) { b { (name) } } }
            td.long { (reach(&set.reach)) }
            td { (set.variables.len()) }
        }))
        h2 { "New set" }
        .columns { (form.render("card stack", html! {
            (form.field("Name", "name").required())
            (reach_fields(&form, &VariableScope::default()))
            .actions { button.primary { "Create set" } }
        })) }
    };
    frame::of_all_workspaces(&visitor, "Variable sets", &content)
}

pub(crate) async fn of_set(visitor: Visitor, Path(name): Path<SetName>) -> Answer {
    let (sets, owner) = (all_sets(&visitor, None).await?, Owner::Set(name));
    let set = sets
        .iter()
        .find(|it| it.owner == owner)
        .ok_or_else(|| Problem::not_found(format!("there is no {owner}")))?;
    let form = Form::new(&visitor, format!("{}/reach", page_of(&owner)));
    let content = html! {
        .title {
            h1 { "Variable " (owner.to_string()) }
            (visitor.form(&format!("{}/change", page_of(&owner)), "", html! {
                button name="delete" value="true" data-ask="Delete this set, with its variables and secrets?" { "Delete set" }
            }))
        }
        (editor(&visitor, &owner, Some(set)))
        h2 { "Which workspaces get it" }
        (form.render("card stack", html! { (reach_fields(&form, &set.reach)) .actions { button { "Save reach" } } }))
    };
    frame::page(&visitor, Area::Workspaces, &owner.to_string(), &content)
}

async fn save(visitor: &Visitor, form: &Fields, name: SetName, is_new: bool) -> Answer {
    let (who, owner) = (visitor.who(), Owner::Set(name.clone()));
    let mut reach = VariableScope {
        workspaces: form.lines("workspaces")?,
        repository: form.optional("repository")?,
        paths: form.lines("paths")?,
    };
    if reach.workspaces.is_empty() {
        return Err(Problem::invalid("workspaces: give a glob, or `*` for all").into());
    }
    // A set for the whole team ranks below narrower ones.
    if reach.workspaces.iter().any(|glob| glob.as_str() == "*") {
        reach.workspaces.clear();
    }
    let is_taken = is_new && all_sets(visitor, None).await?.iter().any(|it| it.owner == owner);
    let save = async {
        if is_taken {
            return Err(Problem::conflict(format!("name: there is a {owner} already")).into());
        }
        visitor.control.vault().save_set(who, &who.team, &SetRequest::new(name, reach)).await
    };
    visitor.once(form, save).await?;
    redirect_to(&page_of(&owner))
}

pub(crate) async fn create_set(VerifiedForm(visitor, form): VerifiedForm) -> Answer {
    save(&visitor, &form, form.required("name")?, true).await
}

pub(crate) async fn change_reach(
    Path(name): Path<SetName>,
    VerifiedForm(visitor, form): VerifiedForm,
) -> Answer {
    save(&visitor, &form, name, false).await
}
