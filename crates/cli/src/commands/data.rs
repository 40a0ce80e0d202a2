//! `backup`, `restore` and `export`.

use std::fs::DirBuilder;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde::Serialize;
use serde_json::json;
use tempfile::NamedTempFile;
use tfleet_client::Client;
use tfleet_local::Home;
use tfleet_model::wire::{Exported, FreezeRequest, FreezeScope, PageQuery};
use tfleet_model::{Principal, Problem, Scope, TeamName, WorkspaceName};
use tfleet_terraform::Context;

use super::Outcome;
use crate::connection::{home_path, server_url};
use crate::embedded::Adapters;
use crate::ui::{self, Output};

/// A page's URLs must not expire while its states are being fetched.
const STATES_PER_PAGE: usize = 10;

pub(super) fn backup(file: &Path, output: Output) -> Outcome {
    let path = home_path()?;
    if !Home::holds_data(&path) {
        return Err(Problem::not_found(format!("there is no data in {}", path.display()))
            .hint("run this where the server runs, with its TFLEET_HOME; on AWS, see docs/aws.md")
            .into());
    }
    if file.exists() {
        return Err(Problem::conflict(format!("{} is there already", file.display())).into());
    }
    if server_url().is_some() {
        ui::warn("a backup is of TFLEET_HOME, whatever server TFLEET_URL names");
    }
    Home::open(&path).and_then(|home| home.back_up(file)).doing("back up to", file)?;
    output.result(&json!({"home": path, "file": file}), |_| {
        format!(
            "Backed up {} to {}. It holds your states and keys in clear.\n",
            path.display(),
            file.display()
        )
    })?;
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn restore(file: &Path, output: Output) -> Outcome {
    let path = home_path()?;
    let unpacked = Home::open(&path).and_then(|home| home.unpack(file)).doing("restore", file)?;
    {
        // Its queued applies and unspent plans may have run since it was made.
        let app = Adapters::open_at(unpacked.path()).await?.app(
            Default::default(),
            Scope::Server,
            String::new(),
        );
        let reason = "restored from a backup; check the states and cancel old jobs first".into();
        let request =
            FreezeRequest { scope: FreezeScope { all_teams: true, ..Default::default() }, reason };
        app.control().freeze(&Principal::admin(), &request).await?;
    }
    if unpacked.would_drop_its_config() {
        ui::warn("the tfleet.toml that is there stays, in place of the backup's");
    }
    unpacked.install().doing("restore", file)?;
    output.result(&json!({"home": path, "file": file, "frozen": true}), |_| {
        format!(
            "Restored into {}.\n\
             Applies are frozen, since some may have run after the backup. To go on:\n  \
             1. If a server made it, start `tfleet serve`, which settles the jobs that were running.\n  \
             2. Check each state with a plan, and cancel old jobs.\n  \
             3. Run `tfleet unfreeze --all-teams`.\n",
            path.display()
        )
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
    let mut written = Vec::new();
    for team in client.teams().await? {
        let mut query = PageQuery { after: None, limit: Some(STATES_PER_PAGE) };
        loop {
            let page = client.exported(&team.name, &query).await?;
            for exported in page.items {
                written.push(write_state(dir, team.name.clone(), exported, client).await?);
            }
            query.after = page.next;
            if query.after.is_none() {
                break;
            }
        }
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
    // On a disk that ignores case, two workspaces could ask for one name.
    staged.persist_noclobber(&file).doing("write", &file)?.sync_all().doing("write", &file)?;
    Ok(Written { team, workspace, file: Some(file), backend })
}
