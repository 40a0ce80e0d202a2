mod admin;
mod data;
mod inspect;
mod job;
mod recover;
mod run;
mod serve;
mod state;
mod workspace;

use std::io;
use std::path::Path;
use std::process::ExitCode;

use tempfile::NamedTempFile;
use tfleet_client::Client;
use tfleet_model::wire::RunnerView;
use tfleet_model::{Problem, StateEdit};
use tfleet_terraform::Context;

use crate::args::{Command, RunnerCommand, UnlockArgs};
use crate::connection::with_client;
use crate::failure::Failure;
use crate::ui::{self, Output, or_dash};

type Outcome = Result<ExitCode, Failure>;

pub(crate) async fn run(command: Command, output: Output) -> Outcome {
    match command {
        Command::Plan(args) => run::plan(args, output).await,
        Command::Apply(args) => run::apply(args, output).await,
        Command::Destroy(args) => run::destroy(args, output).await,
        Command::Job(command) => {
            with_client(async |client| job::run(command, client, output).await).await
        }
        Command::State(command) => {
            with_client(async |client| state::run(command, client, output).await).await
        }
        Command::Workspace(command) => {
            with_client(async |client| workspace::run(command, client, output).await).await
        }
        Command::Runner(RunnerCommand::List) => {
            with_client(async |client| runners(client, output).await).await
        }
        Command::ForceUnlock(UnlockArgs { id, root, .. }) => {
            let edit = StateEdit::Unlock { id: Some(id) };
            with_client(async |client| run::edit(edit, root, client, output).await).await
        }
        Command::Freeze(args) => {
            with_client(async |client| admin::freeze(args, client, output).await).await
        }
        Command::Unfreeze(scope) => {
            with_client(async |client| admin::unfreeze(scope.into(), client, output).await).await
        }
        Command::Team(command) => {
            with_client(async |client| admin::team(command, client, output).await).await
        }
        Command::Token(args) => {
            with_client(async |client| admin::token(args, client, output).await).await
        }
        Command::Export { dir } => {
            with_client(async |client| data::export(&dir, client, output).await).await
        }
        Command::Backup { file } => data::backup(&file, output),
        Command::Restore { file } => data::restore(&file, output).await,
        Command::Serve(args) => serve::run(args).await,
        Command::Inspect(args) => inspect::run(&args, output),
        Command::Agent(_) => unreachable!("an agent has a runtime of its own"),
    }
}

async fn runners(client: &Client, output: Output) -> Outcome {
    let row = |runner: &RunnerView| {
        let status = match &runner.launch_error {
            Some(error) => format!("{} ({error})", runner.status.as_str()),
            None => runner.status.as_str().to_owned(),
        };
        let (id, pool, since) = (&runner.id, &runner.pool, runner.created_at);
        [id.to_string(), pool.to_string(), or_dash(runner.job.as_ref()), since.to_string(), status]
    };
    let header = ["RUNNER", "POOL", "JOB", "CREATED", "STATUS"];
    output.result(&client.runners().await?, |runners| {
        ui::table(header, runners.iter().map(row), "No runners.")
    })?;
    Ok(ExitCode::SUCCESS)
}

/// Prints a blob only once all of it has come and its hash is right.
async fn print_download(
    download: impl AsyncFnOnce(&Path) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let mut file = NamedTempFile::new().doing("write in", &std::env::temp_dir())?;
    download(file.path()).await?;
    ui::written(
        io::copy(&mut file, &mut io::stdout().lock())
            .and_then(|_| io::Write::flush(&mut io::stdout())),
    )
}

fn note_if_more(next: Option<&String>) {
    if next.is_some() {
        ui::note("There are older ones; --all lists them.");
    }
}
