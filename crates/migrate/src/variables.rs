//! Copying variables and variable sets.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use serde::Deserialize;
use tfleet_api_types::{SetRequest, VariableRequest};
use tfleet_types::{
    Digest, Owner, Problem, ProblemCode, Result, Secret, SetName, Variable, VariableId,
    VariableKind, VariableScope, WorkspaceName,
};

use crate::hcp::Resource;
use crate::{Migration, SourceWorkspace};

#[derive(Deserialize)]
struct Attributes {
    key: String,
    value: Option<Secret>,
    category: String,
    #[serde(default)]
    hcl: bool,
    #[serde(default)]
    sensitive: bool,
}

struct SourceVariable {
    variable: Variable,
    /// The variable's name in a file of secrets.
    key: String,
    /// It is a `TF_VAR_` environment variable, which every Terraform variable outranks.
    is_from_environment: bool,
}

#[derive(Deserialize)]
struct SetAttributes {
    name: String,
    #[serde(default)]
    global: bool,
    #[serde(default)]
    priority: bool,
}

/// How a set reaches a workspace, from the widest to the narrowest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Global,
    Project,
    Workspace,
}

pub(crate) struct SourceSet {
    attributes: SetAttributes,
    name: SetName,
    workspaces: BTreeMap<String, Reach>,
    variables: Vec<SourceVariable>,
}

/// The prefix keeps an import from changing a set that the team has made itself.
fn set_name(set: &Resource<SetAttributes>) -> Result<SetName> {
    let name = &set.attributes.name;
    let derived =
        || format!("hcp-{}", WorkspaceName::derived(name, &Digest::of(name).as_str()[..6])).parse();
    format!("hcp-{name}")
        .parse()
        .or_else(|_| derived())
        .map_err(|error| Problem::invalid(format!("{error}")))
}

impl Migration<'_> {
    /// Lowest precedence first.
    async fn source_variables(&self, path: &str, owner: &str) -> Result<Vec<SourceVariable>> {
        let convert = |Resource { attributes, .. }| {
            let Attributes { key: name, value, category, hcl, sensitive } = attributes;
            let (key, is_env) = (format!("{owner}/{category}/{name}"), category == "env");
            let own = name.strip_prefix("TF_VAR_").filter(|_| is_env);
            let kind =
                if is_env && own.is_none() { VariableKind::Env } else { VariableKind::Terraform };
            let id = VariableId { kind, name: own.unwrap_or(&name).to_owned(), only: None };
            if is_env && ["TFC_VAULT_BACKED_", "TFC_HCP_"].iter().any(|it| name.starts_with(it)) {
                self.note(format!(
                    "{key} is for a kind of dynamic credentials that tfleet does not have"
                ));
            }
            self.secret_keys.lock().extend(sensitive.then(|| key.clone()));
            let variable = Variable {
                hcl: hcl && !is_env,
                ..Variable::new(id, value.unwrap_or_else(|| "".into()), sensitive)
            };
            SourceVariable { variable, key, is_from_environment: own.is_some() }
        };
        let mut all: Vec<_> = self.source.list(path).await?.into_iter().map(convert).collect();
        all.sort_by_key(|it| !it.is_from_environment);
        Ok(all)
    }

    pub(crate) async fn copy_sets(&self) -> Result<Vec<SourceSet>> {
        let mut sets = Vec::new();
        for set in self
            .source
            .list_if_served::<SetAttributes>(&format!(
                "organizations/{}/varsets",
                self.organization
            ))
            .await?
        {
            let (name, workspaces) = (set_name(&set)?, self.reach_of(&set));
            let path = format!("varsets/{}/relationships/vars", set.id);
            let variables =
                self.source_variables(&path, &format!("set/{}", set.attributes.name)).await?;
            // Here, a set that lists no workspace reaches all of them.
            if workspaces.is_empty() {
                self.note(format!(
                    "the set {:?} reaches no workspace, and was not copied",
                    set.attributes.name
                ));
                continue;
            }
            let listed = workspaces
                .keys()
                .filter(|_| !set.attributes.global)
                .filter_map(|name| name.parse().ok());
            let reach = VariableScope { workspaces: listed.collect(), ..VariableScope::default() };
            self.write(self.client.save_set(&self.team, &SetRequest::new(name.clone(), reach)))
                .await?;
            self.copy_variables(Owner::Set(name.clone()), variables.iter()).await?;
            sets.push(SourceSet { attributes: set.attributes, name, workspaces, variables });
        }
        Ok(sets)
    }

    fn reach_of(&self, set: &Resource<SetAttributes>) -> BTreeMap<String, Reach> {
        let (workspaces, projects) = (
            std::collections::BTreeSet::from_iter(set.related("workspaces")),
            set.related("projects"),
        );
        let reach = |SourceWorkspace { resource, .. }: &SourceWorkspace| match () {
            () if set.attributes.global => Some(Reach::Global),
            () if workspaces.contains(resource.id.as_str()) => Some(Reach::Workspace),
            () => resource
                .related("project")
                .iter()
                .any(|id| projects.contains(id))
                .then_some(Reach::Project),
        };
        self.all.iter().filter_map(|it| Some((it.name().to_owned(), reach(it)?))).collect()
    }

    /// The two services rank sets differently. Where they would choose different values, the
    /// workspace gets the source's choice as a variable of its own.
    pub(crate) async fn copy_own_variables(
        &self,
        workspace: &SourceWorkspace,
        name: &WorkspaceName,
        sets: &[SourceSet],
    ) -> Result<()> {
        let own =
            self.source_variables(&workspace.path("vars"), &format!("workspace/{name}")).await?;
        let mut reaching: Vec<_> = sets
            .iter()
            .filter_map(|set| Some((set, *set.workspaces.get(name.as_str())?)))
            .collect();
        reaching.sort_by_key(|(set, reach)| (*reach != Reach::Global, &set.name));
        let from_sets = winners(reaching.iter().flat_map(|(set, _)| &set.variables));

        // At the source, a wider set wins among priority sets, and a narrower one among the others.
        reaching.sort_by_key(|&(set, reach)| {
            let SetAttributes { priority, name, .. } = &set.attributes;
            (*priority, priority.then_some(Reverse(reach)), reach, Reverse(name))
        });
        let of_sets = |priority| {
            reaching
                .iter()
                .filter(move |(set, _)| set.attributes.priority == priority)
                .flat_map(|(set, _)| &set.variables)
        };
        let mut ranked: Vec<_> = of_sets(false).chain(&own).chain(of_sets(true)).collect();
        ranked.sort_by_key(|it| !it.is_from_environment);

        let mut needed = winners(ranked.into_iter());
        needed.retain(|id, winner| from_sets.get(id).is_none_or(|it| it.key != winner.key));
        for winner in needed.values().filter(|it| it.key.starts_with("set/")) {
            self.note(format!(
                "{name} has its own copy of {}, which sets alone would not give it here",
                winner.key
            ));
        }
        self.copy_variables(Owner::Workspace(name.clone()), needed.into_values()).await
    }

    async fn copy_variables(
        &self,
        owner: Owner,
        variables: impl Iterator<Item = &SourceVariable>,
    ) -> Result<()> {
        let existing =
            self.existing_sets.get(&owner.to_string()).map_or(&[][..], |set| &set.variables);
        for SourceVariable { variable, key, .. } in winners(variables).into_values() {
            let old = existing.iter().find(|it| it.id == variable.id);
            let value = match (variable.secret, self.options.secrets.get(key), old) {
                (true, Some(value), _) => value.clone(),
                (true, None, Some(_)) => continue,
                (true, None, None) => {
                    self.report.lock().missing_secrets.insert(key.clone());
                    continue;
                }
                (false, _, Some(old))
                    if old.value.as_deref() == Some(variable.value.expose())
                        && old.hcl == variable.hcl =>
                {
                    continue;
                }
                (false, ..) => variable.value.clone(),
            };
            if old.is_some() && !variable.secret {
                self.note(format!("{key} had another value here, and now has the source's"));
            }
            let request = VariableRequest {
                owner: owner.clone(),
                variable: Variable { value, ..variable.clone() },
            };
            let saved = async {
                request.variable.check()?;
                self.write(self.client.set_variable(&self.team, &request)).await
            };
            match saved.await {
                Ok(()) => self.report.lock().variables += 1,
                Err(problem)
                    if matches!(problem.code, ProblemCode::Invalid | ProblemCode::TooLarge) =>
                {
                    self.unless_failed(key.clone(), Err(problem))
                }
                Err(problem) => return Err(problem),
            }
        }
        Ok(())
    }

    pub(crate) fn note_unknown_secrets(&self) {
        let known = self.secret_keys.lock();
        for key in self.options.secrets.keys().filter(|key| !known.contains(*key)) {
            self.note(format!(
                "the file of secrets has {key:?}, which is no sensitive variable of this run"
            ));
        }
    }
}

/// The last variable of each name.
fn winners<'a>(
    ranked: impl Iterator<Item = &'a SourceVariable>,
) -> BTreeMap<&'a VariableId, &'a SourceVariable> {
    ranked.map(|it| (&it.variable.id, it)).collect()
}
