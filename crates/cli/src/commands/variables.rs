//! `var`, `secret` and `varset`.

use std::io::IsTerminal;
use std::path::Path;
use std::process::ExitCode;

use tfleet_api_types::{RemovalRequest, SetRequest, SetView, VariableRequest, VariableView};
use tfleet_client::Client;
use tfleet_files::{read_text, text_from};
use tfleet_types::{Owner, Problem, TeamName, Variable, WorkspaceGlob, limits, shorten};

use super::Outcome;
use crate::args::{CommonCommand, InTeam, SecretCommand, SetCommand, VarCommand};
use crate::failure::Failure;
use crate::ui;
use crate::ui::{Output, or_dash};

/// The client, team and output format that the subcommands share.
struct Call<'a> {
    client: &'a Client,
    team: TeamName,
    output: Output,
}

pub(super) async fn var(args: InTeam<VarCommand>, client: &Client, output: Output) -> Outcome {
    let (command, team) = args.resolve(client).await?;
    let call = Call { client, team, output };
    match command {
        VarCommand::Common(command) => call.common(command).await,
        VarCommand::Set { variable, value } => {
            let (hcl, (owner, id)) = (variable.hcl, variable.split());
            call.keep(owner, Variable { hcl, ..Variable::new(id, value.into(), false) }).await
        }
    }
}

pub(super) async fn secret(
    args: InTeam<SecretCommand>,
    client: &Client,
    output: Output,
) -> Outcome {
    let (command, team) = args.resolve(client).await?;
    let call = Call { client, team, output };
    match command {
        SecretCommand::Common(command) => call.common(command).await,
        SecretCommand::Set { variable, file, known_hosts, user } => {
            if file.is_none() && std::io::stdin().is_terminal() {
                let hint = "pipe it in, or give --file";
                return Err(Failure::usage("the secret would show as you type it", hint));
            }
            let value = normalize_value(file.as_deref())?;
            if (1..limits::MASKED_BYTES).contains(&value.len()) {
                ui::warn("this secret is too short to be masked in logs");
            }
            let value = value.into();
            let known_hosts = known_hosts.map(|file| normalize_value(Some(&file))).transpose()?;
            let (hcl, (owner, id)) = (variable.hcl, variable.split());
            call.keep(owner, Variable { id, value, secret: true, hcl, user, known_hosts }).await
        }
    }
}

/// Reads `file` or standard input, converts CRLF to LF, and drops trailing newlines.
fn normalize_value(file: Option<&Path>) -> Result<String, Problem> {
    // Allow for UTF-16 input, in which the longest value takes twice its limit.
    let limit = 4 * limits::VARIABLE_BYTES;
    let text = match file {
        Some(file) => read_text(file, limit)?,
        None => text_from(std::io::stdin(), "standard input".as_ref(), limit)?,
    };
    Ok(text.replace("\r\n", "\n").trim_end_matches('\n').to_owned())
}

pub(super) async fn set(args: InTeam<SetCommand>, client: &Client, output: Output) -> Outcome {
    let (command, team) = args.resolve(client).await?;
    match command {
        SetCommand::Save { name, workspaces, paths, repository, any_repository } => {
            let mut sets = client.variable_sets(&team, None).await?.into_iter();
            let before = sets.find(|set| set.owner == Owner::Set(name.clone()));
            // Start from the saved scope, so that omitting a flag never gives the set's secrets to
            // more workspaces.
            let mut reach = before.map(|set| set.reach).unwrap_or_default();
            if any_repository {
                (reach.repository, reach.paths) = (None, Vec::new());
            }
            reach.repository = repository.or(reach.repository);
            if !paths.is_empty() {
                reach.paths = paths;
            }
            if workspaces.contains(&WorkspaceGlob::default()) {
                reach.workspaces.clear();
            } else if !workspaces.is_empty() {
                reach.workspaces = workspaces;
            }
            let set = client.save_set(&team, &SetRequest::new(name, reach)).await?;
            set.warnings.iter().for_each(|warning| ui::warn(warning));
            output.result(&set, |set| set_table(std::slice::from_ref(set)))?;
        }
        SetCommand::List => {
            let mut sets = client.variable_sets(&team, None).await?;
            sets.retain(|set| matches!(set.owner, Owner::Set(_)));
            output.result(&sets, |sets| set_table(sets))?;
        }
        SetCommand::Delete { name } => {
            let request = RemovalRequest { owner: Owner::Set(name), variable: None };
            return Call { client, team, output }.remove(&request).await;
        }
    }
    Ok(ExitCode::SUCCESS)
}

impl Call<'_> {
    async fn keep(&self, owner: Owner, variable: Variable) -> Outcome {
        tfleet_hcl::check_expression(&variable)?;
        let name = variable.id.name.clone();
        let set =
            self.client.set_variable(&self.team, &VariableRequest { owner, variable }).await?;
        self.output.result(&set, |set| format!("Saved {name} in {}.\n", set.owner))?;
        Ok(ExitCode::SUCCESS)
    }

    async fn common(&self, command: CommonCommand) -> Outcome {
        match command {
            CommonCommand::List { workspace } => {
                let sets = self.client.variable_sets(&self.team, workspace).await?;
                self.output.result(&sets, |sets| variable_table(sets))?;
                Ok(ExitCode::SUCCESS)
            }
            CommonCommand::Unset(variable) => {
                let (owner, id) = variable.split();
                self.remove(&RemovalRequest { owner, variable: Some(id) }).await
            }
        }
    }

    async fn remove(&self, request: &RemovalRequest) -> Outcome {
        let what = match &request.variable {
            Some(id) => format!("{} {:?} in {}", id.kind.as_str(), id.name, request.owner),
            None => request.owner.to_string(),
        };
        let answer = self.client.remove_variables(&self.team, request).await?;
        if !answer.removed {
            let hint = match request.variable {
                Some(_) => "name it with the --kind, --only and owner that `tfleet var list` shows",
                None => "see `tfleet varset list`",
            };
            return Err(Problem::not_found(format!("there is no {what}")).hint(hint).into());
        }
        self.output.result(&answer, |_| format!("Removed {what}.\n"))?;
        Ok(ExitCode::SUCCESS)
    }
}

fn set_table(sets: &[SetView]) -> String {
    let row = |SetView { owner, reach, variables, .. }: &SetView| {
        let globs: Vec<_> = reach.workspaces.iter().map(ToString::to_string).collect();
        let paths: Vec<_> = reach.paths.iter().map(ToString::to_string).collect();
        [
            owner.to_string(),
            if globs.is_empty() { "(all)".into() } else { globs.join(" ") },
            or_dash(reach.repository.as_ref()),
            or_dash((!paths.is_empty()).then(|| paths.join(" "))),
            variables.len().to_string(),
        ]
    };
    ui::table(
        ["OWNER", "WORKSPACES", "REPOSITORY", "PATHS", "VARIABLES"],
        sets.iter().map(row),
        "No sets.",
    )
}

fn variable_table(sets: &[SetView]) -> String {
    let row =
        |owner: &Owner, VariableView { id, value, updated_by, updated_at, .. }: &VariableView| {
            [
                owner.to_string(),
                id.kind.as_str().into(),
                id.name.clone(),
                or_dash(id.only.map(|only| only.as_str())),
                value
                    .as_ref()
                    .map_or("(secret)".into(), |value| shorten(&format!("{value:?}"), 60)),
                updated_by.clone(),
                updated_at.to_string(),
            ]
        };
    let rows = sets.iter().flat_map(|set| set.variables.iter().map(|it| row(&set.owner, it)));
    ui::table(["OWNER", "KIND", "NAME", "ONLY", "VALUE", "SET BY", "SET AT"], rows, "No variables.")
}
