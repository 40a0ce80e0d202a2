//! Detects whether an engine would fetch a provider from its registry or from another source.

use std::fs;
use std::path::{Path, PathBuf};
use tfleet_hcl::Document;

use tfleet_files::read_lossy;
use tfleet_hcl::lock_file::Pin;
use tfleet_process::Shell;

const CONFIG_BYTES: u64 = 1 << 20;
const CONFIG_VARIABLES: [&str; 2] = ["TF_CLI_CONFIG_FILE", "TERRAFORM_CONFIG"];
/// These paths, and those in the next two lists, are relative to the home directory.
const CONFIG_FILES: [&str; 2] = [".terraformrc", ".tofurc"];
const CONFIG_DIRS: [&str; 2] = [".terraform.d", ".config/opentofu"];
const HOME_MIRRORS: [&str; 2] =
    [".terraform.d/plugins", "Library/Application Support/io.terraform/plugins"];
const DATA_DIRS: &str = "/usr/local/share:/usr/share";

/// Whether the user has configured a mirror, a plugin cache or an installation rule for the
/// provider. The user's source always wins over tfleet's cache.
pub(crate) fn has_own_source(root: &Path, pin: &Pin, shell: &Shell) -> bool {
    let has_rules = |file: &PathBuf| {
        read_lossy(file, CONFIG_BYTES).is_ok_and(|it| it.contains("provider_installation"))
    };
    is_in_plugin_cache(pin, shell)
        || implied_mirrors(root, shell).iter().any(|mirror| mirror.join(&pin.address).exists())
        || config_files(root, shell).iter().any(has_rules)
}

/// The provider's files in one of the user's mirrors, if they lie there unpacked and the engine
/// would not take them from the plugin cache.
pub(crate) fn in_mirror(root: &Path, pin: &Pin, shell: &Shell) -> Option<PathBuf> {
    if is_in_plugin_cache(pin, shell) {
        return None;
    }
    let named = |file: PathBuf| {
        let config = Document::read_values(&file).unwrap_or_default().body;
        let mirrors = config
            .blocks("provider_installation")
            .flat_map(|it| it.body.blocks("filesystem_mirror"));
        mirrors.filter_map(|it| Some(root.join(it.body.text("path")?))).collect::<Vec<_>>()
    };
    let mirrors =
        config_files(root, shell).into_iter().flat_map(named).chain(implied_mirrors(root, shell));
    mirrors.map(|mirror| mirror.join(&pin.package)).find(|it| it.is_dir())
}

fn is_in_plugin_cache(pin: &Pin, shell: &Shell) -> bool {
    shell.var("TF_PLUGIN_CACHE_DIR").is_some_and(|dir| Path::new(dir).join(&pin.package).exists())
}

fn home(shell: &Shell) -> PathBuf {
    shell.var("HOME").map(PathBuf::from).unwrap_or_default()
}

/// The CLI configuration files of both Terraform and OpenTofu.
fn config_files(root: &Path, shell: &Shell) -> Vec<PathBuf> {
    if let Some(named) = CONFIG_VARIABLES.into_iter().find_map(|name| shell.var(name)) {
        return vec![root.join(named)];
    }
    let chosen = shell.var("XDG_CONFIG_HOME").map(|dir| Path::new(dir).join("opentofu"));
    let dirs = CONFIG_DIRS.map(|dir| home(shell).join(dir)).into_iter().chain(chosen);
    let in_dirs = dirs.flat_map(fs::read_dir).flatten().flatten().map(|entry| entry.path());
    in_dirs.chain(CONFIG_FILES.map(|file| home(shell).join(file))).collect()
}

/// The mirror directories that the engines search by default.
fn implied_mirrors(root: &Path, shell: &Shell) -> Vec<PathBuf> {
    let own =
        shell.var("XDG_DATA_HOME").map_or_else(|| home(shell).join(".local/share"), PathBuf::from);
    let shared = std::env::split_paths(shell.var("XDG_DATA_DIRS").unwrap_or(DATA_DIRS.as_ref()));
    let below = |dir: PathBuf| ["terraform/plugins", "opentofu/plugins"].map(|way| dir.join(way));
    let fixed = [
        root.join("terraform.d/plugins"),
        "/Library/Application Support/io.terraform/plugins".into(),
    ];
    let in_home = HOME_MIRRORS.map(|dir| home(shell).join(dir));
    shared.chain([own]).flat_map(below).chain(fixed).chain(in_home).collect()
}
