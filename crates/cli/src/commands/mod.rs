//! Dispatches each command to its module.

mod admin;
mod affected;
mod approvals;
mod budget;
mod build;
mod data;
mod dependencies;
mod doctor;
mod drift;
mod end_to_end;
mod files;
mod fleet;
mod graph;
mod inspect;
mod job;
mod keys;
mod login;
mod manage;
mod manual;
mod migrate;
mod module;
mod outputs;
mod policy;
mod recover;
mod rehearse;
mod run;
mod runner;
mod search;
mod serve;
mod server_backups;
mod state;
mod status;
mod template;
mod variables;
mod workspace;

use std::io;
use std::path::Path;
use std::process::ExitCode;

use tempfile::NamedTempFile;
use tfleet_files::Context;
use tfleet_types::{Problem, StateEdit};

use crate::args::{Command, RunnerCommand, UnlockArgs};
use crate::connection::with_client;
use crate::failure::Failure;
use crate::ui;
use crate::ui::Output;

type Outcome = Result<ExitCode, Failure>;

pub(crate) async fn run(command: Command, output: Output) -> Outcome {
    match command {
        Command::Plan(args) => run::plan(args, output).await,
        Command::Apply(args) => run::apply(args, output).await,
        Command::Destroy(args) => run::destroy(args, output).await,
        Command::Import { address, id, root } => {
            with_client(async |client| {
                run::edit(StateEdit::Import { address, id }, *root, client, output).await
            })
            .await
        }
        Command::Approve { job } => {
            with_client(async |client| approvals::approve(&job, client, output).await).await
        }
        Command::BreakGlass(args) => {
            with_client(async |client| approvals::break_glass(args, client, output).await).await
        }
        Command::Policy(command) => policy::run(command, output).await,
        Command::Identity(command) => {
            with_client(async |client| keys::identity(command, client, output).await).await
        }
        Command::Key(command) => {
            with_client(async |client| keys::key(command, client, output).await).await
        }
        Command::Output(args) => {
            with_client(async |client| outputs::run(args, client, output).await).await
        }
        Command::Test { filter, root } => {
            with_client(async |client| run::test(filter, *root, client, output).await).await
        }
        Command::Search(args) => {
            with_client(async |client| search::run(args, client, output).await).await
        }
        Command::Rehearse(args) => {
            with_client(async |client| rehearse::run(args, client, output).await).await
        }
        Command::Module(command) => {
            with_client(async |client| module::run(command, client, output).await).await
        }
        Command::Migrate(command) => {
            with_client(async |client| migrate::run(command, client, output).await).await
        }
        Command::Job(command) => {
            with_client(async |client| job::run(command, client, output).await).await
        }
        Command::State(command) => {
            with_client(async |client| state::run(command, client, output).await).await
        }
        Command::Workspace(command) => {
            with_client(async |client| workspace::run(command, client, output).await).await
        }
        Command::Template(command) => {
            with_client(async |client| template::run(command, client, output).await).await
        }
        Command::Budget(args) => {
            with_client(async |client| budget::run(args, client, output).await).await
        }
        Command::Graph { show, dot } => graph::run(&show, &dot, output),
        Command::Runner(RunnerCommand::List) => {
            with_client(async |client| fleet::runners(client, output).await).await
        }
        Command::Runner(RunnerCommand::Key(args)) => {
            with_client(async |client| fleet::key(args, client, output).await).await
        }
        Command::Runner(RunnerCommand::Start(args)) => runner::start(args).await,
        Command::Var(args) => {
            with_client(async |client| variables::var(args, client, output).await).await
        }
        Command::Secret(args) => {
            with_client(async |client| variables::secret(args, client, output).await).await
        }
        Command::Varset(args) => {
            with_client(async |client| variables::set(args, client, output).await).await
        }
        Command::Pool(command) => {
            with_client(async |client| fleet::pool(command, client, output).await).await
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
        Command::Member(args) => {
            with_client(async |client| admin::member(args, client, output).await).await
        }
        Command::Group(args) => {
            with_client(async |client| admin::group(args, client, output).await).await
        }
        Command::Token(args) => {
            with_client(async |client| admin::token(args, client, output).await).await
        }
        Command::Export { dir } => {
            with_client(async |client| data::export(&dir, client, output).await).await
        }
        Command::Backup { file, recipient, server: true } => {
            server_backups::backup(&file, &recipient, output).await
        }
        Command::Restore { file: Some(file), identity, server: true, .. } => {
            server_backups::restore(&file, identity.as_deref(), output).await
        }
        Command::Backup { file, recipient, .. } => data::backup(&file, &recipient, output).await,
        Command::Restore { file, identity, .. } => {
            data::restore(file.as_deref(), identity.as_deref(), output).await
        }
        Command::ResetKey { name } => data::reset_key(&name, output).await,
        Command::Ui { no_browser } => login::open_console(no_browser, output).await,
        Command::Login { url, configure_engines } => {
            login::log_in(&url, configure_engines, output).await
        }
        Command::Logout => login::log_out(output),
        Command::Status => with_client(async |client| status::status(client, output).await).await,
        Command::Audit(args) => {
            with_client(async |client| status::audit(args, client, output).await).await
        }
        Command::Doctor { end_to_end: true, .. } => end_to_end::run(output).await,
        Command::Doctor { config, .. } => doctor::run(config, output).await,
        Command::Completions { shell } => manual::completions(shell),
        Command::Man { dir } => manual::man_pages(&dir),
        Command::Serve(args) => serve::run(args).await,
        Command::Inspect(args) => inspect::run(&args, output),
        Command::Affected { base } => affected::run(&base, output).await,
        Command::Agent(_) => unreachable!("an agent has a runtime of its own"),
    }
}

/// Prints a blob only after it is fully downloaded and its hash is verified.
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
