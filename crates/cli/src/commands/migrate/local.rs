//! `migrate local`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use tfleet_types::RootId;

use serde::Serialize;
use serde_json::json;
use tfleet_api_types::RootQuery;
use tfleet_client::{Client, Payload, unless_missing};
use tfleet_files::{Context, read_text};
use tfleet_hcl::backend::{Backend, STATE_FILE};
use tfleet_hcl::{Module, config_files, file_name, likely_engine};
use tfleet_sources::LocalRoot;
use tfleet_types::{
    CliWorkspace, Digest, Inputs, Operation, Problem, StateHeader, WorkspaceName, limits,
};
use walkdir::WalkDir;

use super::{describe_plans, status, verify};
use crate::args::{MigrateMode, PlanningArgs, RunArgs};
use crate::cloud_block;
use crate::commands::Outcome;
use crate::ui::{self, Output, or_dash};

#[derive(Serialize)]
struct LocalState {
    dir: PathBuf,
    cli_workspace: CliWorkspace,
    file: PathBuf,
    workspace: Option<WorkspaceName>,
    result: &'static str,
    error: Option<Problem>,
}

pub(super) async fn run(top: &Path, mode: MigrateMode, client: &Client, output: Output) -> Outcome {
    let (mut states, mut has_failures) = (Vec::new(), false);
    let mut strays = BTreeSet::new();
    let is_hidden =
        |entry: &walkdir::DirEntry| entry.depth() > 0 && file_name(entry.path()).starts_with('.');
    for entry in WalkDir::new(top).sort_by_file_name().into_iter().filter_entry(|it| !is_hidden(it))
    {
        let path = entry.doing("read", top)?.into_path();
        if path.extension().is_some_and(|it| it == "tfstate") {
            strays.extend(path.canonicalize());
        } else if path.is_dir() && !config_files(&path, likely_engine(&path))?.is_empty() {
            match states_of(&path) {
                Ok(found) => states.extend(found),
                Err(problem) => ui::warn(&format!("{} was skipped: {problem}", path.display())),
            }
        }
    }
    for state in &mut states {
        strays.remove(&state.file.canonicalize().doing("read", &state.file)?);
        if let Err(problem) = push(state, mode.dry_run, client).await {
            ui::report_problem(Some(&format!("could not move {}", state.file.display())), &problem);
            (state.error, has_failures) = (Some(problem), true);
        }
    }
    for file in strays.iter().filter(|file| has_content(file)) {
        ui::warn(&format!(
            "{} was not moved, since no root reads it; see `tfleet state push`",
            file.display()
        ));
    }

    let plan = async |state: &LocalState| {
        let planning =
            PlanningArgs { cli_workspace: Some(state.cli_workspace.clone()), ..Default::default() };
        let args = RunArgs::of(state.dir.clone(), planning);
        Ok(args.request(Operation::Plan, client).await.map_err(|it| it.into_problem())?.request)
    };
    let moved = states.iter().filter(|it| mode.verify && it.error.is_none());
    let plans =
        verify(moved.map(|it| (or_dash(it.workspace.as_ref()), plan(it))).collect(), client).await;
    let row = |it: &LocalState| {
        [it.file.display().to_string(), or_dash(it.workspace.as_ref()), it.result.into()]
    };
    let table = ui::table(
        ["STATE", "WORKSPACE", "RESULT"],
        states.iter().map(row),
        "No root has a local state.",
    );
    output.result(&json!({"states": states, "plans": plans}), |_| {
        ui::parts([table, describe_plans(&plans)])
    })?;
    Ok(status(has_failures, &plans))
}

/// An engine leaves an empty file behind when it moves a state to a backend.
fn has_content(file: &Path) -> bool {
    file.metadata().is_ok_and(|meta| meta.len() > 0)
}

/// The state files that the engine would read for the root, one for each CLI workspace.
fn states_of(dir: &Path) -> Result<Vec<LocalState>, Problem> {
    let module = Module::load_root(dir, likely_engine(dir))?;
    let backend = |name: &CliWorkspace| Backend::new(&module, &Inputs::default(), name);
    if backend(&CliWorkspace::default())?.remote().is_some() {
        return Ok(Vec::new());
    }
    let others = backend(&CliWorkspace::default())?.local_workspace_dir(dir, &module)?;
    let others = std::fs::read_dir(others)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|it| it.path().join(STATE_FILE).exists());
    let others: BTreeSet<CliWorkspace> =
        others.filter_map(|it| file_name(&it.path()).parse().ok()).collect();
    let mut found = Vec::new();
    for cli_workspace in [CliWorkspace::default()].into_iter().chain(others) {
        let file = backend(&cli_workspace)?.local_state_file(dir, &module)?;
        if has_content(&file) {
            found.push(LocalState {
                dir: dir.into(),
                cli_workspace,
                file,
                workspace: None,
                result: "failed",
                error: None,
            });
        }
    }
    Ok(found)
}

async fn push(state: &mut LocalState, is_dry: bool, client: &Client) -> Result<(), Problem> {
    let json = read_text(&state.file, limits::STATE_BYTES)?;
    StateHeader::parse(json.as_bytes()).map_err(|error| Problem::invalid(error.to_string()))?;
    let module = Module::load_root(&state.dir, likely_engine(&state.dir))?;
    let block = module.cloud_block(&Inputs::default())?;
    let root = LocalRoot::open(&state.dir).await?.id(&state.cli_workspace)?;
    let name = match &block {
        Some(block) if block.name.is_none() || state.cli_workspace.is_default() => {
            cloud_block::workspace(block, &mut state.cli_workspace)?
        }
        Some(_) => {
            return Err(Problem::invalid(
                "the root's `cloud` block names one workspace, and has no place for this state",
            ));
        }
        None => {
            client
                .look_up_root(RootQuery { root: root.clone(), with_neighbours: false })
                .await?
                .workspace
        }
    };
    let name = state.workspace.insert(name);
    let workspace = unless_missing(client.workspace(name).await)?;
    if let Some(block) = block.filter(|_| workspace.is_none() && !is_dry) {
        cloud_block::create(name, block, (&RootId::default(), true), client).await?;
    }
    state.result = match workspace {
        Some(it) if it.pushed.contains(&Digest::of(&json)) => "moved before",
        Some(it) if it.state.is_some() || it.backend.is_some() => {
            let hint = "compare the two; `tfleet state push` replaces the workspace's state";
            return Err(
                Problem::conflict(format!("workspace `{name}` has another state")).hint(hint)
            );
        }
        _ if is_dry => "would be moved",
        _ => client
            .push_state(name, &Payload::Bytes(json.into()), false, Some(root))
            .await
            .map(|_| "moved")?,
    };
    Ok(())
}
