//! Rebuilds workspace records in a new or restored store, from the states that survived on disk.
//!
//! Nothing else may use the store meanwhile. No blob is changed.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::Serialize;
use tfleet_decisions::ParsedState;
use tfleet_ports::Item;
use tfleet_types::{
    Digest, HolderPhase, JobId, JobRef, LogLine, StateKind, StateVersion, StoredState, TeamName,
    Workspace, WorkspaceId, WorkspaceName, WorkspaceRef,
};

use crate::storage::blob_keys;
use crate::storage::db::{Core, Record, Tx, records_in};
use crate::storage::records::Team;
use crate::{Error, Result, Storage};

/// The prefixes of the partitions that record which workspace each state belongs to.
pub const STATE_RECORDS: &[&str] = &["workspace#", "name#", "states#"];

#[derive(Debug, Serialize)]
pub struct RecoveredWorkspace {
    team: TeamName,
    workspace: WorkspaceName,
    /// Null where the state is in the root's own backend.
    state: Option<StateVersion>,
    /// Whether an apply was running or had been interrupted, so that the state may lack resources.
    was_applying: bool,
}

impl fmt::Display for RecoveredWorkspace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}: ", self.team, self.workspace)?;
        match self.state.as_ref().map(|state| (state.header.resources, state.header.serial)) {
            Some((Some(1), serial)) => write!(f, "1 resource, serial {serial}")?,
            Some((Some(count), serial)) => write!(f, "{count} resources, serial {serial}")?,
            Some((None, serial)) => write!(f, "encrypted, serial {serial}")?,
            None => write!(f, "in its own backend")?,
        }
        f.write_str(if self.was_applying { "; its last apply did not end" } else { "" })
    }
}

/// A state blob that no record points to: its record is not among the copies, or it dates from
/// storage format 1, which kept no copies.
struct Orphan {
    team: TeamName,
    /// The workspace's name, as found in the job's log.
    name: Option<WorkspaceName>,
    state: ParsedState,
}

type Workspaces = BTreeMap<(TeamName, WorkspaceId), Workspace>;

/// Returns `copy` with the job-related fields of `stored`, since the copy's jobs may not be in this
/// store.
fn merge(copy: &Workspace, stored: &Workspace) -> Workspace {
    let Workspace { changes, open_jobs, open_plans, parked_plans, unblocked, .. } = *stored;
    let is_same_state = copy.state == stored.state && copy.applied == stored.applied;
    Workspace {
        changes,
        open_jobs,
        open_plans,
        parked_plans,
        unblocked,
        holder: stored.holder.clone(),
        interrupted: stored.interrupted.clone(),
        template: stored.template.clone(),
        // If the state has changed, forget the last apply, or a drift check would restore older
        // code.
        applied: stored.applied.clone().filter(|_| is_same_state),
        generation: copy.generation.max(stored.generation),
        ..copy.clone()
    }
}

fn lineage(workspace: &Workspace) -> Option<&String> {
    workspace.state.as_ref().map(|state| &state.about.header.lineage)
}

impl Storage {
    /// `copies` are the last known copies of the [`STATE_RECORDS`]. Returns the workspaces whose
    /// states the store did not have.
    pub async fn recover_workspaces(&self, copies: &[Item]) -> Result<Vec<RecoveredWorkspace>> {
        let before = self.listed_workspaces().await?;
        self.take_copies(copies).await?;
        let (recorded, mut seen) = (self.listed_workspaces().await?, BTreeSet::new());
        seen.extend(records_in::<StoredState>(copies, "states#").map(|it| it.about.digest));
        for workspace in recorded.values() {
            seen.extend(
                self.states().versions_of(workspace).await?.into_iter().map(|it| it.about.digest),
            );
        }
        for orphan in self.orphans(seen).await? {
            self.adopt_orphan(orphan, &recorded).await?;
        }

        let applying: Vec<_> = records_in::<Workspace>(copies, "workspace#")
            .filter(|it| {
                it.interrupted.is_some()
                    || it.holder.iter().any(|it| it.phase == HolderPhase::Applying)
            })
            .map(|it| it.key())
            .collect();
        let mut recovered = Vec::new();
        for (id, now) in self.listed_workspaces().await? {
            let is_as_before =
                |old: &Workspace| old.state == now.state && old.backend == now.backend;
            if now.has_state() && !before.get(&id).is_some_and(is_as_before) {
                recovered.push(RecoveredWorkspace {
                    was_applying: applying.contains(&now.key()),
                    state: now.state.filter(|_| now.backend.is_none()).map(|state| state.about),
                    team: now.team,
                    workspace: now.name,
                });
            }
        }
        Ok(recovered)
    }

    async fn listed_workspaces(&self) -> Result<Workspaces> {
        let mut all = Workspaces::new();
        for team in self.identity().teams().await? {
            let of_team = self.workspaces().all_workspaces(&team).await?;
            all.extend(of_team.into_iter().map(|it| ((team.clone(), Workspace::id(&it)), it)));
        }
        Ok(all)
    }

    /// Writes `record`, replacing any record with the same id.
    pub(crate) async fn overwrite<R: Record<Owner = Core>>(&self, record: &R) -> Result<()> {
        self.db.change(self.db.get(&record.id()).await?.as_ref(), Some(record)).await
    }

    async fn keep_team(&self, name: &TeamName) -> Result<()> {
        match *name == TeamName::default() {
            true => Ok(()),
            false => self.overwrite(&Team { name: name.clone() }).await,
        }
    }

    async fn take_copies(&self, copies: &[Item]) -> Result<()> {
        let mut merged = Vec::new();
        for copy in records_in::<Workspace>(copies, "workspace#") {
            match self.db.get::<Workspace>(&copy.key()).await? {
                Some(stored) if stored.state_versions > copy.state_versions => {}
                Some(stored) => {
                    merged.push(merge(&copy, &stored));
                    // Delete all before recreating any, since two workspaces may have swapped names
                    // or roots.
                    self.db.change(Some(&stored), None).await?;
                }
                None if copy.state_versions > 0 || copy.has_state() || copy.bound_by_admin => {
                    let blank = Workspace::new(copy.key(), copy.name.clone(), copy.created_at);
                    merged.push(merge(&copy, &blank));
                }
                None => {}
            }
        }
        for workspace in &merged {
            self.keep_team(&workspace.team).await?;
            self.db.change(None, Some(workspace)).await?;
        }
        for state in records_in::<StoredState>(copies, "states#") {
            if self.db.get::<StoredState>(&state.id()).await?.is_none() {
                self.db.change(None, Some(&state)).await?;
            }
        }
        self.workspaces().restore_names(copies).await
    }

    /// Lists orphaned states: first those whose workspace is named in a job's log, oldest first.
    async fn orphans(&self, mut seen: BTreeSet<Digest>) -> Result<Vec<Orphan>> {
        let mut orphans = Vec::new();
        for prefix in blob_keys::all_states()? {
            for key in self.ports.blobs.list(&prefix).await? {
                let Some((team, job)) = blob_keys::origin_of_state(&key) else { continue };
                if !key.digest().is_some_and(|digest| seen.insert(digest)) {
                    continue;
                }
                let mut state = match self
                    .states()
                    .read_and_parse(&key, StateKind::Restored, "restore")
                    .await
                {
                    Err(Error::Refused(problem)) => {
                        tracing::warn!("{key} is left out: {problem}");
                        continue;
                    }
                    state => state?,
                };
                let mut name = None;
                if let Some((id, epoch)) = job {
                    name = self.name_in_log(&team, &id, epoch).await?;
                    state.about.job = Some(id);
                }
                orphans.push(Orphan { team, name, state });
            }
        }
        orphans.sort_by_key(|Orphan { name, state, .. }| {
            (name.is_none(), name.as_ref().and(state.about.job.clone()), state.about.header.serial)
        });
        Ok(orphans)
    }

    /// Finds the workspace's name in the `State: managed` line that each job logs near its start.
    async fn name_in_log(
        &self,
        team: &TeamName,
        id: &JobId,
        epoch: u32,
    ) -> Result<Option<WorkspaceName>> {
        const FIRST_CHUNKS: u32 = 5;
        let (job, mut log) = (JobRef { team: team.clone(), id: id.clone() }, Vec::new());
        for chunk in 0..FIRST_CHUNKS {
            log.extend(self.read_log_chunk(&job, epoch, chunk).await?);
        }
        let lines = serde_json::Deserializer::from_slice(&log).into_iter::<LogLine>();
        Ok(lines.map_while(Result::ok).find_map(|line| {
            let (_, rest) = line.text.strip_prefix("State: managed")?.split_once(" workspace ")?;
            rest.split(' ').next()?.parse().ok()
        }))
    }

    /// Makes the orphan the current state if it is newer, and otherwise a non-current version.
    async fn adopt_orphan(&self, orphan: Orphan, recorded: &Workspaces) -> Result<()> {
        let name = self.workspace_of_orphan(&orphan, recorded).await?;
        let Orphan { team, state: ParsedState { blob, mut about }, .. } = orphan;
        self.keep_team(&team).await?;
        let named = self.workspaces().named(&WorkspaceRef { team, name }).await?;
        let mut workspace = named.workspace;
        // A deleted workspace is not listed but keeps its versions, so this may be one of them.
        if workspace.deleted
            && self
                .states()
                .versions_of(&workspace)
                .await?
                .iter()
                .any(|it| it.about.digest == about.digest)
        {
            return Ok(());
        }
        about.aside = workspace.backend.is_some()
            || workspace.state.as_ref().is_some_and(|StoredState { about: current, .. }| {
                match current.header.lineage == about.header.lineage {
                    true => about.header.serial <= current.header.serial,
                    false => current.job.is_none() || about.job <= current.job,
                }
            });
        workspace.applied.take_if(|_| !about.aside);
        let mut tx = Tx::default();
        tx.create(&workspace.add_state(blob, about))?;
        tx.change(named.stored.as_ref(), Some(&workspace))?;
        self.db.commit(tx).await
    }

    async fn workspace_of_orphan(
        &self,
        orphan: &Orphan,
        recorded: &Workspaces,
    ) -> Result<WorkspaceName> {
        let wanted = &orphan.state.about.header.lineage;
        let with_its_lineage = |all: &Workspaces| {
            let kin =
                all.values().filter(|it| it.team == orphan.team && lineage(it) == Some(wanted));
            // The workspace may have been renamed since its job ran.
            kin.max_by_key(|it| Some(&it.name) == orphan.name.as_ref()).map(|it| it.name.clone())
        };
        if let Some(name) = with_its_lineage(recorded).or_else(|| orphan.name.clone()) {
            return Ok(name);
        }
        let made_up = || format!("recovered-{}", &Digest::of(wanted).as_str()[..8]).parse();
        let name = with_its_lineage(&self.listed_workspaces().await?).map_or_else(made_up, Ok);
        name.map_err(|error| Error::Internal(error.to_string()))
    }
}
