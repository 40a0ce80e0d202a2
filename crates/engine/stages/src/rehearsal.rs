//! Lifts the pins that would keep a rehearsal on the present engine and providers.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use serde_json::{Map, json};
use tfleet_files::{Context, remove_tree};
use tfleet_hcl::{Module, likely_engine, lock_file};
use tfleet_types::Result;

/// JSON, so that no constraint can be read as anything but text.
const OVERRIDE_FILE: &str = "zz_tfleet_rehearsal_override.tf.json";

pub fn prepare_rehearsal(
    root: &Path,
    any_engine: bool,
    providers: Option<&BTreeMap<String, String>>,
) -> Result<()> {
    let mut settings = Map::new();
    if any_engine {
        settings.insert("required_version".into(), ">= 0.0.0".into());
    }
    if let Some(wanted) = providers {
        remove_tree(&root.join(lock_file::NAME))?;
        // A Terragrunt unit has no module of its own, and keeps its constraints.
        let module = Module::load_root(root, likely_engine(root)).unwrap_or_default();
        let requirement = |(name, version): (&String, &String)| {
            let source = module
                .required_providers
                .get(name)?
                .source
                .clone()
                .unwrap_or_else(|| format!("hashicorp/{name}"));
            Some((name.clone(), json!({"source": source, "version": version})))
        };
        let required: Map<_, _> = wanted.iter().filter_map(requirement).collect();
        if !required.is_empty() {
            settings.insert("required_providers".into(), required.into());
        }
    }
    if settings.is_empty() {
        return Ok(());
    }
    let file = root.join(OVERRIDE_FILE);
    remove_tree(&file)?;
    fs::write(&file, json!({"terraform": settings}).to_string()).doing("write", &file)
}
