//! Reads a module's source without running Terraform or OpenTofu.

pub mod backend;
pub mod lock_file;
pub mod module_list;
pub mod version_files;

mod cloud_block;
mod diagnosis;
mod json;
mod mentions;
mod module;
mod native;
mod syntax;
mod unit;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

pub use cloud_block::cloud_block_in;
pub use diagnosis::Unparsed;
pub use mentions::{Anchor, PathMention, reads_a_file};
pub use module::{
    Module, ModuleCall, Output, ProviderRequirement, Validation, Variable, local_source,
};
pub use native::{ast, is_expression};
use serde_json::Value;
pub use syntax::{Block, Body, Document, check_expression, read_values_file, text, values_in};
use tfleet_files::Context;
use tfleet_types::{EngineKind, Result};
pub use unit::parse_unit;

/// A directory's files whose names end in one of `suffixes`, in the order that engines load them.
pub fn files_in(dir: &Path, suffixes: &[&str]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(dir).doing("read", dir)? {
        let path = entry.doing("read", dir)?.path();
        let name = file_name(&path);
        if !name.starts_with('.')
            && suffixes.iter().any(|end| name.ends_with(end))
            && !path.is_dir()
        {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

pub const TERRAFORM_SUFFIXES: [&str; 2] = [".tf", ".tf.json"];
pub const TOFU_SUFFIXES: [&str; 2] = [".tofu", ".tofu.json"];

/// The files that `engine` reads. For OpenTofu, `x.tofu` takes the place of `x.tf`.
pub fn config_files(dir: &Path, engine: EngineKind) -> Result<Vec<PathBuf>> {
    let mut files = files_in(dir, &TERRAFORM_SUFFIXES)?;
    if engine == EngineKind::Tofu {
        let tofu = files_in(dir, &TOFU_SUFFIXES)?;
        let replaced = |name: String| {
            let mut suffixes = TOFU_SUFFIXES.iter().zip(TERRAFORM_SUFFIXES);
            suffixes.find_map(|(tofu, tf)| Some(format!("{}{tf}", name.strip_suffix(tofu)?)))
        };
        let replaced: Vec<_> =
            tofu.iter().map(|path| file_name(path)).filter_map(replaced).collect();
        files.retain(|path| !replaced.contains(&file_name(path)));
        files.extend(tofu);
        files.sort();
    }
    Ok(files)
}

/// Parses a directory's `.tf` and `.tofu` files, skipping any that cannot be read or parsed.
pub fn documents_in(dir: &Path) -> impl Iterator<Item = Document> + use<> {
    let files = files_in(dir, &[TERRAFORM_SUFFIXES, TOFU_SUFFIXES].concat()).unwrap_or_default();
    files.into_iter().filter_map(|path| Document::read_config(&path, &file_name(&path)).ok())
}

/// Guesses the engine from file names: OpenTofu if `dir` has `.tofu` files, otherwise Terraform.
pub fn likely_engine(dir: &Path) -> EngineKind {
    match files_in(dir, &TOFU_SUFFIXES) {
        Ok(files) if !files.is_empty() => EngineKind::Tofu,
        _ => EngineKind::Terraform,
    }
}

/// The merged values of the var files that the engine loads automatically.
pub fn automatic_values(root: &Path) -> Result<BTreeMap<String, Value>> {
    let mut values = BTreeMap::new();
    for path in automatic_var_files(root)? {
        let attributes = Document::read_values(&path)?.body.attributes;
        values.extend(attributes.into_iter().map(|(name, attribute)| (name, attribute.value)));
    }
    Ok(values)
}

/// The var files that the engine loads automatically, lowest precedence first.
pub fn automatic_var_files(root: &Path) -> Result<Vec<PathBuf>> {
    let named = ["terraform.tfvars", "terraform.tfvars.json"].map(|name| root.join(name));
    let automatic = files_in(root, &[".auto.tfvars", ".auto.tfvars.json"])?;
    Ok(named.into_iter().filter(|path| path.is_file()).chain(automatic).collect())
}
