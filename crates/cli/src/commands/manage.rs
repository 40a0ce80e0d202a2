//! The `workspace` commands that manage a workspace that no template made.

use std::process::ExitCode;

use tfleet_api_types::{BindRequest, WorkspaceView};
use tfleet_client::Client;

use super::Outcome;
use crate::args::{BindArgs, BuildArgs, ManageCommand};
use crate::failure::Failure;
use crate::ui;
use crate::ui::Output;

pub(super) async fn run(command: ManageCommand, client: &Client, output: Output) -> Outcome {
    let (workspace, text) = match command {
        ManageCommand::Rename { old, new } => {
            let text = format!("Workspace {old} is now {new}.\n");
            (client.rename_workspace(&old, new).await?, text)
        }
        ManageCommand::Bind(BindArgs {
            name,
            repository,
            dir,
            cli_workspace,
            backend_file,
            backend_config,
        }) => {
            let text = format!("Workspace {name} is bound to {dir} in repository {repository}.\n");
            let root = BindRequest {
                repository,
                dir,
                cli_workspace,
                backend_files: backend_file,
                backend_settings: backend_config.into_iter().collect(),
            };
            let workspace = client.bind_workspace(&name, &root).await?;
            if workspace.state.is_none() && workspace.backend.is_none() {
                ui::warn(&format!("workspace {name} has no state yet"));
            }
            (workspace, text)
        }
        ManageCommand::Set(args) => {
            let workspace = client.change_settings(&args.name.clone(), &args.into()).await?;
            output.result(&workspace, super::workspace::describe)?;
            return Ok(ExitCode::SUCCESS);
        }
        ManageCommand::Unlock { name } => {
            (client.unlock_workspace(&name).await?, format!("Workspace {name} is not locked.\n"))
        }
        ManageCommand::Unbind { name } => {
            (client.unbind_workspace(&name).await?, format!("Workspace {name} is not bound.\n"))
        }
    };
    output.result(&workspace, |_| ui::plain(text))?;
    Ok(ExitCode::SUCCESS)
}

/// Needs no confirmation, because it destroys no resources and keeps every version of the state.
pub(super) async fn delete(
    BuildArgs { name, dry_run, .. }: BuildArgs,
    orphan: bool,
    client: &Client,
    output: Output,
) -> Outcome {
    if dry_run {
        let hint = "`tfleet plan --destroy` in its root shows what is left to destroy";
        return Err(Failure::usage("--dry-run is for a template's workspace", hint));
    }
    output.result(&client.delete_workspace(&name, orphan).await?, |WorkspaceView { name, .. }| {
        format!(
            "Workspace {name} is deleted. If it had a state, `tfleet state list --workspace {name}` shows the versions.\n"
        )
    })?;
    Ok(ExitCode::SUCCESS)
}
