//! Variable sets: how admins edit them, and which variables each job gets.

use std::collections::BTreeMap;
use tfleet_types::Operation;
use tfleet_types::Role;

use serde::{Deserialize, Serialize};
use tfleet_api_types::{
    Page, PageQuery, RemovalRequest, ResolvedVariables, SetRequest, SetView, VariableRequest,
    VariableView,
};
use tfleet_config::{Selector, Target};
use tfleet_ports::{Key, Query};
use tfleet_types::{
    AuditAction, Job, Owner, Principal, Problem, SetName, TeamName, Timestamp, Variable,
    VariableId, VariableKind, VariableScope, Workspace, WorkspaceId, WorkspaceName, WorkspaceRef,
    limits,
};

use crate::jobs::views::{next_cursor, page_query};
use crate::storage::db::{Core, Record, Tx};
use crate::{AuditEvent, Error, Result, Vault};

const SET_PREFIX: &str = "set#";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct VariableSet {
    team: TeamName,
    /// A workspace's own set has the workspace's current name here.
    owner: Owner,
    /// The owner id that the set is stored and encrypted under. Absent in storage format 1, where
    /// names never change.
    #[serde(default)]
    key: Option<OwnerKey>,
    reach: VariableScope,
    #[serde(default)]
    manager: Option<tfleet_api_types::Manager>,
    /// Sorted by id, so that a variable for one kind of job overrides the one for all jobs.
    variables: Vec<StoredVariable>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct StoredVariable {
    /// A secret's value is encrypted.
    variable: Variable,
    updated_by: String,
    updated_at: Timestamp,
}

/// An [`Owner`] that survives a rename. For a workspace never renamed, both have the same JSON.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum OwnerKey {
    Set(SetName),
    Workspace(WorkspaceId),
}

type SetId = (TeamName, OwnerKey);

fn own_set(workspace: &Workspace) -> SetId {
    (workspace.team.clone(), OwnerKey::Workspace(workspace.id()))
}

fn partition(team: &TeamName) -> String {
    format!("variables#{team}")
}

impl Record for VariableSet {
    type Owner = Core;
    type Id = SetId;

    fn id(&self) -> Self::Id {
        let key = self.key.clone().unwrap_or_else(|| match &self.owner {
            Owner::Set(name) => OwnerKey::Set(name.clone()),
            Owner::Workspace(name) => OwnerKey::Workspace(name.into()),
        });
        (self.team.clone(), key)
    }

    fn key((team, owner): &Self::Id) -> Key {
        let sort = match owner {
            OwnerKey::Set(name) => format!("{SET_PREFIX}{name}"),
            OwnerKey::Workspace(id) => format!("workspace#{id}"),
        };
        Key::new(partition(team), sort)
    }
}

/// The associated data that a secret is encrypted with. Changing it makes stored secrets
/// unreadable.
fn place((team, owner): &SetId, id: &VariableId) -> Result<String> {
    Ok(serde_json::to_string(&(team, owner, id.kind, &id.name, id.only))?)
}

fn set_since(sets: &[VariableSet], plan: &Job) -> Vec<String> {
    let all = sets.iter().flat_map(|set| &set.variables);
    let newer = all.filter(|it| plan.started_at.is_some_and(|start| it.updated_at > start));
    newer
        .map(|it| format!("{} (by {}, at {})", it.variable.id.name, it.updated_by, it.updated_at))
        .collect()
}

impl StoredVariable {
    fn view(&self) -> VariableView {
        let Self { variable, updated_by, updated_at } = self;
        VariableView {
            id: variable.id.clone(),
            value: (!variable.secret).then(|| variable.value.expose().to_owned()),
            hcl: variable.hcl,
            user: variable.user.clone(),
            updated_by: updated_by.clone(),
            updated_at: *updated_at,
        }
    }
}

impl VariableSet {
    fn empty((team, key): &SetId, owner: &Owner) -> Self {
        let (team, owner, key) = (team.clone(), owner.clone(), Some(key.clone()));
        Self {
            team,
            owner,
            key,
            reach: VariableScope::default(),
            manager: None,
            variables: Vec::new(),
        }
    }

    fn remove(&mut self, id: &VariableId) -> bool {
        self.variables.extract_if(.., |stored| stored.variable.id == *id).count() > 0
    }

    /// Returns the set's view. Fails if the set is too large for one record.
    fn checked(&self) -> Result<SetView> {
        limits::check_json(&self.owner.to_string(), self, limits::VARIABLE_SET_BYTES)?;
        Ok(self.view())
    }

    fn view(&self) -> SetView {
        let variables = self.variables.iter().map(StoredVariable::view).collect();
        let (owner, reach) = (self.owner.clone(), self.reach.clone());
        SetView { owner, reach, variables, warnings: Vec::new() }
    }
}

impl Vault {
    async fn named_sets(&self, team: &TeamName) -> Result<Vec<VariableSet>> {
        let query = Query::new(partition(team), usize::MAX).prefix(SET_PREFIX);
        Ok(self.db.list(&query).await?.into_iter().map(|set| set.record).collect())
    }

    pub(crate) async fn set_reaches(&self, team: &TeamName) -> Result<Vec<(Owner, VariableScope)>> {
        Ok(self.named_sets(team).await?.into_iter().map(|set| (set.owner, set.reach)).collect())
    }

    async fn set_id(&self, team: &TeamName, owner: &Owner) -> Result<SetId> {
        Ok(match owner.clone() {
            Owner::Set(name) => (team.clone(), OwnerKey::Set(name)),
            Owner::Workspace(name) => own_set(
                &self
                    .workspaces()
                    .named(&WorkspaceRef { team: team.clone(), name })
                    .await?
                    .workspace,
            ),
        })
    }

    pub(crate) async fn has_own_variables(&self, workspace: &Workspace) -> Result<bool> {
        Ok(self.db.get::<VariableSet>(&own_set(workspace)).await?.is_some())
    }

    /// Whether the workspace has variables of its own, or a set selects it by its name.
    pub(crate) async fn has_variables_by_name(&self, workspace: &Workspace) -> Result<bool> {
        let by_name =
            |it: Selector<'_>| it.workspaces.iter().any(|glob| glob.matches(&workspace.name));
        Ok(!self.sets_of(&own_set(workspace), by_name).await?.is_empty())
    }

    /// The Terraform variables that an apply in the workspace gets, without the values of secrets.
    /// A planner could print the same values in a plan.
    pub async fn terraform_variables(
        &self,
        principal: &Principal,
        workspace: &Workspace,
    ) -> Result<Vec<VariableView>> {
        principal.require(Role::Planner, "read a workspace's variables")?;
        let target =
            Target::new(&workspace.team, workspace.name_in_rules(), workspace.binding.as_ref());
        let sets = self.sets_of(&own_set(workspace), |it| it.selects(&target)).await?;
        let all = sets.iter().flat_map(|set| &set.variables).map(StoredVariable::view);
        let wanted = all
            .filter(|it| it.id.kind == VariableKind::Terraform && it.id.is_for(Operation::Apply));
        let chosen: BTreeMap<_, _> = wanted.map(|it| (it.id.name.clone(), it)).collect();
        Ok(chosen.into_values().collect())
    }

    /// Adds a write to `tx` that gives the workspace's own set the workspace's new name.
    pub(crate) async fn rename_variables(&self, workspace: &Workspace, tx: &mut Tx) -> Result<()> {
        let id = own_set(workspace);
        let Some(before) = self.db.get::<VariableSet>(&id).await? else { return Ok(()) };
        let (owner, key) = (Owner::Workspace(workspace.name.clone()), Some(id.1));
        tx.change(Some(&before), Some(&VariableSet { owner, key, ..before.record.clone() }))
    }

    /// Lists sets from lowest to highest precedence: team-wide sets, then narrower sets, each group
    /// by name, and last the workspace's `own` set.
    async fn sets_of(
        &self,
        own: &SetId,
        selects: impl Fn(Selector<'_>) -> bool,
    ) -> Result<Vec<VariableSet>> {
        let (mut sets, own) = futures_util::try_join!(self.named_sets(&own.0), self.db.get(own))?;
        sets.retain(|set| selects(Selector::from(&set.reach)));
        sets.sort_by_key(|set| set.reach != VariableScope::default());
        sets.extend(own.map(|set| set.record));
        Ok(sets)
    }

    /// With `workspace`, lists only the sets that match its name: one page, lowest precedence
    /// first.
    pub async fn list_sets(
        &self,
        principal: &Principal,
        team: &TeamName,
        workspace: Option<&WorkspaceName>,
        page: &PageQuery,
    ) -> Result<Page<SetView>> {
        self.identity().check_admin_of(principal, team, "list the variables").await?;
        if let Some(workspace) = workspace {
            let own = self.set_id(team, &Owner::Workspace(workspace.clone())).await?;
            // Match by name only, since the workspace may not be bound to a repository yet.
            let target = Target::new(team, workspace.clone(), None);
            let by_name = |it: Selector<'_>| {
                Selector { workspaces: it.workspaces, ..Selector::default() }.selects(&target)
            };
            let sets = self.sets_of(&own, by_name).await?;
            return Ok(Page { items: sets.iter().map(VariableSet::view).collect(), next: None });
        }
        let query = page_query(partition(team), page)?;
        let mut sets = self.db.list::<VariableSet>(&query).await?;
        let next = next_cursor(&mut sets, &query, |set| VariableSet::key(&set.id()).sort);
        Ok(Page { items: sets.iter().map(|set| set.view()).collect(), next })
    }

    /// Makes a set, or changes which workspaces get it.
    pub async fn save_set(
        &self,
        principal: &Principal,
        team: &TeamName,
        SetRequest { name, reach, variables, manager }: &SetRequest,
    ) -> Result<SetView> {
        self.identity().check_admin_of(principal, team, "change the variables").await?;
        if let Some(name) = &reach.repository
            && self.config().repository(name).is_none_or(|repository| repository.team != *team)
        {
            return Err(
                Problem::invalid(format!("team `{team}` has no repository `{name}`")).into()
            );
        }
        let owner = Owner::Set(name.clone());
        let others = self.named_sets(team).await?.into_iter().filter(|set| set.owner != owner);
        limits::check_count("variable sets", others.count() + 1, limits::VARIABLE_SETS)?;
        let id = self.set_id(team, &owner).await?;
        let save = || async {
            let before = self.db.get::<VariableSet>(&id).await?;
            let mut set =
                before.as_deref().cloned().unwrap_or_else(|| VariableSet::empty(&id, &owner));
            if let Some(asker) = manager {
                asker.check_is(set.manager.as_ref(), &owner.to_string())?;
            }
            (set.reach, set.manager) = (reach.clone(), manager.clone());
            if let Some(variables) = variables {
                set.variables = self.replacements(principal, &set, variables).await?;
            }
            let view = set.checked()?;
            if before.as_deref() != Some(&set) {
                self.db.change(before.as_ref(), Some(&set)).await?;
                let what = if variables.is_some() { "replaced" } else { "changed the reach of" };
                let event =
                    AuditEvent::new(AuditAction::ChangedSettings, format!("{what} {owner}"));
                self.audit_log().audit(principal, event.in_team(team)).await?;
            }
            Ok(view)
        };
        let mut view = self.db.retrying(save).await?;
        view.warnings =
            self.workspaces().unmatched_in_reach(team, &owner.to_string(), reach).await?;
        Ok(view)
    }

    /// An unchanged variable keeps its author and time, so no saved plan is told that it changed.
    async fn replacements(
        &self,
        principal: &Principal,
        set: &VariableSet,
        variables: &[Variable],
    ) -> Result<Vec<StoredVariable>> {
        let mut all = BTreeMap::new();
        for variable in variables {
            let stored = match set.variables.iter().find(|old| old.variable.id == variable.id) {
                Some(old)
                    if self
                        .unseal(set, old.variable.clone())
                        .await
                        .is_ok_and(|it| it == *variable) =>
                {
                    old.clone()
                }
                _ => self.sealed(principal, &set.id(), variable.clone()).await?,
            };
            if all.insert(&variable.id, stored).is_some() {
                return Err(
                    Problem::invalid(format!("`{}` is listed twice", variable.id.name)).into()
                );
            }
        }
        Ok(all.into_values().collect())
    }

    async fn sealed(
        &self,
        by: &Principal,
        set: &SetId,
        mut variable: Variable,
    ) -> Result<StoredVariable> {
        variable.check()?;
        if variable.secret {
            let (cipher, place) = (self.cipher().await?, place(set, &variable.id)?);
            variable.value = cipher.seal(&variable.value, &place, &*self.ports.entropy)?.into();
        }
        Ok(StoredVariable { variable, updated_by: by.name.clone(), updated_at: self.now() })
    }

    pub async fn set_variable(
        &self,
        principal: &Principal,
        team: &TeamName,
        VariableRequest { owner, variable }: &VariableRequest,
    ) -> Result<SetView> {
        self.identity().check_admin_of(principal, team, "change the variables").await?;
        let id = self.set_id(team, owner).await?;
        let stored = self.sealed(principal, &id, variable.clone()).await?;
        let put = |set: &mut Option<VariableSet>| {
            // Never create a named set here: it would be team-wide, so a typo would leak a secret.
            if let (None, Owner::Set(name)) = (&set, owner)
                && *name != SetName::default()
            {
                let problem = Problem::not_found(format!("team `{team}` has no set `{name}`"));
                return Err(problem
                    .hint(format!("see `tfleet varset list`; `tfleet varset save {name} --workspaces GLOB` makes it"))
                    .into());
            }
            let set = set.get_or_insert_with(|| VariableSet::empty(&id, owner));
            set.remove(&stored.variable.id);
            set.variables.push(stored.clone());
            set.variables.sort_by(|a, b| a.variable.id.cmp(&b.variable.id));
            set.checked()
        };
        let view = self.db.edit(&id, put).await?;
        let detail = format!("set {} in {owner}", stored.variable.id.name);
        self.audit_log()
            .audit(principal, AuditEvent::new(AuditAction::ChangedSettings, detail).in_team(team))
            .await?;
        Ok(view)
    }

    /// Returns `false` if there was no such variable or set.
    pub async fn remove_variables(
        &self,
        principal: &Principal,
        team: &TeamName,
        RemovalRequest { owner, variable }: &RemovalRequest,
    ) -> Result<bool> {
        self.identity().check_admin_of(principal, team, "change the variables").await?;
        let remove = |set: &mut Option<VariableSet>| {
            let Some(id) = variable else { return Ok(set.take().is_some()) };
            let removed = set.as_mut().is_some_and(|set| set.remove(id));
            set.take_if(|set| set.variables.is_empty() && matches!(owner, Owner::Workspace(_)));
            Ok(removed)
        };
        let was_there = self.db.edit(&self.set_id(team, owner).await?, remove).await?;
        if was_there {
            let name = variable.as_ref().map_or("everything", |id| &id.name);
            self.audit_log()
                .audit(
                    principal,
                    AuditEvent::new(
                        AuditAction::ChangedSettings,
                        format!("unset {name} in {owner}"),
                    )
                    .in_team(team),
                )
                .await?;
        }
        Ok(was_there)
    }

    pub(crate) async fn resolve_variables(&self, job: &Job) -> Result<ResolvedVariables> {
        match self.gather(job).await {
            Err(Error::Refused(problem)) => {
                Ok(ResolvedVariables { refusal: Some(problem), ..ResolvedVariables::default() })
            }
            other => other,
        }
    }

    async fn sets_of_job(&self, job: &Job) -> Result<Vec<VariableSet>> {
        let own = match job.spec.kind.template() {
            Some(_) => self.set_id(&job.team, &Owner::Workspace(job.name_in_rules())).await?,
            None => (job.team.clone(), OwnerKey::Workspace(job.workspace_key().id)),
        };
        let target = Target::new(&job.team, job.name_in_rules(), job.spec.binding.as_ref());
        self.sets_of(&own, |selector| selector.selects(&target)).await
    }

    /// Describes the stored variables of a plan that were set after it began.
    pub(crate) async fn variables_set_since(&self, plan: &Job) -> Result<Vec<String>> {
        Ok(set_since(&self.sets_of_job(plan).await?, plan))
    }

    pub(crate) async fn has_variables(&self) -> Result<bool> {
        for team in self.identity().teams().await? {
            if !self.db.list::<VariableSet>(&Query::new(partition(&team), 1)).await?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    pub(super) async fn reseal_variable_sets(&self) -> Result<()> {
        let cipher = self.cipher().await?;
        let reseal = |set: &mut Option<VariableSet>| {
            let Some(set) = set else { return Ok(()) };
            let id = set.id();
            for StoredVariable { variable, .. } in
                set.variables.iter_mut().filter(|it| it.variable.secret)
            {
                let again = cipher.reseal(
                    variable.value.expose(),
                    &place(&id, &variable.id)?,
                    &*self.ports.entropy,
                )?;
                again.into_iter().for_each(|sealed| variable.value = sealed.into());
            }
            Ok(())
        };
        for team in self.identity().teams().await? {
            for set in
                self.db.list::<VariableSet>(&Query::new(partition(&team), usize::MAX)).await?
            {
                self.db.edit(&set.id(), reseal).await?;
            }
        }
        Ok(())
    }

    async fn gather(&self, job: &Job) -> Result<ResolvedVariables> {
        // A saved plan includes its files and modules, so applying it needs no git credentials.
        let fetches = job.source_plan().is_none();
        let needs = |id: &VariableId| {
            let operation = if id.kind == VariableKind::Env {
                job.credentials_operation()
            } else {
                job.spec.kind.operation()
            };
            id.is_for(operation) && (fetches || !id.kind.is_for_git())
        };
        let sets = self.sets_of_job(job).await?;

        let mut chosen = BTreeMap::new();
        for set in &sets {
            for variable in set.variables.iter().map(|it| &it.variable).filter(|it| needs(&it.id)) {
                chosen.insert((variable.id.kind, &variable.id.name), (set, variable));
            }
        }

        let gives = |owner: &&Owner| chosen.values().any(|(giver, _)| giver.owner == **owner);
        let owners = sets.iter().map(|set| &set.owner).filter(gives).cloned().collect();
        let ids = sets.iter().flat_map(|set| &set.variables).map(|it| &it.variable.id);
        let withheld = ids.filter(|id| id.kind == VariableKind::Terraform && !needs(id));
        let withheld = withheld.map(|id| id.name.clone()).collect();
        let mut kept = ResolvedVariables { owners, withheld, ..ResolvedVariables::default() };
        if let Some(plan) = job.reviewed_plan().filter(|_| !sets.is_empty()) {
            kept.changed = self
                .db
                .get::<Job>(&plan)
                .await?
                .map(|plan| set_since(&sets, &plan))
                .unwrap_or_default();
        }
        for (set, variable) in chosen.into_values() {
            kept.variables.push(self.unseal(set, variable.clone()).await?);
        }
        limits::check_json(
            "what the job's variable sets hold",
            &kept,
            limits::JOB_VARIABLES_BYTES,
        )?;
        Ok(kept)
    }

    async fn unseal(&self, set: &VariableSet, variable: Variable) -> Result<Variable> {
        if !variable.secret {
            return Ok(variable);
        }
        let (place, name) = (place(&set.id(), &variable.id)?, &variable.id.name);
        let value =
            self.cipher().await?.open(variable.value.expose(), &place).ok_or_else(|| {
                Problem::failed(format!("secret `{name}` of {} cannot be decrypted", set.owner))
                    .hint("put back the `variables-key` that it was stored with, or set it again")
            })?;
        Ok(Variable { value, ..variable })
    }
}
