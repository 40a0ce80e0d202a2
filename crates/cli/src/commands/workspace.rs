//! `workspace` and its subcommands.

use super::dependencies;
use std::collections::BTreeMap;
use std::process::ExitCode;
use tfleet_api_types::TriggerView;
use tfleet_types::OnTrigger;
use tfleet_types::WorkspaceKey;

use serde::Serialize;
use tfleet_api_types::{
    Approval, BuildView, DeclarationView, DriftStatus, DriftView, LifecycleFilter, LifecycleView,
    Retraction, WorkspaceView,
};
use tfleet_client::{Client, unless_missing};
use tfleet_types::{Problem, WorkspaceName};

use super::{Outcome, build, drift, manage, note_if_more, recover};
use crate::args::{BuildCommand, WorkspaceCommand};
use crate::ui;
use crate::ui::{Output, or_dash};

#[derive(Serialize)]
struct Whole {
    #[serde(flatten)]
    workspace: WorkspaceView,
    #[serde(skip_serializing_if = "Option::is_none")]
    lifecycle: Option<LifecycleView>,
    /// `drift`, `declaration` and `trigger` are left out of lists.
    #[serde(skip_serializing_if = "Option::is_none")]
    drift: Option<DriftView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    declaration: Option<DeclarationView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    trigger: Option<TriggerView>,
}

pub(super) async fn run(command: WorkspaceCommand, client: &Client, output: Output) -> Outcome {
    match command {
        WorkspaceCommand::List { template, owner } => {
            output.result(&list(&LifecycleFilter { template, owner }, client).await?, |all| {
                tables(all)
            })?;
        }
        WorkspaceCommand::Show { name } => show(&name, client, output).await?,
        WorkspaceCommand::Manage(command) => return manage::run(command, client, output).await,
        WorkspaceCommand::Build(BuildCommand::Delete { build, orphan, .. })
            if is_ordinary(&build.name, client).await? =>
        {
            return manage::delete(build, orphan, client, output).await;
        }
        WorkspaceCommand::Build(command) => return build::run(command, client, output).await,
        WorkspaceCommand::Builds { name, count } => {
            let page = client.builds(&name, count.most()).await?;
            let header = ["BUILD", "ACTION", "VERSION", "BY", "CREATED", "COST", "JOB", "STATUS"];
            output.result(&page.items, |all| ui::table(header, all.iter().map(build_row), ""))?;
            note_if_more(page.next.as_ref());
        }
        WorkspaceCommand::Schedule { name, change } => {
            let lifecycle = match change.change() {
                Some(change) => client.set_schedule(&name, &change).await?,
                None => client.lifecycle(&name).await?,
            };
            build::warn_if_unattended(&lifecycle);
            output.result(&lifecycle, ui::describe_schedule)?;
        }
        WorkspaceCommand::Drift(args) => return drift::run(args, client, output).await,
        WorkspaceCommand::Dependencies(args) => {
            return dependencies::run(args, client, output).await;
        }
        WorkspaceCommand::Outputs { name } => {
            output.result(&client.outputs(&name).await?, |all| {
                let value = |it: &tfleet_types::Output| {
                    it.value.as_ref().map_or("null", |json| json.get()).to_owned()
                };
                all.iter()
                    .map(|(name, it)| ui::plain(format!("{name} = {}\n", value(it))))
                    .collect()
            })?
        }
        WorkspaceCommand::Release { name } => release(&name, client, output).await?,
        WorkspaceCommand::Recover(args) => return recover::run(args, client, output).await,
    }
    Ok(ExitCode::SUCCESS)
}

/// Returns `false` for a template workspace, even a deleted one, until its name is reused.
async fn is_ordinary(name: &WorkspaceName, client: &Client) -> Result<bool, Problem> {
    let workspace = unless_missing(client.workspace(name).await)?;
    Ok(workspace.is_some_and(|it| it.template.is_none() && !it.deleted)
        || unless_missing(client.lifecycle(name).await)?.is_none())
}

async fn list(filter: &LifecycleFilter, client: &Client) -> Result<Vec<Whole>, Problem> {
    let lifecycles = unless_missing(client.lifecycles(filter).await)?.into_iter().flatten();
    let mut lifecycles: BTreeMap<_, _> = lifecycles.map(|it| (it.name.clone(), it)).collect();
    let whole = |workspace: WorkspaceView| Whole {
        lifecycle: lifecycles.remove(&workspace.name),
        workspace,
        drift: None,
        declaration: None,
        trigger: None,
    };
    let is_filtered = filter.template.is_some() || filter.owner.is_some();
    let all = client.workspaces().await?.into_iter().map(whole);
    Ok(all.filter(|it| !is_filtered || it.lifecycle.is_some()).collect())
}

fn tables(all: &[Whole]) -> String {
    let plain_row = |Whole { workspace, .. }: &Whole| {
        let (engine, holder) = (or_dash(workspace.engine), or_dash(workspace.held_by.as_ref()));
        [
            workspace.name.to_string(),
            workspace.status.as_str().into(),
            engine,
            holder,
            describe_state(workspace),
        ]
    };
    let made_row = |it: &LifecycleView| {
        let version = format!(
            "{} {}{}",
            it.template,
            it.version,
            if it.outdated { " (outdated)" } else { "" }
        );
        [
            it.name.to_string(),
            it.owner.clone(),
            version,
            it.daily_cost.to_string(),
            it.status.as_str().into(),
        ]
    };
    let plain = all.iter().filter(|it| it.lifecycle.is_none()).map(plain_row);
    let made = all.iter().filter_map(|it| it.lifecycle.as_ref()).map(made_row);
    let text = ui::parts([
        ui::table(["WORKSPACE", "STATUS", "ENGINE", "CURRENT JOB", "STATE"], plain, ""),
        ui::table(["WORKSPACE", "OWNER", "TEMPLATE", "DAILY COST", "STATUS"], made, ""),
    ]);
    if text.is_empty() { "No workspaces.\n".into() } else { text }
}

fn build_row(build: &BuildView) -> [String; 8] {
    let status = build.status.map_or("unfinished", |status| status.as_str());
    [
        build.number.to_string(),
        if build.claimed.is_some() { "claim" } else { build.action.as_str() }.into(),
        build.version.to_string(),
        build.actor.clone(),
        build.created_at.to_string(),
        or_dash(build.daily_cost),
        or_dash(build.job.as_ref()),
        status.into(),
    ]
}

async fn show(name: &WorkspaceName, client: &Client, output: Output) -> Result<(), Problem> {
    let lifecycle = unless_missing(client.lifecycle(name).await)?;
    let workspace = client.workspace(name).await?;
    // A plain workspace may have taken the name of one that was deleted.
    let lifecycle = lifecycle.filter(|_| workspace.template.is_some() || workspace.deleted);
    let mut applied = None;
    if let Some(job) =
        lifecycle.as_ref().and_then(|it| it.applied_by.as_ref()).filter(|_| !output.json)
    {
        applied = unless_missing(client.job(job).await)?.filter(|_| !workspace.deleted);
    }
    let drift = unless_missing(client.drift(name).await)?
        .filter(|it| it.settings.every_ms.is_some() || it.status != DriftStatus::Unchecked);
    let declaration = unless_missing(client.workspace_declaration(name).await)?;
    let declaration = declaration.filter(|it| it.manager.is_some());
    let trigger = unless_missing(client.trigger(name).await)?.flatten();
    output.result(&Whole { workspace, lifecycle, drift, declaration, trigger }, |whole| {
        let declared = whole.declaration.as_ref().and_then(|it| {
            Some(format!(
                "{} (version {}, {})",
                it.manager.as_ref()?,
                it.version,
                it.status.as_str()
            ))
        });
        let lifecycle =
            whole.lifecycle.as_ref().map(|it| ui::describe_lifecycle(it, applied.as_ref()));
        ui::parts([
            describe(&whole.workspace)
                + &ui::fields([
                    ("Declared by", declared),
                    ("Trigger", whole.trigger.as_ref().map(dependencies::describe_trigger)),
                ])
                + &lifecycle.unwrap_or_default(),
            whole.drift.as_ref().map(drift::describe).unwrap_or_default(),
        ])
    })
}

async fn release(name: &WorkspaceName, client: &Client, output: Output) -> Result<(), Problem> {
    let manager = client.workspace_declaration(name).await?.manager;
    let manager = manager.ok_or_else(|| {
        Problem::not_found(format!(
            "workspace `{name}` has no manager, such as a Kubernetes resource, to release it from"
        ))
    })?;
    let retraction = Retraction { manager, destroy: false, approval: Approval::Automatic };
    output.result(&client.retract_workspace(name, &retraction).await?, |_| {
        format!(
            "Workspace {name} is released. If {} still runs, it will declare it again.\n",
            retraction.manager
        )
    })
}

fn describe_state(workspace: &WorkspaceView) -> String {
    let state = match (&workspace.backend, &workspace.state) {
        (Some(backend), _) => format!("in its own {backend} backend"),
        (None, Some(state)) => format!("managed, version {}", state.version),
        (None, None) if workspace.deleted => "none, since it was deleted".to_owned(),
        (None, None) => "none yet".to_owned(),
    };
    if workspace.settings.importing {
        state + "; its import has not finished"
    } else if let Some(lock) = &workspace.lock {
        format!("{state}; {lock}")
    } else if workspace.interrupted.is_some() {
        state + "; needs `workspace recover`"
    } else {
        state
    }
}

pub(super) fn describe(workspace: &WorkspaceView) -> String {
    let (binding, settings) = (workspace.binding.as_ref(), &workspace.settings);
    let list = |items: Vec<String>| (!items.is_empty()).then(|| items.join(", "));
    let tag = |(key, value): (&String, &String)| {
        if value.is_empty() { key.clone() } else { format!("{key}={value}") }
    };
    let reader = |it: &WorkspaceKey| {
        if it.team == workspace.team { it.id.to_string() } else { format!("{}/{}", it.team, it.id) }
    };
    let team = settings.shares_outputs_with_team.then(|| "the whole team".to_owned());
    let readers =
        list(team.into_iter().chain(settings.output_readers.iter().map(reader)).collect());
    ui::fields([
        ("Workspace", Some(workspace.name.to_string())),
        ("Id", Some(workspace.id.to_string())),
        ("Team", Some(workspace.team.to_string())),
        ("Created", Some(workspace.created_at.to_string())),
        ("Status", workspace.template.is_none().then(|| workspace.status.as_str().into())),
        ("State", Some(describe_state(workspace))),
        ("Root", workspace.root.as_ref().filter(|_| binding.is_none()).map(ToString::to_string)),
        ("CLI workspace", workspace.cli_workspace.as_ref().map(ToString::to_string)),
        ("Engine", workspace.engine.or(settings.engine).map(|engine| engine.to_string())),
        ("Version", settings.engine_version.clone()),
        ("Execution", settings.local_execution.then(|| "local".into())),
        ("Directory", Some(settings.working_directory.to_string()).filter(|dir| dir != ".")),
        ("Project", settings.project.clone()),
        ("Tags", list(settings.tags.iter().map(tag).collect())),
        ("Outputs go to", readers),
        (
            "On a trigger",
            (settings.on_trigger != OnTrigger::Plan).then(|| settings.on_trigger.as_str().into()),
        ),
        ("Identity", settings.trusted.then(|| "trusted".into())),
        (
            "Glass broken",
            workspace.break_glass.as_ref().map(|it| format!("by {}, until {}", it.cause, it.until)),
        ),
        ("Previews", settings.allows_previews.then(|| "also from other repositories".into())),
        ("Bound to", binding.map(|to| format!("{} in repository {}", to.dir, to.repository))),
        (
            "Lock",
            workspace
                .dead_locker
                .as_ref()
                .map(|dead| format!("{} may have left its backend locked", dead.job)),
        ),
        ("Held by", workspace.held_by.as_ref().map(ToString::to_string)),
    ])
}
