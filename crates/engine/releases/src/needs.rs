//! Lists the host's files that an engine reads, apart from system files.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use tfleet_hcl::Document;
use tfleet_types::EngineKind;

use crate::find_all_on_path;

const ENGINES: [EngineKind; 2] = [EngineKind::Terraform, EngineKind::Tofu];
const CLI_CONFIG: &str = "TF_CLI_CONFIG_FILE";

/// The paths of the engines, Terragrunt, provider mirrors and CA certificates. `variable` looks up
/// the job's environment.
pub fn files_needed(variable: impl Fn(&str) -> Option<OsString>) -> Vec<PathBuf> {
    let search_path = variable("PATH").unwrap_or_default();
    let engines = ENGINES.map(|kind| find_all_on_path(&search_path, kind.binary()));
    let named = [CLI_CONFIG, "TF_PLUGIN_CACHE_DIR", "SSL_CERT_FILE", "SSL_CERT_DIR"];
    let mut files = engines.concat();
    files.extend(find_all_on_path(&search_path, tfleet_terragrunt::PROGRAM));
    files.extend(named.into_iter().filter_map(&variable).map(PathBuf::from));
    files.extend(variable(CLI_CONFIG).iter().flat_map(|config| mirrors_in(config.as_ref())));
    files.retain(|file| file.is_absolute());
    files
}

/// The first binary of each engine on `search_path`, if it is a shim for a binary elsewhere.
pub fn shims_in(search_path: &OsStr) -> Vec<PathBuf> {
    let is_shim = |path: &PathBuf| {
        let mut start = [0; 2];
        let was_read = File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok();
        was_read && start == *b"#!" || path.parent().is_some_and(|dir| dir.ends_with("shims"))
    };
    let engines = ENGINES
        .into_iter()
        .filter_map(|kind| find_all_on_path(search_path, kind.binary()).into_iter().next());
    engines.filter(is_shim).collect()
}

fn mirrors_in(config: &Path) -> Vec<PathBuf> {
    let config = Document::read_config(config, "").unwrap_or_default();
    let methods = config.body.blocks("provider_installation");
    let mirrors = methods.flat_map(|methods| methods.body.blocks("filesystem_mirror"));
    mirrors.filter_map(|mirror| mirror.body.text("path")).map(PathBuf::from).collect()
}
