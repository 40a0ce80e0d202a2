//! Which variables each job gets.

use std::collections::BTreeMap;

use tfleet_api_types::ResolvedVariables;
use tfleet_config::Target;
use tfleet_types::{Job, Owner, VariableId, VariableKind, limits};

use super::{OwnerKey, VariableSet};
use crate::{Error, Result, Vault};

impl Vault {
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
}

fn set_since(sets: &[VariableSet], plan: &Job) -> Vec<String> {
    let all = sets.iter().flat_map(|set| &set.variables);
    let newer = all.filter(|it| plan.started_at.is_some_and(|start| it.updated_at > start));
    newer
        .map(|it| format!("{} (by {}, at {})", it.variable.id.name, it.updated_by, it.updated_at))
        .collect()
}
