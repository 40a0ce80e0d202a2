//! Chooses the workspace for a root module's jobs, and stops a job from starting with an empty
//! state when another workspace has that root's resources.

use serde::{Deserialize, Serialize};
use tfleet_api_types::{RootHolder, RootQuery, RootView};
use tfleet_decisions::AdmissionRequest;
use tfleet_ports::{Key, MAX_KEY_BYTES, Query};
use tfleet_types::Source;
use tfleet_types::{
    CliWorkspace, Digest, Job, Principal, Problem, ProblemCode, RelativePath, RootId, TeamName,
    Workspace, WorkspaceId, WorkspaceKey, WorkspaceName, WorkspaceRef, repository_basename,
};

use crate::identity::tokens::JobAccess;
use crate::storage::db::{Core, Record, Stored};
use crate::workspaces::names::WorkspaceLookup;
use crate::{Result, Workspaces};

/// An index entry's sort key is this tuple as JSON, so a repository or directory is a key prefix.
type Place = (String, RelativePath, CliWorkspace, WorkspaceId);

fn partition(team: &TeamName) -> String {
    format!("roots#{team}")
}

/// The start of the sort keys whose first parts are `parts`.
fn prefix(parts: &[&str]) -> String {
    let quoted = parts.iter().map(|&part| serde_json::Value::from(part).to_string() + ",");
    format!("[{}", quoted.collect::<String>())
}

/// The by-root index entries of a workspace. It has none unless it has a state or an admin bound
/// it.
pub(crate) fn indexes(workspace: &Workspace) -> Vec<Key> {
    let is_found = workspace.has_state() || workspace.bound_by_admin;
    let Some(root) = workspace.root.as_ref().filter(|_| is_found) else { return Vec::new() };
    let place = (&root.repository, &root.dir, &root.cli_workspace, workspace.id());
    let sort = serde_json::json!(place).to_string();
    let by_root = (sort.len() <= MAX_KEY_BYTES).then(|| Key::new(partition(&workspace.team), sort));
    // Two commits cannot both create this key, so a root is never bound twice.
    let bound = workspace.bound_by_admin.then(|| {
        let root = Digest::of(serde_json::json!(root).to_string());
        Key::new(format!("bound#{}", workspace.team), root.as_str())
    });
    by_root.into_iter().chain(bound).collect()
}

/// A repository whose workspaces all have their roots recorded.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct IndexedRepository(TeamName, Digest);

impl Record for IndexedRepository {
    type Owner = Core;
    type Id = Self;

    fn id(&self) -> Self {
        self.clone()
    }

    fn key(Self(team, repository): &Self) -> Key {
        Key::new(format!("repositories#{team}"), repository.as_str())
    }
}

impl Workspaces {
    /// The workspace that a job on `root` runs in if it names none.
    pub(crate) async fn default_workspace(
        &self,
        team: &TeamName,
        root: &RootId,
    ) -> Result<WorkspaceLookup> {
        self.index_repository(team, &root.repository).await?;
        let name = root.default_name();
        let first_named = WorkspaceKey { team: team.clone(), id: (&name).into() };
        let mut here = self.workspaces_in(team, root).await?;
        here.retain(|workspace| workspace.root.as_ref() == Some(root));
        if let Some(bound) = here.iter().find(|workspace| workspace.bound_by_admin) {
            return Ok(bound.clone().into());
        }
        let named = self.named(&WorkspaceRef { team: team.clone(), name }).await?;
        if named.workspace.has_state() && named.workspace.moved_from(root).is_none() {
            return Ok(named);
        }
        here.retain(|workspace| workspace.is_default);
        if let [moved_here] = &here[..] {
            return Ok(moved_here.clone().into());
        }
        let renamed = self.db.get::<Workspace>(&first_named).await?.filter(|workspace| {
            workspace.name != named.workspace.name
                && !workspace.deleted
                && workspace.root.as_ref().is_none_or(|its| workspace.is_default && its == root)
        });
        Ok(renamed.map_or(named, WorkspaceLookup::from))
    }

    /// The name of the workspace that a job on `root` would run in.
    pub async fn workspace_of_root(&self, team: &TeamName, root: &RootId) -> Result<WorkspaceName> {
        let named = self.db.retrying(|| self.default_workspace(team, root)).await?;
        Ok(named.workspace.name)
    }

    /// The workspaces with the same repository, directory and CLI workspace as `root`.
    pub(crate) async fn workspaces_in(
        &self,
        team: &TeamName,
        root: &RootId,
    ) -> Result<Vec<Stored<Workspace>>> {
        let start = prefix(&[&root.repository, root.dir.as_str(), root.cli_workspace.as_str()]);
        if start.len() > MAX_KEY_BYTES {
            return Ok(Vec::new());
        }
        let query = Query::new(partition(team), usize::MAX).prefix(start);
        self.db.follow(self.db.entries::<Workspace>(&query).await?).await
    }

    /// The other roots in `root`'s repository that have a state. If `root` is known only by a local
    /// path, all such roots count, since moving a repository changes that path.
    async fn neighbours(&self, team: &TeamName, root: &RootId) -> Result<Vec<RootId>> {
        let starts = match root.local_path() {
            Some(_) => vec![prefix(&[""]), "[\"/".to_owned()],
            None => vec![prefix(&[&root.repository])],
        };
        let mut roots = Vec::new();
        for start in starts.into_iter().filter(|start| start.len() <= MAX_KEY_BYTES) {
            let query = Query::new(partition(team), usize::MAX).prefix(start);
            for entry in self.db.entries::<Workspace>(&query).await? {
                let (repository, dir, cli_workspace, _): Place = serde_json::from_str(&entry.sort)?;
                roots.push(RootId { repository, dir, cli_workspace, ..RootId::default() });
            }
        }
        roots.dedup();
        roots.retain(|other| !other.has_dir_of(root) || other.cli_workspace != root.cli_workspace);
        Ok(roots)
    }

    /// The directories of `repository` that have a state, each with its CLI workspaces: `default`,
    /// and those of the `cloud` workspaces that an admin has bound there.
    pub async fn bound_cli_workspaces(
        &self,
        team: &TeamName,
        repository: &str,
    ) -> Result<Vec<(RelativePath, CliWorkspace)>> {
        let query = Query::new(partition(team), usize::MAX).prefix(prefix(&[repository]));
        let (mut found, mut others) = (Vec::new(), Vec::new());
        for entry in self.db.entries::<Workspace>(&query).await? {
            match serde_json::from_str::<Place>(&entry.sort)? {
                (_, dir, cli_workspace, _) if cli_workspace.is_default() => {
                    found.push((dir, cli_workspace))
                }
                _ => others.push(entry),
            }
        }
        let bound = self
            .db
            .follow(others)
            .await?
            .into_iter()
            .filter(|it| it.bound_by_admin && it.settings.cloud);
        found.extend(
            bound.filter_map(|it| it.record.root).map(|root| (root.dir, root.cli_workspace)),
        );
        Ok(found)
    }

    pub async fn look_up_root(&self, principal: &Principal, query: &RootQuery) -> Result<RootView> {
        self.db.retrying(|| self.root_view(&principal.team, query)).await
    }

    /// A job may ask only about its own repository.
    pub async fn look_up_root_for_job(
        &self,
        access: &JobAccess,
        query: &RootQuery,
    ) -> Result<RootView> {
        let job = self.job_in_repository_of(access, &query.root).await?;
        let mut view = self.db.retrying(|| self.root_view(&job.team, query)).await?;
        view.neighbours.retain(|root| root.repository == query.root.repository);
        Ok(view)
    }

    pub(crate) async fn job_in_repository_of(
        &self,
        access: &JobAccess,
        root: &RootId,
    ) -> Result<Job> {
        let job = self.jobs().job(&access.job).await?.record;
        job.check_lease(access.epoch)?;
        if job.spec.root.as_ref().is_none_or(|own| own.repository != root.repository) {
            let message = "a job may look only at the roots of its own repository";
            return Err(Problem::new(ProblemCode::Forbidden, message).into());
        }
        Ok(job)
    }

    async fn root_view(&self, team: &TeamName, query: &RootQuery) -> Result<RootView> {
        let RootQuery { root, with_neighbours } = query;
        tfleet_types::limits::check_json("the root", root, tfleet_types::limits::ROOT_BYTES)?;
        let default = self.default_workspace(team, root).await?.workspace;
        let mut holders = self.workspaces_in(team, root).await?;
        holders.retain(|workspace| workspace.may_hold_resources());
        let holder = |Stored { record: workspace, .. }: Stored<Workspace>| RootHolder {
            is_default: workspace.id() == default.id(),
            is_bound: workspace.binding.is_some(),
            workspace: workspace.name,
            addresses: workspace.addresses,
        };
        Ok(RootView {
            has_state: default.has_state(),
            repository: self.config().repository_of(team, root).map(|it| it.name.clone()),
            holders: holders.into_iter().map(holder).collect(),
            neighbours: match with_neighbours {
                true => self.neighbours(team, root).await?,
                false => Vec::new(),
            },
            workspace: default.name,
        })
    }

    /// Finds the workspace for a request. Fails if the job would recreate existing resources.
    pub(crate) async fn workspace_for(
        &self,
        admission: &AdmissionRequest<'_>,
    ) -> Result<WorkspaceLookup> {
        let (team, request) = (&admission.authority.principal().team, admission.request);
        match (admission.plan, &request.workspace, request.root()) {
            (Some(plan), name, _) => self.workspace_of_plan(plan, name.as_ref()).await,
            (None, Some(name), root) => {
                let at = WorkspaceRef { team: team.clone(), name: name.clone() };
                let named = self.named(&at).await?;
                if admission.kind.template().is_none() && !named.workspace.has_state() {
                    self.check_not_renamed(&named, root.as_ref()).await?;
                }
                Ok(named)
            }
            (None, None, Some(root)) => {
                let named = self.default_workspace(team, &root).await?;
                let may_move = matches!(request.source, Source::Git(_));
                self.check_default(&named.workspace, &root, request.root_name.as_deref(), may_move)
                    .await?;
                Ok(named)
            }
            (None, None, None) => {
                Err(Problem::invalid("a job on an upload must name its workspace").into())
            }
        }
    }

    async fn workspace_of_plan(
        &self,
        plan: &Job,
        name: Option<&WorkspaceName>,
    ) -> Result<WorkspaceLookup> {
        let workspace = self.workspace_by_key(&plan.workspace_key()).await?;
        if let Some(name) = name.filter(|&name| *name != workspace.name) {
            let message =
                format!("{} is a plan for workspace `{}`, not `{name}`", plan.id, workspace.name);
            return Err(Problem::invalid(message).into());
        }
        if let Some(root) = plan.spec.root.as_ref().filter(|_| plan.spec.uses_default_workspace) {
            let now = self.default_workspace(&plan.team, root).await?.workspace;
            if now.id() != workspace.id() {
                let message = format!(
                    "the plan of {} is stale: its root is in workspace `{}` now",
                    plan.id, now.name
                );
                return Err(Problem::new(ProblemCode::Stale, message).hint("plan again").into());
            }
            self.check_default(&workspace, root, None, false).await?;
        }
        Ok(workspace.into())
    }

    /// Refuses the old name of a renamed workspace, which a script may still be using.
    pub(crate) async fn check_not_renamed(
        &self,
        named: &WorkspaceLookup,
        root: Option<&RootId>,
    ) -> Result<()> {
        let is_same_root = |other: &Workspace| match (&other.root, root) {
            (Some(its), Some(root)) => its.has_dir_of(root),
            _ => true,
        };
        let former = self.former_holder(named).await?;
        let Some(former) = former.filter(|it| it.may_hold_resources() && is_same_root(it)) else {
            return Ok(());
        };
        let (old, new) = (&named.workspace.name, &former.name);
        Err(Problem::conflict(format!("workspace `{old}` was renamed to `{new}`"))
            .hint(format!(
                "go on with --workspace {new}; `tfleet workspace delete {old}` frees the old name \
                 for an empty state"
            ))
            .into())
    }

    /// Refuses the default workspace of `root` if another workspace has the root's resources.
    /// With `may_move`, the root may have a `cloud` block that names that other workspace. Only the
    /// runner will see the block, and asks again then.
    pub(crate) async fn check_default(
        &self,
        default: &Workspace,
        root: &RootId,
        root_name: Option<&str>,
        may_move: bool,
    ) -> Result<()> {
        let name = &default.name;
        if let Some(now) = default.moved_from(root) {
            return Err(Problem::conflict(format!(
                "workspace `{name}` has moved from `{root}` to `{now}`"
            ))
            .hint(format!(
                "update your branch to include the commit that moved the root; if `{root}` is a new root, free the name with \
                 `tfleet workspace rename {name} NEW`"
            ))
            .into());
        }
        if default.has_state() || default.bound_by_admin {
            return Ok(());
        }
        let mut others: Vec<_> = self
            .workspaces_in(&default.team, root)
            .await?
            .into_iter()
            .map(|it| it.record)
            .collect();
        others.retain(|it| it.root.as_ref() == Some(root));
        others.extend(self.named_like(&default.team, root, root_name).await?);
        others.retain(|other| other.may_hold_resources() && other.id() != default.id());
        others.retain(|other| !(may_move && other.settings.cloud));
        let mut names: Vec<_> = others.iter().map(|other| &other.name).collect();
        names.sort();
        names.dedup();
        let Some(&first) = names.first() else { return Ok(()) };
        let all: Vec<_> = names.iter().take(10).map(|name| format!("`{name}`")).collect();
        let repository = self.config().repository_of(&default.team, root);
        let settle = match repository {
            Some(repository) => format!(
                "an admin's `{}` sends the root's jobs and pull requests there; ",
                root.bind_command(first, &repository.name)
            ),
            None => String::new(),
        };
        Err(Problem::conflict(format!(
            "`{root}` would start from an empty state in `{name}`, but workspace {} has its \
             resources",
            all.join(" or ")
        ))
        .hint(format!(
            "{settle}go on with --workspace {first}, or start afresh with --workspace {name}"
        ))
        .into())
    }

    /// The workspaces that someone may have pushed the state of `root` to, going by their names.
    async fn named_like(
        &self,
        team: &TeamName,
        root: &RootId,
        root_name: Option<&str>,
    ) -> Result<Vec<Workspace>> {
        let dir = root.dir.as_str();
        let by_dir = [dir.replace('/', "-"), dir.rsplit('/').next().unwrap_or(dir).to_owned()];
        let by_dir = by_dir.iter().filter(|_| root.cli_workspace.is_default());
        let names = root_name.map(|name| (name, true)).into_iter();
        let mut found = Vec::new();
        for (name, is_given) in names.chain(by_dir.map(|name| (name.as_str(), false))) {
            let Ok(name) = name.parse() else { continue };
            let workspace = self.named(&WorkspaceRef { team: team.clone(), name }).await?.workspace;
            // The workspace may have been used from a clone with no `origin`, whose root is a local
            // path.
            let may_be_ours = |its: &RootId| is_given && its.local_path().is_some();
            if workspace.template.is_none() && workspace.root.as_ref().is_none_or(may_be_ours) {
                found.push(workspace);
            }
        }
        Ok(found)
    }

    /// Records the roots of workspaces that were stored without one, or whose bound repository has
    /// a new URL. Runs once per repository.
    async fn index_repository(&self, team: &TeamName, repository: &str) -> Result<()> {
        let indexed = IndexedRepository(team.clone(), Digest::of(repository));
        if self.db.get::<IndexedRepository>(&indexed).await?.is_some() {
            return Ok(());
        }
        for workspace in self.all_workspaces(team).await? {
            if self.root_within(repository, &workspace).is_none() {
                continue;
            }
            let record_root = |workspace: &mut Option<Workspace>| {
                if let Some(workspace) = workspace
                    && let Some(root) = self.root_within(repository, workspace)
                {
                    workspace.is_default |= workspace.is_named_after(&root);
                    workspace.root = Some(root);
                }
                Ok(())
            };
            self.db.edit(&workspace.key(), record_root).await?;
        }
        let note = |stored: &mut Option<IndexedRepository>| {
            *stored = Some(indexed.clone());
            Ok(())
        };
        self.db.edit(&indexed, note).await
    }

    /// The root in `repository` that should be recorded for `workspace`, if it is missing or
    /// outdated.
    fn root_within(&self, repository: &str, workspace: &Workspace) -> Option<RootId> {
        let bound = workspace.binding.as_ref().filter(|_| workspace.template.is_none());
        let url = bound.and_then(|it| self.config().repository(&it.repository)).map(|it| &it.url);
        let is_bound_here = url.is_some_and(|url| url.identity() == repository);
        let repository = repository.to_owned();
        if let Some(root) = &workspace.root {
            let has_old_url = is_bound_here && root.repository != repository;
            return has_old_url.then(|| RootId { repository, ..root.clone() });
        }
        // A runner's path for a root is its repository's name and then its directory.
        let path = workspace.root_path.as_ref().filter(|_| workspace.template.is_none())?;
        let dir = match bound {
            Some(binding) => Some(binding.dir.clone()).filter(|_| is_bound_here)?,
            None if repository.is_empty() => path.clone(),
            None => {
                let (first, rest) = path.as_str().split_once('/').unwrap_or((path.as_str(), ""));
                rest.parse().ok().filter(|_| first == repository_basename(&repository))?
            }
        };
        let cli_workspace = workspace.cli_workspace.clone()?;
        let root = RootId { repository, dir, cli_workspace, ..RootId::default() };
        // Unless the workspace is named after the root, this may be a wrong guess: its own backend
        // may use backend files, or its path may be in a repository. Its next job records the root.
        let is_clear = workspace.backend.is_none() && !root.repository.is_empty();
        (workspace.has_state() && (is_clear || workspace.is_named_after(&root))).then_some(root)
    }
}
