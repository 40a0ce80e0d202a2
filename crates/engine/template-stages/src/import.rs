//! Builds the blueprint that an import records for a template version.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;
use tfleet_files::{read_json, read_lossy};
use tfleet_hcl::lock_file::NAME as LOCK_FILE;
use tfleet_stages::{Planned, Root};
use tfleet_topology as topology;
use tfleet_types::{Blueprint, CostEstimate, Result, TemplateVariable, Topology, limits, shorten};

use crate::Template;
use crate::facts::PREFIX;
use crate::pins::remote_modules;

/// What an import learns from one plan and its graph.
pub struct PlanFindings {
    topology: Topology,
    daily_cost: u64,
    variables: BTreeMap<String, Given>,
}

#[derive(Deserialize)]
struct Given {
    #[serde(default)]
    value: Value,
}

impl PlanFindings {
    pub fn of(planned: &Planned, topology: Topology) -> Result<Self> {
        #[derive(Deserialize)]
        struct Plan {
            #[serde(default)]
            variables: BTreeMap<String, Given>,
        }
        let Plan { variables } = read_json(&planned.json)?;
        Ok(Self { topology, daily_cost: planned.summary.daily_cost, variables })
    }
}

fn text_if_there(path: &Path) -> Result<Option<String>> {
    let text = path.is_file().then(|| read_lossy(path, limits::CONFIG_FILE_BYTES)).transpose()?;
    Ok(text.map(|text| shorten(&text, limits::README_BYTES as usize)))
}

impl Template<'_> {
    /// Builds the blueprint, except its `pins` and `files` bundles, which the caller adds.
    pub fn blueprint(
        &self,
        root: &Root,
        started: PlanFindings,
        stopped: PlanFindings,
    ) -> Result<Blueprint> {
        let variables = self.publishers_variables(root, &started);
        let Topology { resources, mut parameters, mut presets, external_auth, .. } =
            started.topology;
        let mut schedule = Default::default();
        if let Some(form) = &self.form {
            parameters.extend_from_slice(&form.parameters);
            presets.extend_from_slice(&form.presets);
            schedule = form.schedule.over(&schedule);
        }
        topology::check_parameters(&parameters)?;
        topology::check_presets(&presets)?;

        let mut warnings = topology::unknown_parameter_warnings(&presets, &parameters);
        for needed in external_auth.iter().filter(|auth| !auth.optional) {
            let name = format!("CODER_EXTERNAL_AUTH_ACCESS_TOKEN_{}", needed.id);
            if !root.plan_environment.contains_key(std::ffi::OsStr::new(&name)) {
                warnings.push(format!(
                    "external auth `{}` has no token; set {name} in a variable set",
                    needed.id
                ));
            }
        }
        Ok(Blueprint {
            readme: text_if_there(&self.dir.join("README.md"))?,
            engine: Some(root.engine().version.kind),
            variables,
            parameters,
            presets,
            external_auth,
            tags: self.module.tag_sources.clone(),
            schedule,
            started: CostEstimate { resources, daily_cost: started.daily_cost },
            stopped: CostEstimate {
                resources: stopped.topology.resources,
                daily_cost: stopped.daily_cost,
            },
            lock_file: text_if_there(&self.dir.join(LOCK_FILE))?,
            modules: remote_modules(root)?,
            pins: None,
            files: None,
            warnings,
        })
    }

    fn publishers_variables(&self, root: &Root, seen: &PlanFindings) -> Vec<TemplateVariable> {
        let is_parameter = |name| self.form.as_ref().is_some_and(|form| form.has_parameter(name));
        let mut variables = Vec::new();
        for (name, declared) in &self.module.variables {
            if name.starts_with(PREFIX) || is_parameter(name) {
                continue;
            }
            let value =
                seen.variables.get(name).map(|given| given.value.clone()).unwrap_or_default();
            // A variable set may have given a secret to a variable that is not marked sensitive.
            let sensitive = declared.is_secret() || root.log.hides(&value);
            variables.push(TemplateVariable {
                name: name.clone(),
                description: declared.description.clone().unwrap_or_default(),
                kind: declared.kind.clone().unwrap_or_default(),
                required: declared.required,
                sensitive,
                value: if sensitive { Value::Null } else { declared.converted(value) },
                validations: declared
                    .validations
                    .iter()
                    .filter_map(|it| it.condition.clone())
                    .collect(),
            });
        }
        variables
    }
}
