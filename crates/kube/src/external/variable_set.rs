//! Reconciles a VariableSet.

use tfleet_api_types::{RemovalRequest, SetRequest, SetView};
use tfleet_types::{Owner, Problem, TeamName, Variable, VariableId, VariableScope};

use crate::Result;
use crate::kinds::{self, Common, SetVariable, ValueFrom, VariableSet, VariableSetObservation};
use crate::managed::{Managed, Outcome, Pass, Reference, all_parsed, parsed};
use crate::values::{Resolved, resolve};

impl Managed for VariableSet {
    fn common(&self) -> &Common {
        &self.spec.common
    }

    fn references(&self) -> Vec<Reference<'_>> {
        let sources = self.spec.for_provider.variables.iter().flat_map(|it| &it.value_from);
        sources.flat_map(ValueFrom::references).collect()
    }

    async fn converge(pass: &mut Pass<'_, Self>) -> Result<Outcome> {
        let wanted = &pass.resource.spec.for_provider;
        let team = pass.team(wanted.team.as_deref(), &pass.seen.team).await?;
        let mut set = pass.current(&team).await?;
        if pass.may_write(set.is_some())? {
            let values = Vec::from_iter(wanted.variables.iter().map(SetVariable::value));
            let values = resolve(pass.namespace, &values).await?;
            let variables = Vec::from_iter(wanted.variables.iter().zip(values).map(stored));
            if !pass.is_managing {
                set.iter().try_for_each(|set| check_nothing_is_lost(set, &variables))?;
            }
            let reach = VariableScope {
                workspaces: all_parsed(&wanted.workspaces)?,
                repository: wanted.repository.as_deref().map(parsed).transpose()?,
                paths: all_parsed(&wanted.paths)?,
            };
            let (variables, manager) = (Some(variables), Some(pass.manager.clone()));
            pass.confirm().await?;
            let request = SetRequest { name: pass.name()?, reach, variables, manager };
            set = Some(pass.fleet.save_set(&team, &request).await?);
            pass.is_managing = true;
        }
        let variables = set.map_or(0, |it| it.variables.len() as u64);
        pass.seen = VariableSetObservation { team: team.to_string(), variables };
        Ok(Outcome::Done)
    }

    /// A destroy needs the set's credentials, so this waits for Workspaces that are being deleted.
    async fn delete(pass: &mut Pass<'_, Self>) -> Result<Outcome> {
        if !pass.is_managing {
            return Ok(Outcome::Done);
        }
        if let Some(workspace) = pass.find_ending_workspace().await? {
            pass.look_again_in(crate::providers::USER_POLL_INTERVAL);
            return Ok(Outcome::Pending(format!(
                "Workspace `{workspace}` may need it to be destroyed"
            )));
        }
        let request = RemovalRequest { owner: Owner::Set(pass.name()?), variable: None };
        pass.fleet
            .remove_variables(&parsed(&pass.seen.team)?, &request)
            .await
            .map(|_| Outcome::Done)
    }

    async fn release(pass: &mut Pass<'_, Self>) -> Result<()> {
        if pass.is_managing {
            let team = parsed(&pass.seen.team)?;
            if let Some(set) = pass.current(&team).await? {
                pass.fleet.save_set(&team, &SetRequest::new(pass.name()?, set.reach)).await?;
            }
        }
        Ok(())
    }
}

impl Pass<'_, VariableSet> {
    async fn current(&self, team: &TeamName) -> Result<Option<SetView>> {
        let owner = Owner::Set(self.name()?);
        Ok(self.fleet.variable_sets(team, None).await?.into_iter().find(|it| it.owner == owner))
    }

    async fn find_ending_workspace(&self) -> Result<Option<String>> {
        use kube::ResourceExt;
        let is_all_ending = self.namespace.is_terminating().await?;
        let all = crate::context::ask(
            self.namespace.api::<kinds::Workspace>().list_metadata(&Default::default()),
        )
        .await?;
        let ending =
            all.iter().find(|it| is_all_ending || it.metadata.deletion_timestamp.is_some());
        Ok(ending.map(ResourceExt::name_any))
    }
}

impl SetVariable {
    fn value(&self) -> kinds::Variable {
        let Self { name, value, value_from, .. } = self.clone();
        kinds::Variable { name, value: value.map(Into::into), value_from }
    }
}

fn stored((wanted, value): (&SetVariable, Resolved)) -> Variable {
    use tfleet_types::{OnlyFor, VariableKind};
    let kind = match wanted.kind {
        kinds::VariableKind::Terraform => VariableKind::Terraform,
        kinds::VariableKind::Env => VariableKind::Env,
        kinds::VariableKind::SshKey => VariableKind::SshKey,
        kinds::VariableKind::GitToken => VariableKind::GitToken,
        kinds::VariableKind::RegistryToken => VariableKind::RegistryToken,
    };
    let only = wanted.only.map(|only| match only {
        kinds::OnlyFor::Plan => OnlyFor::Plan,
        kinds::OnlyFor::Apply => OnlyFor::Apply,
    });
    Variable {
        user: wanted.user.clone(),
        known_hosts: wanted.known_hosts.clone(),
        ..Variable::new(
            VariableId { kind, name: value.name, only },
            value.text.into(),
            value.is_secret,
        )
    }
}

/// Refuses to adopt a set if that would delete a variable, since a secret cannot be read back.
fn check_nothing_is_lost(set: &SetView, wanted: &[Variable]) -> Result<()> {
    match set.variables.iter().find(|old| wanted.iter().all(|new| new.id != old.id)) {
        Some(old) => Err(Problem::conflict(format!(
            "{} exists, and has `{}`, which this resource lacks",
            set.owner, old.id.name
        ))
        .hint("list it here, or unset it first")),
        None => Ok(()),
    }
}
