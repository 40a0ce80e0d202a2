//! The modules that init has installed.

use std::path::Path;

use serde::Deserialize;
use tfleet_files::read_json;
use tfleet_types::Result;

pub const DIR: &str = ".terraform/modules";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct InstalledModule {
    /// The names of the calls that lead to it, joined by dots.
    pub key: String,
    pub source: String,
    pub version: Option<String>,
    /// Relative to the root.
    pub dir: String,
}

/// Lists all installed modules, including local modules and the root itself.
pub fn all(root: &Path) -> Result<Vec<InstalledModule>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "PascalCase")]
    struct Manifest {
        modules: Vec<InstalledModule>,
    }

    let path = root.join(DIR).join("modules.json");
    if !path.exists() {
        return Ok(Vec::new());
    }
    Ok(read_json::<Manifest>(&path)?.modules)
}

/// Lists the modules that init had to download.
pub fn remote(root: &Path) -> Result<Vec<InstalledModule>> {
    let mut installed = all(root)?;
    installed.retain(|module| module.dir.starts_with(DIR) && !module.source.starts_with('.'));
    installed.sort_by(|a, b| a.key.cmp(&b.key));
    Ok(installed)
}
