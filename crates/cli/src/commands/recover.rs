//! `workspace recover`: reports what an interrupted apply did, and repairs the workspace.

use std::fs::File;
use std::io::{BufReader, Write};
use std::path::Path;
use std::process::ExitCode;

use serde::Serialize;
use tempfile::NamedTempFile;
use tfleet_api_types::{JobView, LogQuery, PlanFormat, WorkspaceView};
use tfleet_client::Client;
use tfleet_files::Context;
use tfleet_stages::recovery::{Evidence, Ledger, Missing, import_blocks};
use tfleet_types::{JobStatus, Problem, StateEdit, StateKind, StateVersion, Step, WorkspaceName};

use super::run::Session;
use super::{Outcome, state};
use crate::args::RecoverArgs;
use crate::failure::Failure;
use crate::ui;
use crate::ui::{Output, or_dash};

/// How many to print of the resources that are only known to have been planned. `--json` and
/// `--imports` include all of them.
const PLANNED_SHOWN: usize = 20;

pub(super) async fn run(args: RecoverArgs, client: &Client, output: Output) -> Outcome {
    let RecoverArgs { name, unlock, take_state, imports, resume } = args;
    let mut recovery = Recovery::read(client, &name).await?;
    if let Some(seen) = recovery.job.as_ref().map(|job| job.id.clone()) {
        if unlock {
            recovery.edit(&StateEdit::Unlock { id: None }, client, output).await?;
        }
        match (take_state, &recovery.backend) {
            (Some(version), Some(_)) => {
                recovery.edit(&StateEdit::Push { version }, client, output).await?
            }
            (Some(version), None) => drop(client.roll_back(&name, version).await?),
            (None, _) => {}
        }
        if unlock || take_state.is_some() {
            recovery = Recovery::read(client, &name).await?;
        }
        if let Some(file) = imports {
            recovery.write_imports(&file)?;
        }
        if resume {
            client.resume_workspace(&name, &seen).await?;
            recovery.resumed = true;
        }
    } else if unlock || take_state.is_some() || imports.is_some() {
        return Err(Problem::conflict(format!("workspace `{name}` has no apply that was cut off"))
            .hint("`tfleet force-unlock` and `tfleet state rollback` work at any time")
            .into());
    }
    output.result(&recovery, Recovery::describe)?;
    Ok(ExitCode::SUCCESS)
}

/// What is known of a workspace's interrupted apply.
#[derive(Serialize)]
struct Recovery {
    workspace: WorkspaceName,
    /// Null when nothing needs recovering.
    job: Option<JobView>,
    backend: Option<String>,
    /// The states that the job saved.
    states: Vec<StateVersion>,
    /// The state version that `missing` was computed from. Null if no readable state was available;
    /// then `missing` lists everything that the apply was to create.
    compared_with: Option<u64>,
    #[serde(skip)]
    is_encrypted: bool,
    /// Resources that the apply created, or may have, and the state lacks. Null if the job's plan
    /// could not be read.
    missing: Option<Vec<Missing>>,
    /// The job's machine is not confirmed dead.
    may_be_running: bool,
    may_hold_lock: bool,
    resumed: bool,
}

fn scratch_file() -> Result<NamedTempFile, Problem> {
    NamedTempFile::new().doing("write in", &std::env::temp_dir())
}

impl Recovery {
    async fn read(client: &Client, name: &WorkspaceName) -> Result<Self, Problem> {
        let WorkspaceView { interrupted, held_by, backend, state, dead_locker, .. } =
            client.workspace(name).await?;
        let mut recovery = Self {
            workspace: name.clone(),
            job: None,
            backend,
            states: Vec::new(),
            compared_with: None,
            is_encrypted: false,
            missing: Some(Vec::new()),
            may_be_running: false,
            may_hold_lock: dead_locker.is_some(),
            resumed: false,
        };
        let Some(id) = &interrupted else { return Ok(recovery) };
        if let Some(holder) = &held_by {
            recovery.may_be_running = client.job(holder).await?.status == JobStatus::Lost;
        }
        let (job, mut states) = (client.job(id).await?, client.states(name, 200).await?.items);
        // For a user's own backend, the only state that we have is a copy saved by a later job.
        let is_later_copy = |state: &&StateVersion| {
            state.kind == StateKind::Backup && Some(state.created_at) >= job.finished_at
        };
        let latest = state.as_ref().or(states.iter().find(is_later_copy));
        // Only the engine can read an encrypted state.
        recovery.compared_with =
            latest.filter(|state| state.header.resources.is_some()).map(|state| state.version);
        recovery.is_encrypted = latest.is_some() && recovery.compared_with.is_none();
        states.retain(|state| state.job == interrupted);
        recovery.states = states;
        if job.operation.applies_a_plan() {
            recovery.missing = match recovery.find_missing(client, &job).await {
                Ok(missing) => Some(missing),
                // The rest of the report still helps, and `--resume` must still work.
                Err(problem) => {
                    ui::warn(&format!("cannot tell what the state lacks: {problem}"));
                    None
                }
            };
        }
        Ok(Self { job: Some(job), ..recovery })
    }

    async fn find_missing(&self, client: &Client, job: &JobView) -> Result<Vec<Missing>, Problem> {
        let (plan, file, mut ledger) = (scratch_file()?, scratch_file()?, Ledger::default());
        client.download_plan(&job.id, PlanFormat::Json, plan.path()).await?;
        let mut query = LogQuery::default();
        loop {
            let page = client.log_page(&job.id, &query).await?;
            for chunk in &page.chunks {
                client
                    .log_chunk(chunk)
                    .await?
                    .into_iter()
                    .filter_map(|line| line.step)
                    .for_each(|step| ledger.note(step));
            }
            query.from += page.chunks.len();
            if !page.more {
                break;
            }
        }
        if let Some(salvaged) = client.salvaged_steps(&self.workspace).await? {
            client.download(&salvaged, file.path()).await?;
            let steps: Vec<Step> =
                serde_json::from_reader(BufReader::new(&file)).doing("read", file.path())?;
            steps.into_iter().for_each(|step| ledger.note(step));
        }
        if let Some(version) = self.compared_with {
            client.pull_state(&self.workspace, Some(version), file.path()).await?;
        }
        ledger.missing(plan.path(), self.compared_with.map(|_| file.path()))
    }

    async fn edit(&self, edit: &StateEdit, client: &Client, output: Output) -> Result<(), Failure> {
        if self.backend.is_none() {
            return Err(Problem::invalid("the workspace has managed state, and so no lock").into());
        }
        if self.may_be_running {
            return Err(Problem::conflict(
                "the job's machine is not confirmed dead, and may still be using the backend",
            )
            .hint("end the machine, and try again; or `--resume`, and use `tfleet force-unlock`")
            .into());
        }
        let mut session = Session::new(client, false, output)?;
        let job = session.follow(client.submit_recovery(&self.workspace, edit).await).await?;
        match job.error.filter(|_| job.status != JobStatus::Succeeded) {
            Some(problem) => Err(Failure::from(problem).titled(format!("could not {edit}"))),
            None => Ok(()),
        }
    }

    fn write_imports(&self, path: &Path) -> Result<(), Problem> {
        let unknown = || Problem::failed("there are no import blocks without the job's plan");
        let missing = self.missing.as_ref().ok_or_else(unknown)?;
        let mut file = File::create_new(path).doing("create", path)?;
        file.write_all(import_blocks(missing).as_bytes()).doing("write", path)?;
        let to_complete = missing.iter().filter(|resource| resource.id.is_none()).count();
        ui::note(&format!(
            "Wrote {} import blocks to {}, and {to_complete} as comments for you to check.",
            missing.len() - to_complete,
            path.display()
        ));
        Ok(())
    }

    fn describe(&self) -> String {
        let name = &self.workspace;
        let Some(job) = &self.job else { return format!("Workspace {name} needs no recovery.\n") };
        if self.resumed {
            return format!("Workspace {name} takes applies again.\n");
        }
        let mut text = format!("{} was cut off: {}\n", job.id, or_dash(job.error.as_ref()));
        if self.may_be_running {
            text += "Its machine is not confirmed dead, and may still be applying.\n";
        }
        if !self.states.is_empty() {
            text += &format!("\nIt saved these states:\n{}", state::table(self.states.iter()));
        }
        text += &format!(
            "\n{}\nGo on with `tfleet workspace recover {name}` and:\n",
            self.describe_missing()
        );
        let ways = [
            (
                self.may_hold_lock,
                "--unlock            release the backend's lock, if its runner took it",
            ),
            (
                self.states.iter().any(|state| state.aside),
                "--take-state N      use a state that was kept aside",
            ),
            (
                self.missing.as_ref().is_some_and(|missing| !missing.is_empty()),
                "--imports FILE.tf   write import blocks for what the state lacks",
            ),
            (true, "--resume            let applies go on"),
        ];
        text + &ways
            .iter()
            .filter(|(applies, _)| *applies)
            .map(|(_, way)| format!("  {way}\n"))
            .collect::<String>()
    }

    fn describe_missing(&self) -> String {
        let Some(missing) = &self.missing else {
            return "What the state lacks is not known.\n".into();
        };
        if missing.is_empty() {
            return "The state has all that it was to make.\n".into();
        }
        let title = match (&self.backend, self.compared_with) {
            _ if self.is_encrypted => {
                "It was to make these, which the encrypted state may or may not have"
            }
            (Some(_), None) => {
                "It was to make these, which the backend's state may or may not have"
            }
            _ => "The state lacks these",
        };
        let row = |resource: &Missing| {
            let known = match resource.evidence {
                Evidence::Made => "made",
                Evidence::Begun => "begun; it may exist",
                Evidence::Planned => "planned, maybe begun",
            };
            [resource.address.clone(), known.into(), or_dash(resource.id.as_ref())]
        };
        let shown = missing.partition_point(|resource| resource.evidence < Evidence::Planned)
            + PLANNED_SHOWN;
        let table =
            ui::table(["RESOURCE", "STATUS", "ID"], missing.iter().take(shown).map(row), "");
        let rest = missing.len().checked_sub(shown).filter(|&rest| rest > 0);
        format!(
            "{title}:\n{table}{}",
            rest.map(|rest| format!("and {rest} more that were planned and may have begun\n"))
                .unwrap_or_default()
        )
    }
}
