//! Tracks the outputs that a unit reads from its dependencies.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tfleet_files::read_json;
use tfleet_hcl::backend::Initialized;
use tfleet_log::Log;
use tfleet_types::{Digest, Problem, Result};

/// The hash of each dependency's outputs, by the dependency's path relative to the unit.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Dependencies(BTreeMap<String, Digest>);

impl Dependencies {
    /// Records and masks the `outputs` that the engine printed in `dir`, before
    /// Terragrunt sees them.
    pub fn admit(&mut self, name: &Path, dir: &Path, outputs: &Path, log: &Log) -> Result<()> {
        let name = name.display().to_string();
        if !Initialized::read(&dir.join(".terraform"))?.has_own_backend() {
            return Err(Problem::invalid(format!(
                "the dependency {name} has no remote backend, and a job cannot read the managed \
                 state of another workspace"
            ))
            .hint("give it a `remote_state` that is not local, or set `skip_outputs`"));
        }
        let outputs: BTreeMap<String, Value> = read_json(outputs)?;
        log.mask(outputs.values().filter(|it| it["sensitive"] == true).map(|it| &it["value"]));
        self.0.insert(name, Digest::of(Value::from_iter(outputs).to_string()));
        Ok(())
    }

    /// Fails if a dependency's outputs have changed since the plan. Terragrunt itself would apply a
    /// plan that holds mocks or old outputs.
    pub fn check_same_as(&self, planned: &Self) -> Result<()> {
        let mut names = self.0.keys().chain(planned.0.keys());
        let Some(name) = names.find(|name| self.0.get(*name) != planned.0.get(*name)) else {
            return Ok(());
        };
        Err(Problem::conflict(format!(
            "the plan is stale: the outputs of the dependency {name} have changed since"
        ))
        .hint("plan again, and review the new plan"))
    }
}
