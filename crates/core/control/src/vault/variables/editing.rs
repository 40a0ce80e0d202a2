//! How admins edit variable sets.

use std::collections::BTreeMap;

use tfleet_api_types::{RemovalRequest, SetRequest, SetView, VariableRequest};
use tfleet_types::{AuditAction, Owner, Principal, Problem, SetName, TeamName, Variable, limits};

use super::{SetId, StoredVariable, VariableSet, place};
use crate::storage::db::Record;
use crate::{AuditEvent, Result, Vault};

impl Vault {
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
}
