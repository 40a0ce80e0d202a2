//! `state` and its subcommands.

use std::path::Path;
use std::process::ExitCode;
use tfleet_types::RootId;

use tfleet_client::{Client, Payload, unless_missing};
use tfleet_files::read_text;
use tfleet_types::{Problem, StateEdit, StateHeader, StateVersion, WorkspaceName, limits};

use super::run::edit;
use super::{Outcome, note_if_more, print_download};
use crate::args::{StateCommand, WorkspaceArg};
use crate::request::current_workspace;
use crate::ui;
use crate::ui::{Output, or_dash};

impl WorkspaceArg {
    pub(super) async fn name(self, client: &Client) -> Result<WorkspaceName, Problem> {
        Ok(self.with_root(client).await?.0)
    }

    async fn with_root(self, client: &Client) -> Result<(WorkspaceName, Option<RootId>), Problem> {
        match self.workspace {
            Some(name) => Ok((name, None)),
            None => current_workspace(client).await,
        }
    }
}

pub(super) async fn run(command: StateCommand, client: &Client, output: Output) -> Outcome {
    match command {
        StateCommand::Pull { of, version } => {
            let name = of.name(client).await?;
            print_download(async |to| client.pull_state(&name, version, to).await).await?;
        }
        StateCommand::Push { file, of, force } => {
            let (name, root) = of.with_root(client).await?;
            let found = unless_missing(client.workspace(&name).await)?;
            let pushed = client.push_state(&name, &read_state(&file)?, force, root).await?;
            if found.is_none() {
                ui::note(&format!("Created workspace {name}."));
            }
            if let Some(backend) = found.and_then(|workspace| workspace.backend) {
                ui::warn(&format!(
                    "the {backend} backend is unchanged; the pushed state is used only after you remove the backend block from the root"
                ));
            }
            output.result(&pushed, |state| is_at(&name, state))?;
        }
        StateCommand::Rollback { version, of } => {
            let name = of.name(client).await?;
            output.result(&client.roll_back(&name, version).await?, |state| is_at(&name, state))?;
        }
        StateCommand::Show { address, root } => {
            return super::run::show_resource(address, *root, client, output).await;
        }
        StateCommand::Mv { from, to, root } => {
            return edit(StateEdit::Move { from, to }, *root, client, output).await;
        }
        StateCommand::Rm { addresses, root } => {
            return edit(StateEdit::Remove { addresses }, *root, client, output).await;
        }
        StateCommand::List { of, count } => {
            let page = client.states(&of.name(client).await?, count.most()).await?;
            output.result(&page.items, |states| table(states.iter()))?;
            note_if_more(page.next.as_ref());
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn is_at(name: &WorkspaceName, state: &StateVersion) -> String {
    format!("Workspace {name} is at version {} (serial {}).\n", state.version, state.header.serial)
}

fn read_state(file: &Path) -> Result<Payload, Problem> {
    let state = read_text(
        if file == Path::new("-") { Path::new("/dev/stdin") } else { file },
        limits::STATE_BYTES,
    )?;
    StateHeader::parse(state.as_bytes())
        .map_err(|error| Problem::invalid(format!("{} was not pushed: {error}", file.display())))?;
    Ok(Payload::Bytes(state.into()))
}

pub(super) fn table<'a>(states: impl Iterator<Item = &'a StateVersion>) -> String {
    let row = |state: &StateVersion| {
        [
            state.version.to_string(),
            state.header.serial.to_string(),
            or_dash(state.header.resources),
            state.created_at.to_string(),
            or_dash(state.job.as_ref()),
            format!("{}{}", state.kind.as_str(), if state.aside { ", kept aside" } else { "" }),
        ]
    };
    ui::table(
        ["VERSION", "SERIAL", "RESOURCES", "CREATED", "JOB", "KIND"],
        states.map(row),
        "No state yet.",
    )
}
