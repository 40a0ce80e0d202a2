//! A provider cache that jobs read but never write.
//!
//! The engines overwrite cached providers in place, also while another job is running them. So
//! each job gets a cache of its own, with copies of what its lock file pins.

use std::fs;
use std::io;
use std::path::Path;

use tfleet_process::Shell;
use walkdir::WalkDir;

use crate::config::Document;
use crate::engine::platform;
use crate::{Context, Result};

const CACHE_VARIABLE: &str = "TF_PLUGIN_CACHE_DIR";

pub(super) fn make_private(shell: &mut Shell, root: &Path) -> Result<()> {
    let private = shell.scratch.join("plugin-cache");
    fs::create_dir_all(&private).doing("make", &private)?;
    if let Some(shared) = shell.var(CACHE_VARIABLE).map(Path::new) {
        for package in pinned_packages(root) {
            let copy = private.join(&package);
            // Whatever is missing the engine downloads, and it checks the rest by hash.
            if copy_tree(&shared.join(&package), &copy).is_err() {
                crate::remove_tree(&copy)?;
            }
        }
    }
    // The variable also overrules a `plugin_cache_dir` in the CLI configuration.
    shell.env.insert(CACHE_VARIABLE.into(), private.into());
    Ok(())
}

/// `HOST/NAMESPACE/TYPE/VERSION/PLATFORM` for each provider in the lock file.
fn pinned_packages(root: &Path) -> Vec<tfleet_model::RelativePath> {
    let lock = Document::read_values(&root.join(".terraform.lock.hcl")).unwrap_or_default();
    let packages = lock.body.blocks("provider").filter_map(|provider| {
        let (address, version) = (provider.labels.first()?, provider.body.text("version")?);
        format!("{address}/{version}/{}", platform()).parse().ok()
    });
    packages.collect()
}

fn copy_tree(from: &Path, to: &Path) -> io::Result<()> {
    for entry in WalkDir::new(from).follow_links(true) {
        let entry = entry?;
        let copy = to.join(entry.path().strip_prefix(from).map_err(io::Error::other)?);
        if entry.file_type().is_dir() {
            fs::create_dir_all(copy)?;
        } else {
            fs::copy(entry.path(), copy)?;
        }
    }
    Ok(())
}
