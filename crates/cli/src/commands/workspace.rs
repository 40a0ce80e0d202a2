use std::process::ExitCode;

use tfleet_client::Client;
use tfleet_model::wire::WorkspaceView;

use super::{Outcome, recover};
use crate::args::WorkspaceCommand;
use crate::ui::{self, Output, or_dash};

pub(super) async fn run(command: WorkspaceCommand, client: &Client, output: Output) -> Outcome {
    match command {
        WorkspaceCommand::List => {
            let row = |workspace: &WorkspaceView| {
                let (engine, holder) =
                    (or_dash(workspace.engine), or_dash(workspace.held_by.as_ref()));
                [workspace.name.to_string(), engine, holder, describe_state(workspace)]
            };
            let header = ["WORKSPACE", "ENGINE", "HELD BY", "STATE"];
            let workspaces = client.workspaces().await?;
            output.result(&workspaces, |all| {
                ui::table(header, all.iter().map(row), "No workspaces.")
            })?;
        }
        WorkspaceCommand::Show { name } => {
            output.result(&client.workspace(&name).await?, describe)?
        }
        WorkspaceCommand::Recover(args) => return recover::run(args, client, output).await,
    }
    Ok(ExitCode::SUCCESS)
}

fn describe_state(workspace: &WorkspaceView) -> String {
    let state = match (&workspace.backend, &workspace.state) {
        (Some(backend), _) => format!("in its own {backend} backend"),
        (None, Some(state)) => format!("managed, version {}", state.version),
        (None, None) => "none yet".to_owned(),
    };
    if workspace.interrupted.is_some() { state + "; needs `workspace recover`" } else { state }
}

fn describe(workspace: &WorkspaceView) -> String {
    let binding = workspace.binding.as_ref();
    ui::fields([
        ("Workspace", Some(workspace.name.to_string())),
        ("Team", Some(workspace.team.to_string())),
        ("Created", Some(workspace.created_at.to_string())),
        ("State", Some(describe_state(workspace))),
        ("CLI workspace", workspace.cli_workspace.as_ref().map(ToString::to_string)),
        ("Engine", workspace.engine.map(|engine| engine.to_string())),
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
