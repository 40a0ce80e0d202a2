//! Tracks the outputs that a unit reads from its dependencies.

use serde_json::json;
use std::collections::BTreeMap;
use std::path::Path;
use std::path::PathBuf;
use tfleet_files::Context;
use tfleet_types::OutputHashes;
use tfleet_types::PlannedOutput;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tfleet_files::read_json;
use tfleet_hcl::backend::Initialized;
use tfleet_log::Log;
use tfleet_types::{Digest, Problem, Result};

/// The hash of each dependency's outputs, by the dependency's path relative to the unit.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Dependencies {
    digests: BTreeMap<String, Digest>,
    /// The same for each output. A saved plan does not keep these.
    #[serde(skip)]
    pub outputs: BTreeMap<PathBuf, OutputHashes>,
}

/// Replaces what `output -json` has printed to `file`. Terragrunt has no unknown values, so an output
/// that is unknown until the apply keeps its current value.
pub(crate) fn replace_outputs(
    file: &Path,
    planned: &BTreeMap<String, PlannedOutput>,
) -> Result<()> {
    let mut outputs: BTreeMap<String, Value> = read_json(file)?;
    for (name, output) in planned.iter().filter(|(_, it)| it.is_known()) {
        match output.is_removed() {
            true => outputs.remove(name),
            false => outputs.insert(
                name.clone(),
                json!({"value": output.value, "type": output.kind, "sensitive": output.sensitive}),
            ),
        };
    }
    std::fs::write(file, json!(outputs).to_string()).doing("write", file)
}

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
        self.outputs.insert(
            name.clone().into(),
            OutputHashes::of(outputs.iter().map(|(name, it)| (name, &it["value"]))),
        );
        self.digests.insert(name, Digest::of(Value::from_iter(outputs).to_string()));
        Ok(())
    }

    /// Fails if a dependency's outputs have changed since the plan. Terragrunt itself would apply a
    /// plan that holds mocks or old outputs.
    pub fn check_same_as(&self, planned: &Self) -> Result<()> {
        let mut names = self.digests.keys().chain(planned.digests.keys());
        let Some(name) = names.find(|name| self.digests.get(*name) != planned.digests.get(*name))
        else {
            return Ok(());
        };
        Err(Problem::conflict(format!(
            "the plan is stale: the outputs of the dependency {name} have changed since"
        ))
        .hint("plan again, and review the new plan"))
    }
}
