//! Variable sets: how they are stored, and which of them reach a workspace.

mod editing;
mod jobs;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tfleet_api_types::{Page, PageQuery, SetView, VariableView};
use tfleet_config::{Selector, Target};
use tfleet_ports::{Key, Query};
use tfleet_types::{
    Operation, Owner, Principal, Problem, Role, SetName, TeamName, Timestamp, Variable, VariableId,
    VariableKind, VariableScope, Workspace, WorkspaceId, WorkspaceName, WorkspaceRef, limits,
};

use crate::jobs::views::{next_cursor, page_query};
use crate::storage::db::{Core, Record, Tx};
use crate::{Result, Vault};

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
