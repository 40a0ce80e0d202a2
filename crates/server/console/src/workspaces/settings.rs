//! A workspace's settings: drift checks, its name and binding, and its end.

use maud::{Markup, html};
use tfleet_api_types::{
    BindRequest, BreakGlassRequest, DeleteRequest, DriftRequest, RenameRequest,
};
use tfleet_config::DriftSettings;
use tfleet_types::{Problem, Role, WorkspaceName, format_duration, millis, parse_duration};

use super::Loaded;
use crate::failure::{Answer, changed};
use crate::form::{Form, Input, at};
use crate::visitor::{Path, VerifiedForm, Visitor, redirect_to};

pub(crate) async fn page(visitor: Visitor, Path(name): Path<WorkspaceName>) -> Answer {
    visitor.who().require(Role::Applier, "change a workspace's settings")?;
    let loaded = Loaded::named(&visitor, &name).await?;
    let (workspace, drift) = (&loaded.workspace, loaded.drift.settings);
    let section = |title: &str, setting: &str, inside: &dyn Fn(&Form<'_>) -> Markup| {
        let form = Form::new(&visitor, format!("/ui/workspaces/{name}/settings/{setting}"));
        html! { section { h2 { (title) } (form.render("card stack", inside(&form))) } }
    };
    let repositories =
        visitor.control.config().repositories.iter().filter(|it| it.team == workspace.team);
    let repositories = Vec::from_iter(repositories.map(|it| it.name.as_str()));
    let is_ordinary_admin = visitor.is(Role::Admin) && workspace.template.is_none();
    let content = html! {
        .columns {
            (section("Drift checks", "drift", &|form| html! {
                (form.field("Check every", "every").initial(drift.every().map(format_duration)).example("never; or 6h, 1d"))
                (form.field("Correct drift, unless that destroys something", "correct").checkbox(drift.correct))
                (form.field("Check against the latest commit of its ref", "follow").checkbox(drift.follow))
                .actions {
                    button { "Save schedule" }
                    @if loaded.drift.has_own_settings { button name="reset" value="true" { "Use the server's" } }
                }
            }))
            section {
                h2 { "Freeze" }
                .card.stack {
                    p { "A freeze refuses applies. Plans still run." }
                    .actions { a.button href={ "/ui/freezes?glob=" (name) } { "Freeze…" } }
                }
            }
            @if is_ordinary_admin {
                (section("Name", "rename", &|form| html! {
                    (form.field("Name", "name").initial(Some(&name)).required())
                    .actions { button { "Rename" } }
                }))
                @match &workspace.binding {
                    Some(binding) => (section("Repository", "unbind", &|_| html! {
                        p { "Only " code { (binding.dir) } " of " b { (binding.repository) } " may be applied here." }
                        .actions { button data-ask="Let any source be applied here?" { "Unbind" } }
                    })),
                    None if repositories.is_empty() => {},
                    None => (section("Repository", "bind", &|form| html! {
                        (form.field("Repository", "repository").input(Input::Select(repositories.clone())))
                        (form.field("The root's directory", "dir").initial(workspace.root.as_ref().map(|it| &it.dir)).required())
                        (form.field("Its backend files, one on each line", "backend_files").input(Input::Lines))
                        .actions { button { "Bind" } }
                    })),
                }
            }
            @if visitor.is(Role::Admin) {
                (section("Break the glass", "break_glass", &|form| html! {
                    p { "For an hour, you need no approval or override here. This notifies, and is audited." }
                    (form.field("Reason", "reason").required())
                    .actions { button { "Break the glass" } }
                }))
            }
            @if is_ordinary_admin {
                (section("Delete", "delete", &|form| html! {
                    input type="hidden" name="generation" value=(workspace.generation);
                    (form.field("Type its name to confirm", "confirm").required())
                    (form.field("Leave its resources running, managed by nobody", "orphan").checkbox(false))
                    .actions { button.danger { "Delete workspace" } }
                }))
            }
        }
    };
    loaded.page(&visitor, "Settings", &content)
}

#[derive(serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Setting {
    Drift,
    Rename,
    Bind,
    Unbind,
    BreakGlass,
    Delete,
}

pub(crate) async fn change(
    Path((mut name, setting)): Path<(WorkspaceName, Setting)>,
    VerifiedForm(visitor, form): VerifiedForm,
) -> Answer {
    let (control, who) = (&visitor.control, visitor.who());
    let workspaces = control.workspaces();
    match setting {
        Setting::Drift => {
            let every = form.text("every").map(|it| parse_duration(it.trim())).transpose();
            let every_ms =
                every.map_err(|fault| Problem::invalid(format!("every: {fault}")))?.map(millis);
            let settings = DriftSettings {
                every_ms,
                correct: form.has("correct"),
                follow: form.has("follow"),
            };
            let request = DriftRequest { settings: Some(settings).filter(|_| !form.has("reset")) };
            visitor
                .once(&form, tfleet_drift::set_drift(control, who, &name, &request))
                .await
                .map_err(at("every"))?;
        }
        Setting::Rename => {
            let request = RenameRequest { name: form.required("name")? };
            visitor
                .once(&form, workspaces.rename_workspace(who, &name, &request))
                .await
                .map_err(at("name"))?;
            name = request.name;
        }
        Setting::Bind => {
            let request = BindRequest {
                repository: form.required("repository")?,
                dir: form.required("dir")?,
                cli_workspace: None,
                backend_files: form.lines("backend_files")?,
                backend_settings: Default::default(),
            };
            visitor.once(&form, workspaces.bind_workspace(who, &name, &request)).await?;
        }
        Setting::Unbind => visitor.once(&form, workspaces.unbind_workspace(who, &name)).await?,
        Setting::BreakGlass => {
            let request = BreakGlassRequest { reason: form.required("reason")?, duration_ms: None };
            visitor
                .once(&form, workspaces.break_glass(who, &name, &request))
                .await
                .map_err(at("reason"))?;
        }
        Setting::Delete => {
            if form.text("confirm").map(str::trim) != Some(name.as_str()) {
                return Err(Problem::invalid(format!("confirm: its name is `{name}`")).into());
            }
            let workspace = workspaces.show_workspace(who, &name).await?;
            if !workspace.deleted {
                if workspace.generation != form.required::<u64>("generation")? {
                    return Err(changed("the workspace"));
                }
                workspaces
                    .delete_ordinary_workspace(
                        who,
                        &name,
                        &DeleteRequest { orphan: form.has("orphan") },
                    )
                    .await?;
            }
            return redirect_to("/ui/workspaces");
        }
    }
    redirect_to(&format!("/ui/workspaces/{name}"))
}
