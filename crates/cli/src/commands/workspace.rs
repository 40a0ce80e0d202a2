use std::process::ExitCode;

use serde::Serialize;
use tfleet_client::Client;
use tfleet_model::wire::{JobView, WorkspaceView};
use tfleet_model::{Problem, StateVersion, WorkspaceName};

use super::{Outcome, state};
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
        WorkspaceCommand::Recover { name, resume } => {
            let mut recovery = Recovery::read(client, name).await?;
            if resume && recovery.job.is_some() {
                client.resume_workspace(&recovery.workspace).await?;
                recovery.resumed = true;
            }
            output.result(&recovery, Recovery::describe)?;
        }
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
        ("Held by", workspace.held_by.as_ref().map(ToString::to_string)),
    ])
}

/// What is known of a workspace's interrupted apply.
#[derive(Serialize)]
struct Recovery {
    workspace: WorkspaceName,
    /// Null when nothing needs recovering.
    job: Option<JobView>,
    /// The states that the job saved.
    states: Vec<StateVersion>,
    /// Its machine is not confirmed dead.
    may_be_running: bool,
    resumed: bool,
}

impl Recovery {
    async fn read(client: &Client, workspace: WorkspaceName) -> Result<Self, Problem> {
        let WorkspaceView { interrupted, held_by, .. } = client.workspace(&workspace).await?;
        let (mut job, mut states) = (None, Vec::new());
        if let Some(id) = &interrupted {
            job = Some(client.job(id).await?);
            states = client.states(&workspace, 100).await?.items;
            states.retain(|state| state.job == interrupted);
        }
        let may_be_running = interrupted.is_some() && held_by == interrupted;
        Ok(Self { workspace, job, states, may_be_running, resumed: false })
    }

    fn describe(&self) -> String {
        let name = &self.workspace;
        let Some(job) = &self.job else { return format!("Workspace {name} needs no recovery.\n") };
        if self.resumed {
            return format!("Workspace {name} takes applies again.\n");
        }
        let cause = ui::or_dash(job.error.as_ref());
        let mut text = format!("{} was cut off: {cause}\n", job.id);
        if self.may_be_running {
            text += "Its machine is not confirmed dead, and may still be applying.\n";
        }
        if !self.states.is_empty() {
            text += &format!("\nIt saved these states:\n{}", state::table(self.states.iter()));
        }
        text + &format!(
            "\nCompare `tfleet job logs {}` with the state, and write `import` blocks for what it \
             lacks.\nThen let applies go on with `tfleet workspace recover {name} --resume`.\n",
            job.id
        )
    }
}
