//! A saved plan: the plan file, the tree it was made in, and what else its apply must repeat.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use tfleet_files::{Context, read_json};
use tfleet_hcl::Module;
use tfleet_hcl::backend::Backend;
use tfleet_sources::{is_real_git_dir, pack_directory};
use tfleet_types::{EngineVersion, Problem, Result};

use crate::unit::UnitRecord;
use crate::variables::Variables;
use crate::{Planned, Root, WorkDir};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
pub(crate) struct SavedPlan {
    format: u32,
    /// Paths in the plan may be absolute, so the plan is valid only in this directory.
    root: PathBuf,
    pub(crate) engine: EngineVersion,
    pub backend: Backend,
    /// The plan's variables, without the ephemeral ones.
    pub variables: Variables,
    ephemeral: BTreeSet<String>,
    /// The values that the plan marks as sensitive, for the apply to mask.
    pub(crate) secrets: Vec<serde_json::Value>,
    pub(crate) unit: Option<UnitRecord>,
}

impl SavedPlan {
    pub(crate) fn read(work: &WorkDir, root: &Path) -> Result<Self> {
        let review: Self = read_json(&work.review_file())?;
        let fault = if review.format > FORMAT {
            "by a newer tfleet".to_owned()
        } else if review.root != root {
            format!("in {}, and this runner works in {}", review.root.display(), root.display())
        } else {
            return Ok(review);
        };
        Err(Problem::conflict(format!("the plan was made {fault}"))
            .hint("plan again; a pool's machines need the same tfleet and TFLEET_HOME"))
    }

    pub(crate) fn check_ephemeral(&self, given: &Variables, module: &Module) -> Result<()> {
        let given = given.ephemeral_names(module)?;
        let Some(name) = self.ephemeral.difference(&given).next() else { return Ok(()) };
        Err(Problem::invalid(format!(
            "variable `{name}` is ephemeral, so the plan does not hold its value"
        ))
        .hint(format!("give it again with --var {name}=VALUE; the plan is still good")))
    }
}

impl Root {
    /// Packs the plan with its tree, modules and lock file. Providers are left out, since init
    /// installs them again by their hashes.
    pub fn save_plan(&self, planned: &Planned, to: &Path) -> Result<()> {
        let review = SavedPlan {
            format: FORMAT,
            root: self.unit.as_ref().map_or(&self.dir, |unit| &unit.launcher.unit).clone(),
            engine: self.engine.version.clone(),
            backend: self.backend.clone(),
            variables: self.variables.where_ephemeral(false, &self.module)?,
            ephemeral: self.variables.ephemeral_names(&self.module)?,
            secrets: planned.secrets.clone(),
            unit: self.unit.as_ref().map(|unit| unit.record.lock().clone()),
        };
        let file = self.work.review_file();
        fs::write(&file, serde_json::to_vec(&review).doing("write", &file)?)
            .doing("write", &file)?;

        let (scratch, state, data_dir) =
            (self.work.scratch(), self.state_file(), self.dir.join(".terraform"));
        let keep = |path: &Path| {
            // Terragrunt has also run init in a unit's dependencies.
            let is_data_dir =
                |dir: &Path| dir == data_dir || self.unit.is_some() && dir.ends_with(".terraform");
            let is_engines_own =
                path.parent().is_some_and(is_data_dir) && !path.ends_with("modules");
            !(path == scratch
                || Some(path) == state.as_deref()
                || is_engines_own
                || is_real_git_dir(path))
        };
        pack_directory(self.work.base(), keep, to)
    }
}
