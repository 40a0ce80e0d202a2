//! The workspace record.

use crate::ArtifactRef;
use crate::BreakGlass;
use crate::ClientLock;
use crate::Override;
use crate::Principal;
use crate::Role;
use crate::WorkspaceSettings;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    BackendState, CliWorkspace, DeadLockOwner, Digest, EngineKind, JobId, Layout, Problem,
    RelativePath, RepositoryName, RootId, StateVersion, TeamName, TemplateName, Timestamp,
    WorkspaceId, WorkspaceKey, WorkspaceName, WorkspaceRef,
};

/// How many pushed states a workspace remembers, to recognise their files when left in a root.
const REMEMBERED_PUSHES: usize = 16;

/// One root with one state.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Workspace {
    pub team: TeamName,
    pub name: WorkspaceName,
    /// Absent in records of format 1; see [`Workspace::id`].
    #[serde(default)]
    pub id: Option<WorkspaceId>,
    pub created_at: Timestamp,
    /// Fixed by the first job.
    pub cli_workspace: Option<CliWorkspace>,
    pub binding: Option<Binding>,
    /// The root that the workspace was last applied from or is bound to, or else its first job's
    /// root.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root: Option<RootId>,
    /// Jobs on `root` that name no workspace run here, also after a rename or a move.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_default: bool,
    /// `workspace bind` chose `root`, so no job may change `root`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub bound_by_admin: bool,
    /// The root's first few resources and module calls, to recognise the root after a move.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub addresses: Vec<String>,
    /// The workspace only runs a repository's discover jobs, and is hidden from lists.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub internal: bool,
    /// If set, the workspace accepts only this template's jobs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub template: Option<TemplateName>,
    /// The workspace is hidden from lists, and its name is free. Its jobs and state versions are
    /// kept.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub deleted: bool,
    /// Where runners put the root. The path stays the same, so that `abspath()` causes no diff.
    pub root_path: Option<RelativePath>,
    /// The engine of the last apply.
    pub engine: Option<EngineKind>,
    /// The user's own backend, as of the last apply; none for managed state.
    pub backend: Option<String>,
    /// What a job last found in the user's own backend.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub backend_state: Option<BackendState>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub applied: Option<Applied>,
    /// Advances whenever the state may have changed. A plan from another generation is stale.
    pub generation: u64,
    /// How many changes have ever joined the workspace's queue.
    pub changes: u64,
    /// How many of the workspace's jobs have not ended.
    pub open_jobs: u32,
    /// How many of the open jobs are plans.
    pub open_plans: u32,
    /// How many of the open jobs are applies that wait for approval, outside the queue.
    #[serde(default)]
    pub unapproved: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub break_glass: Option<BreakGlass>,
    /// How often the workspace was deleted. The next user of its name gets the same id.
    #[serde(default)]
    pub deletions: u32,
    /// The change at the head of the workspace's queue.
    pub holder: Option<Holder>,
    /// A lock holds the workspace in place of a job, so changes queue behind it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lock: Option<ClientLock>,
    #[serde(default, skip_serializing_if = "WorkspaceSettings::is_default")]
    pub settings: WorkspaceSettings,
    /// Rises whenever a plan has to wait for a change, and is reset to zero once no plan waits.
    pub parked_plans: u32,
    /// Something has changed that a parked plan or a waiting apply may need, and the scale-up function has
    /// not yet checked them.
    pub unblocked: bool,
    /// An interrupted apply, which may have created resources that are missing from the state.
    pub interrupted: Option<JobId>,
    /// The latest job that may have left the backend locked.
    pub dead_locker: Option<DeadLockOwner>,
    pub state: Option<StoredState>,
    pub state_versions: u64,
    pub pushed: Vec<Digest>,
    /// Rises with each change that features must hear of.
    #[serde(default)]
    pub revision: u64,
    /// The reporter has not yet told the features of this revision.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_unreported: bool,
    /// From the last plan that was applied, or that found the configuration already applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub root_summary: Option<ArtifactRef>,
    /// The serial and the summary of the current state, if a job has made one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub state_summary: Option<(u64, ArtifactRef)>,
}

/// The last job that was permitted to apply a root, however the job ended.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Applied {
    pub job: JobId,
    /// The job whose saved plan was applied.
    pub plan: Option<JobId>,
    /// The job under whose id the apply's inputs are stored.
    pub inputs_of: Option<JobId>,
    /// Someone has changed the state since the apply, and the configuration may not match it yet.
    pub edited_since: bool,
    /// The apply failed, was canceled or was lost, so only some of its changes may have been made.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_failed: bool,
}

/// Ties a workspace to a repository: only this directory of the repository's commits may be
/// applied.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Binding {
    pub repository: RepositoryName,
    pub dir: RelativePath,
}

/// The change at the head of a workspace's queue.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Holder {
    pub job: JobId,
    #[serde(rename = "turn")]
    pub phase: HolderPhase,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HolderPhase {
    /// The change has no runner yet, so plans go ahead.
    Waiting,
    Running,
    Applying,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredState {
    pub workspace: WorkspaceKey,
    pub blob: String,
    pub about: StateVersion,
}

impl Workspace {
    pub fn new(key: WorkspaceKey, name: WorkspaceName, now: Timestamp) -> Self {
        Self {
            team: key.team,
            name,
            id: Some(key.id),
            root: None,
            is_default: false,
            bound_by_admin: false,
            addresses: Vec::new(),
            internal: false,
            backend_state: None,
            created_at: now,
            cli_workspace: None,
            binding: None,
            template: None,
            deleted: false,
            root_path: None,
            engine: None,
            backend: None,
            applied: None,
            generation: 0,
            changes: 0,
            open_jobs: 0,
            open_plans: 0,
            unapproved: 0,
            break_glass: None,
            deletions: 0,
            holder: None,
            lock: None,
            settings: WorkspaceSettings::default(),
            parked_plans: 0,
            unblocked: false,
            interrupted: None,
            dead_locker: None,
            state: None,
            state_versions: 0,
            pushed: Vec::new(),
            revision: 0,
            is_unreported: false,
            root_summary: None,
            state_summary: None,
        }
    }

    pub fn reference(&self) -> WorkspaceRef {
        WorkspaceRef { team: self.team.clone(), name: self.name.clone() }
    }

    pub fn id(&self) -> WorkspaceId {
        self.id.clone().unwrap_or_else(|| (&self.name).into())
    }

    pub fn key(&self) -> WorkspaceKey {
        WorkspaceKey { team: self.team.clone(), id: self.id() }
    }

    /// The name by which someone in `team` knows the workspace.
    pub fn name_for(&self, team: &TeamName) -> String {
        if self.team == *team {
            self.name.to_string()
        } else {
            format!("{}/{}", self.team, self.name)
        }
    }

    /// Whether an admin has let the jobs of `reader` read the outputs.
    pub fn grants(&self, reader: &WorkspaceKey) -> bool {
        self.settings.output_readers.contains(reader)
            || self.settings.shares_outputs_with_team && reader.team == self.team
    }

    /// An id that no other workspace has or had, even one with the same name.
    pub fn unique_id(&self) -> String {
        Digest::of(format!("{}\0{}\0{}", self.team, self.id(), self.deletions)).as_str()[..12]
            .to_owned()
    }

    /// The reason that `who` gave, while the glass is broken for them.
    pub fn glass_broken_by(&self, who: &Principal, now: Timestamp) -> Option<&Override> {
        let glass =
            self.break_glass.as_ref().filter(|it| now < it.until && who.role == Role::Admin)?;
        Some(&glass.cause).filter(|it| it.by == who.name)
    }

    pub fn has_state(&self) -> bool {
        self.state.is_some() || self.backend.is_some()
    }

    pub fn may_hold_resources(&self) -> bool {
        // No lineage does not prove an empty backend: an apply that never reported may have written
        // one.
        let is_empty = |found: &BackendState| found.resources == 0 && found.lineage.is_some();
        self.interrupted.is_some()
            || match (&self.backend, &self.state) {
                (Some(_), _) => !self.backend_state.as_ref().is_some_and(is_empty),
                (None, state) => state.iter().any(|it| it.about.header.may_hold_resources()),
            }
    }

    /// Whether the workspace's current or first name is the default name of `root`.
    pub fn is_named_after(&self, root: &RootId) -> bool {
        let name = root.default_name();
        self.name == name || self.id() == (&name).into()
    }

    /// The workspace's current root, if that is a different directory in the same repository as
    /// `root`.
    pub fn moved_from(&self, root: &RootId) -> Option<&RootId> {
        let is_elsewhere = |now: &&RootId| now.repository == root.repository && now.dir != root.dir;
        self.root.as_ref().filter(is_elsewhere).filter(|_| self.has_state() || self.bound_by_admin)
    }

    /// Records the root that the resources come from. A default workspace stays the default when
    /// its root moves.
    pub fn set_root(&mut self, root: &RootId) {
        let stays = self.is_default && self.has_state();
        if self.bound_by_admin || stays && self.root.iter().any(|old| old.has_dir_of(root)) {
            return;
        }
        self.is_default = stays || self.is_named_after(root);
        self.root = Some(root.clone());
    }

    /// Whether `job` is needed to run the last apply again.
    pub fn depends_on_job(&self, job: &JobId) -> bool {
        self.applied.as_ref().is_some_and(|it| {
            [Some(&it.job), it.plan.as_ref(), it.inputs_of.as_ref()].contains(&Some(job))
        })
    }

    pub fn running_change(&self) -> Option<&JobId> {
        self.holder_at(HolderPhase::Running)
    }

    /// The job that holds the workspace, if it has reached `phase`.
    pub fn holder_at(&self, phase: HolderPhase) -> Option<&JobId> {
        self.holder.as_ref().filter(|holder| holder.phase >= phase).map(|holder| &holder.job)
    }

    /// Whether a parked plan may run. A plan that arrived after the change that now holds the
    /// workspace would only be parked again.
    pub fn may_unpark(&self, plan: &JobId) -> bool {
        self.holder.as_ref().is_none_or(|holder| *plan < holder.job)
    }

    pub fn is_held(&self) -> bool {
        self.holder.is_some() || self.lock.is_some()
    }

    /// The engine that the next job runs if it names none, and if the workspace has a preference.
    pub fn preferred_engine(&self) -> Option<EngineKind> {
        self.engine.or(self.settings.engine)
    }

    pub fn is_held_by(&self, job: &JobId) -> bool {
        self.holder.as_ref().is_some_and(|holder| holder.job == *job)
    }

    /// Whether no apply or state push has touched the workspace, and no change is queued.
    pub fn is_blank(&self) -> bool {
        self.generation == 0 && !self.is_held()
    }

    /// Refuses changes until someone has looked at an interrupted apply.
    pub fn check_not_interrupted(&self) -> Result<(), Problem> {
        let Some(job) = &self.interrupted else { return Ok(()) };
        Err(Problem::conflict(format!(
            "workspace `{}` takes no applies: {job} was cut off, and may have made resources that \
             the state lacks",
            self.name
        ))
        .hint(format!("see what happened with `tfleet workspace recover {}`", self.name)))
    }

    /// Places a job's files so that the root has the same path as in earlier jobs, if possible.
    pub fn lay_out(&mut self, location: &RelativePath, dir: &RelativePath) -> Layout {
        let kept = self.root_path.as_ref().and_then(|root| root.strip_suffix(dir));
        let layout = Layout { tree: kept.unwrap_or_else(|| location.clone()), dir: dir.clone() };
        self.root_path.get_or_insert_with(|| layout.root());
        layout
    }

    /// Gives a new state its version number, and makes it current unless it is set aside.
    pub fn add_state(&mut self, blob: String, mut about: StateVersion) -> StoredState {
        self.state_versions += 1;
        about.version = self.state_versions;
        let stored = StoredState { workspace: self.key(), blob, about };
        if !stored.about.aside {
            self.state = Some(stored.clone());
            self.generation += 1;
            self.deleted = false;
            if stored.about.job.is_none() {
                self.note_edit();
                self.state_summary = None;
                self.note_change();
            }
        }
        stored
    }

    /// Has the reporter tell the features that the state, the root or the settings have changed.
    pub fn note_change(&mut self) {
        self.revision += 1;
        self.is_unreported = true;
        self.unblocked |= self.unapproved > 0;
    }

    pub fn note_edit(&mut self) {
        self.applied.iter_mut().for_each(|applied| applied.edited_since = true);
    }

    /// As [`Job::name_in_rules`](crate::Job::name_in_rules).
    pub fn name_in_rules(&self) -> WorkspaceName {
        self.template.as_ref().map_or_else(|| self.name.clone(), TemplateName::workspace)
    }

    pub fn check_not_importing(&self) -> Result<(), Problem> {
        if !self.settings.importing {
            return Ok(());
        }
        Err(Problem::conflict(format!("the import of workspace `{}` has not finished", self.name))
            .hint("run `tfleet migrate hcp` again; it goes on where it stopped"))
    }

    /// Refuses a workspace whose managed state is not, or not yet, its real state.
    pub fn check_state_is_here(&self) -> Result<(), Problem> {
        self.check_not_importing()?;
        let Self { name, backend: Some(backend), .. } = self else { return Ok(()) };
        Err(Problem::conflict(format!(
            "workspace `{name}` keeps its state in its {backend} backend"
        )))
    }

    pub fn check_not_locked(&self) -> Result<(), Problem> {
        let Self { name, lock: Some(lock), .. } = self else { return Ok(()) };
        Err(Problem::conflict(format!("workspace `{name}` is {lock}"))
            .hint(format!("if that engine has stopped, run `tfleet workspace unlock {name}`")))
    }

    pub fn check_not_held(&self) -> Result<(), Problem> {
        self.check_not_locked()?;
        let Some(Holder { job, .. }) = &self.holder else { return Ok(()) };
        Err(Problem::conflict(format!("{job} holds workspace `{}`", self.name))
            .hint(format!("see `tfleet job show {job}`")))
    }

    /// Marks the workspace as deleted and resets it, so that the next user of its name starts
    /// afresh.
    pub fn delete(&mut self) -> Result<(), Problem> {
        self.check_not_held()?;
        *self = Self {
            deleted: true,
            generation: self.generation + 1,
            changes: self.changes,
            open_jobs: self.open_jobs,
            open_plans: self.open_plans,
            unapproved: self.unapproved,
            deletions: self.deletions + 1,
            parked_plans: self.parked_plans,
            unblocked: self.unblocked,
            state_versions: self.state_versions,
            revision: self.revision,
            ..Self::new(self.key(), self.name.clone(), self.created_at)
        };
        self.note_change();
        Ok(())
    }

    pub fn remember_push(&mut self, digest: &Digest) {
        self.pushed.retain(|known| known != digest);
        self.pushed.insert(0, digest.clone());
        self.pushed.truncate(REMEMBERED_PUSHES);
    }
}

/// A workspace's state at the time that the runner claimed the job.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct StateContext {
    pub generation: u64,
    pub managed: Option<StateVersion>,
    /// The user's own backend, as of the last apply.
    pub backend: Option<String>,
    /// Hashes of recently pushed states. A state file in the root is allowed if it matches one.
    pub pushed: Vec<Digest>,
    pub dead_locker: Option<DeadLockOwner>,
    /// The serial of the state that the server has a summary of.
    pub summarized_serial: Option<u64>,
}
