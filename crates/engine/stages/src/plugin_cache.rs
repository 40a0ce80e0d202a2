//! A provider cache that jobs read but never write.
//!
//! The engines overwrite cached providers in place, also while another job is running them. So
//! each job gets a cache of its own, with copies of what its lock file pins.

use std::path::Path;
use std::{fs, io};

use tfleet_files::Context;
use tfleet_hcl::lock_file;
use tfleet_hcl::lock_file::Pin;
use tfleet_process::Shell;
use tfleet_types::Result;
use walkdir::WalkDir;

const CACHE_VARIABLE: &str = "TF_PLUGIN_CACHE_DIR";

pub(crate) fn make_private(shell: &mut Shell, root: &Path, name: &str) -> Result<()> {
    let private = shell.scratch.join(name);
    fs::create_dir_all(&private).doing("make", &private)?;
    if let Some(shared) = shell.var(CACHE_VARIABLE).map(Path::new) {
        for Pin { package, .. } in lock_file::pins(root) {
            let copy = private.join(&package);
            // The engine downloads any missing provider, and verifies the rest by hash.
            if copy_tree(&shared.join(&package), &copy).is_err() {
                tfleet_files::remove_tree(&copy)?;
            }
        }
    }
    // The variable also overrules a `plugin_cache_dir` in the CLI configuration.
    shell.env.insert(CACHE_VARIABLE.into(), private.into());
    Ok(())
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
