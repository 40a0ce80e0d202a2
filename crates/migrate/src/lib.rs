//! Copies an organization from HCP Terraform or Terraform Enterprise into a team.
//!
//! Nothing is kept between runs. Each run compares the two sides and copies what is missing, so a
//! run that was stopped goes on when it is started again.

mod hcp;
mod links;
mod modules;
mod states;
mod variables;
mod workspaces;

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde::Serialize;
use tfleet_api_types::{SetView, WorkspaceView};
use tfleet_client::Client;
use tfleet_types::{Problem, Result, Role, Secret, TeamName, WorkspaceGlob, WorkspaceName};

pub use hcp::Hcp;
pub use workspaces::SourceWorkspace;

const SIDE_BY_SIDE: usize = 8;

pub struct Options {
    /// Defaults to the name of the caller's team.
    pub organization: Option<TeamName>,
    /// Empty selects every workspace.
    pub workspaces: Vec<WorkspaceGlob>,
    pub dry_run: bool,
    /// Lock each workspace at the source before its state is copied, and leave it locked.
    pub cut_over: bool,
    /// The values of sensitive variables, by the keys in [`Report::missing_secrets`].
    pub secrets: BTreeMap<String, Secret>,
}

/// What a run copied, or in a dry run would copy.
#[derive(Default, Serialize)]
pub struct Report {
    pub workspaces: usize,
    pub state_versions: usize,
    pub variables: usize,
    pub module_versions: usize,
    /// The sensitive variables that have no value here. Their source never gives one back.
    pub missing_secrets: BTreeSet<String>,
    /// What differs from the source, and may need a person.
    pub notes: BTreeSet<String>,
    /// What could not be copied, with the cause.
    pub failures: BTreeMap<String, Problem>,
}

pub struct Migration<'a> {
    source: &'a Hcp,
    client: &'a Client,
    options: Options,
    team: TeamName,
    organization: TeamName,
    /// Every workspace of the organization.
    all: Vec<SourceWorkspace>,
    /// What the team had when the run began.
    existing: BTreeMap<WorkspaceName, WorkspaceView>,
    existing_sets: BTreeMap<String, SetView>,
    report: Mutex<Report>,
    /// The keys of every sensitive variable that the source has.
    secret_keys: Mutex<BTreeSet<String>>,
}

impl<'a> Migration<'a> {
    pub async fn survey(source: &'a Hcp, client: &'a Client, options: Options) -> Result<Self> {
        let caller = client.caller().await?;
        caller.require(Role::Admin, "import an organization")?;
        let (team, organization) =
            (caller.team.clone(), options.organization.clone().unwrap_or(caller.team));
        let (all, existing, sets) = tokio::try_join!(
            SourceWorkspace::list(source, &organization),
            client.workspaces(),
            client.variable_sets(&team, None)
        )?;
        let existing = existing.into_iter().map(|it| (it.name.clone(), it)).collect();
        let existing_sets = sets.into_iter().map(|set| (set.owner.to_string(), set)).collect();
        let this = Self {
            source,
            client,
            options,
            team,
            organization,
            all,
            existing,
            existing_sets,
            report: Mutex::default(),
            secret_keys: Mutex::default(),
        };
        if let Some(glob) =
            this.options.workspaces.iter().find(|glob| !this.all.iter().any(|it| it.matches(glob)))
        {
            return Err(Problem::not_found(format!(
                "no workspace of `{}` matches `{glob}`",
                this.organization
            )));
        }
        if !this.organization.as_str().eq_ignore_ascii_case(this.team.as_str()) {
            this.note(format!(
                "`cloud` blocks and module sources say `{}`, and must now say `{}`, the team's name",
                this.organization, this.team
            ));
        }
        Ok(this)
    }

    /// The workspaces that this run copies.
    pub fn chosen(&self) -> impl Iterator<Item = &SourceWorkspace> {
        let globs = &self.options.workspaces;
        self.all
            .iter()
            .filter(move |it| globs.is_empty() || globs.iter().any(|glob| it.matches(glob)))
    }

    /// Calls `on_done` after each workspace. One that fails does not stop the others.
    pub async fn run(&self, on_done: impl Fn()) -> Result<Report> {
        // Every workspace exists, closed to jobs, before any is filled. So none starts from an empty
        // state if the run is stopped, and a grant can name any of them.
        stream::iter(self.chosen())
            .map(|it| self.create(it))
            .buffer_unordered(SIDE_BY_SIDE)
            .try_collect::<()>()
            .await?;
        let (sets, links) = (self.copy_sets().await?, self.links().await?);
        let copy = async |workspace: &SourceWorkspace| {
            let copied =
                self.copy_workspace(workspace, &sets, links.get(&workspace.resource.id)).await;
            self.unless_failed(format!("workspace {}", workspace.name()), copied);
            on_done();
        };
        stream::iter(self.chosen()).for_each_concurrent(SIDE_BY_SIDE, copy).await;
        self.copy_modules().await?;
        self.note_unknown_secrets();
        Ok(std::mem::take(&mut self.report.lock()))
    }

    fn note(&self, note: String) {
        self.report.lock().notes.insert(note);
    }

    fn unless_failed(&self, what: String, result: Result<()>) {
        self.report.lock().failures.extend(result.err().map(|problem| (what, problem)));
    }

    /// Runs a call that changes something, unless this is a dry run.
    async fn write<T>(&self, call: impl Future<Output = Result<T>>) -> Result<()> {
        if self.options.dry_run { Ok(()) } else { call.await.map(drop) }
    }
}
