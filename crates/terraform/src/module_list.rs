//! The modules that init has installed.

use std::path::Path;

use serde::Deserialize;

use crate::Result;
use crate::files::read_json;

pub(crate) const DIR: &str = ".terraform/modules";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(crate) struct InstalledModule {
    /// The names of the calls that lead to it, joined by dots.
    pub(crate) key: String,
    pub(crate) source: String,
    pub(crate) version: Option<String>,
    /// From the root.
    pub(crate) dir: String,
}

/// Local ones too, and the root itself.
pub(crate) fn all(root: &Path) -> Result<Vec<InstalledModule>> {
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

/// Those that it had to fetch.
pub(crate) fn remote(root: &Path) -> Result<Vec<InstalledModule>> {
    let mut installed = all(root)?;
    installed.retain(|module| module.dir.starts_with(DIR) && !module.source.starts_with('.'));
    installed.sort_by(|a, b| a.key.cmp(&b.key));
    Ok(installed)
}
