//! `backup`, `restore`, `reset-key` and `export`.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use serde::Serialize;
use serde_json::json;
use tempfile::NamedTempFile;
use tfleet_api_types::{Exported, FreezeRequest, FreezeScope, PageQuery};
use tfleet_app::{Error, consequence_of_losing_key};
use tfleet_client::Client;
use tfleet_embedded::checkup::{Fault, check_data};
use tfleet_embedded::{Adapters, storage};
use tfleet_files::Context;
use tfleet_local::{DatabaseLoss, Home, home_path};
use tfleet_ports::StoreError;
use tfleet_types::{Principal, Problem, ProblemCode, SecretName, TeamName, WorkspaceName};

use super::Outcome;
use crate::connection::server_url;
use crate::ui;
use crate::ui::Output;

/// Small, so that a page's download URLs do not expire while its states are being fetched.
const STATES_PER_PAGE: usize = 10;

pub(super) async fn backup(file: &Path, keys: &[String], output: Output) -> Outcome {
    let recipients = tfleet_local::Recipients::parse(keys)?;
    let path = home_path()?;
    if !Home::holds_data(&path) {
        return Err(Problem::not_found(format!("there is no data in {}", path.display()))
            .hint("run this where the server runs, with its TFLEET_HOME; or pass --server")
            .into());
    }
    if file.exists() {
        return Err(Problem::conflict(format!("{} is there already", file.display())).into());
    }
    if server_url().is_some() {
        ui::warn(
            "this backs up the local TFLEET_HOME, not the server that TFLEET_URL or your login names; --server does that",
        );
    }
    let home = storage::open_home()?;
    storage::check_database_is_not_lost(&home).await?;
    write_backup(&home, file, &recipients).await?;
    output.result(&json!({"home": path, "file": file}), |_| {
        let how = if keys.is_empty() {
            "It holds your states and keys in clear; --recipient encrypts it."
        } else {
            "It is encrypted."
        };
        format!("Backed up {} to {}. {how}\n", path.display(), file.display())
    })?;
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn write_backup(
    home: &Home,
    file: &Path,
    recipients: &tfleet_local::Recipients,
) -> Result<(), Problem> {
    let faults = check_data(home).await;
    for Fault { problem, .. } in &faults {
        ui::warn(&problem.message);
    }
    home.back_up(file, recipients).doing("back up to", file)?;
    if let Some(Fault { problem, .. }) = faults.into_iter().find(|fault| fault.is_serious) {
        let message = format!("{} was written, but is incomplete: {problem}", file.display());
        return Err(Problem::failed(message)
            .hint("keep your earlier backups; `tfleet doctor` says how to fix each fault"));
    }
    Ok(())
}

/// Fails if the home's database needs no restoring. Returns `true` if the database is only
/// outdated, rather than lost or damaged.
fn check_needs_restoring(home: &Home) -> Result<bool, Problem> {
    let is_damaged = matches!(home.check_database(&[]), Err(StoreError::Damaged(_)));
    let loss = if is_damaged { None } else { home.database_loss().map_err(Error::from)? };
    if !is_damaged && loss.is_none() {
        return Err(Problem::conflict(format!("{} holds data already", home.path().display()))
            .hint("set TFLEET_HOME to a new directory"));
    }
    check_not_in_use(home)?;
    Ok(loss == Some(DatabaseLoss::Outdated))
}

fn check_not_in_use(home: &Home) -> Result<(), Problem> {
    if home.is_in_use() {
        let message = format!("a server or a command is running in {}", home.path().display());
        return Err(Problem::conflict(message).hint("stop it first"));
    }
    Ok(())
}

pub(super) fn unpack(
    home: &Home,
    file: &Path,
    identity: Option<&Path>,
) -> Result<tfleet_local::Unpacked, Problem> {
    let identities = identity
        .map(|path| tfleet_files::read_text(path, tfleet_types::limits::VARIABLE_BYTES))
        .transpose()?;
    home.unpack(file, identities.as_deref()).doing("restore", file)
}

/// The backup's queued applies and saved plans may have run since it was made.
pub(super) async fn freeze_restored(adapters: &Adapters, source: &str) -> Result<(), Problem> {
    let reason = format!("restored from {source}; check the states and cancel old jobs first");
    let request =
        FreezeRequest { scope: FreezeScope { all_teams: true, ..Default::default() }, reason };
    Ok(adapters
        .idle_app()
        .control()
        .jobs()
        .freeze(&Principal::admin(), &request)
        .await
        .map(drop)?)
}

/// Restores the records from the backup, if one is given, and then adds the states found on disk.
pub(super) async fn restore(
    file: Option<&Path>,
    identity: Option<&Path>,
    output: Output,
) -> Outcome {
    let home = storage::open_home()?;
    let (path, is_outdated) = (home.path(), check_needs_restoring(&home)?);
    let unpacked = match file {
        Some(file) => unpack(&home, file, identity)?,
        None if home.holds_states() => {
            home.stage_without_backup(is_outdated).doing("write in", path)?
        }
        None => {
            return Err(Problem::not_found(format!("{} holds no states", path.display())).into());
        }
    };
    let recovered = {
        let store = Arc::new(storage::open_database(&unpacked.database())?);
        let adapters = Adapters::with_store(&home, store)?;
        let recovered = adapters.recover_workspaces().await?;
        freeze_restored(&adapters, if file.is_some() { "a backup" } else { "the states on disk" })
            .await?;
        recovered
    };
    if unpacked.would_drop_its_config() {
        ui::warn("kept the existing tfleet.toml; the backup's copy was not restored");
    }
    let replaced = unpacked.install().doing("restore into", path)?;
    let result = json!({
        "home": path, "file": file, "frozen": true, "recovered": recovered, "replaced": replaced,
    });
    output.result(&result, |_| {
        let mut text = format!("Restored into {}.\n", path.display());
        if !recovered.is_empty() {
            text += "These states were taken from the files that were there:\n";
            text.extend(recovered.iter().map(|workspace| format!("  {workspace}\n")));
        }
        if file.is_none() && !is_outdated {
            text += "Jobs, tokens, members, variables, secrets and templates are not restored.\n";
        }
        text.extend(replaced.iter().map(|dir| format!("What was replaced is in {}.\n", dir.display())));
        text + "Applies are frozen, because resources may have changed since this data was saved. To go on:\n  \
                1. If this is a server's home, start `tfleet serve`, which settles the jobs that were running.\n  \
                2. Check each state with a plan, and cancel old jobs.\n  \
                3. Run `tfleet unfreeze --all-teams`.\n"
    })?;
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn reset_key(name: &SecretName, output: Output) -> Outcome {
    let adapters = Adapters::open_without_keys().await?;
    // A running server or command would keep using the old key.
    check_not_in_use(&adapters.home)?;
    let was_lost = adapters.idle_app().control().vault().reset_key(name).await?;
    output.result(&json!({"key": name, "reset": was_lost}), |_| match was_lost {
        true => format!("Replaced the lost {name}, so {}.\n", consequence_of_losing_key(name)),
        false => format!("{name} is not lost, and stays as it is.\n"),
    })?;
    Ok(ExitCode::SUCCESS)
}

#[derive(Serialize)]
struct Written {
    team: TeamName,
    workspace: WorkspaceName,
    /// Null where there is no managed state.
    file: Option<PathBuf>,
    backend: Option<String>,
}

pub(super) async fn export(dir: &Path, client: &Client, output: Output) -> Outcome {
    if dir.read_dir().is_ok_and(|mut entries| entries.next().is_some()) {
        let problem = Problem::conflict(format!("{} is not empty", dir.display()));
        return Err(problem.hint("name a new directory, so that no state is overwritten").into());
    }
    let (mut written, mut failed) = (Vec::new(), Vec::new());
    for team in client.teams().await? {
        let mut query = PageQuery { after: None, limit: Some(STATES_PER_PAGE) };
        loop {
            let page = client.exported(&team.name, &query).await?;
            for exported in page.items {
                let name = format!("{}/{}", team.name, exported.workspace);
                match write_state(dir, team.name.clone(), exported, client).await {
                    Ok(state) => written.push(state),
                    // One damaged state must not stop the export of the others.
                    Err(problem) if problem.code == ProblemCode::Failed => {
                        failed.push(format!("\n  {name}: {problem}"));
                    }
                    Err(problem) => return Err(problem.into()),
                }
            }
            query.after = page.next;
            if query.after.is_none() {
                break;
            }
        }
    }
    if !failed.is_empty() {
        let message = format!("every state was exported but these:{}", failed.concat());
        return Err(Problem::failed(message).into());
    }
    output.result(&written, |all| {
        let row = |Written { team, workspace, file, backend }: &Written| {
            let place = match (file, backend) {
                (Some(file), _) => file.display().to_string(),
                (None, Some(backend)) => format!("(in its own {backend} backend)"),
                (None, None) => "(none)".into(),
            };
            [team.to_string(), workspace.to_string(), place]
        };
        ui::table(["TEAM", "WORKSPACE", "STATE"], all.iter().map(row), "No workspaces.")
    })?;
    Ok(ExitCode::SUCCESS)
}

async fn write_state(
    dir: &Path,
    team: TeamName,
    Exported { workspace, backend, state }: Exported,
    client: &Client,
) -> Result<Written, Problem> {
    let Some(state) = state else { return Ok(Written { team, workspace, file: None, backend }) };
    let dir = dir.join(team.as_str());
    DirBuilder::new().recursive(true).mode(0o700).create(&dir).doing("make", &dir)?;
    let (staged, file) = (
        NamedTempFile::new_in(&dir).doing("write in", &dir)?,
        dir.join(format!("{workspace}.tfstate")),
    );
    client.download(&state.download, staged.path()).await?;
    // On a case-insensitive disk, two workspaces could map to the same file.
    staged.persist_noclobber(&file).doing("write", &file)?.sync_all().doing("write", &file)?;
    Ok(Written { team, workspace, file: Some(file), backend })
}
