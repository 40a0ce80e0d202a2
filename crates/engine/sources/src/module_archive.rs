//! Packs a module for the registry, as the `.tar.gz` that the engines unpack.

use std::fs::File;
use std::path::Path;

use ::ignore::WalkBuilder;
use flate2::Compression;
use flate2::write::GzEncoder;
use tar::{Builder, HeaderMode};
use tfleet_files::Context;
use tfleet_hcl::{Module, file_name, likely_engine};
use tfleet_types::{Problem, Result, limits};

/// Every job of the team can read a module, and these may hold secrets.
fn is_private(path: &Path) -> bool {
    let name = file_name(path);
    matches!(name.as_str(), ".git" | ".terraform" | ".terragrunt-cache" | ".env")
        || [".tfstate", ".tfvars", ".tfplan"].iter().any(|kind| name.contains(kind))
}

/// The same files give the same bytes. Links are followed, since the engines unpack none, but must
/// stay within `top`.
pub fn pack_module(dir: &Path, top: &Path) -> Result<Vec<u8>> {
    Module::load_root(dir, likely_engine(dir))?;
    let (top, mut total) = (top.canonicalize().doing("read", top)?, 0);
    let mut archive = Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    archive.mode(HeaderMode::Deterministic);
    let mut walk = WalkBuilder::new(dir);
    walk.hidden(false)
        .ignore(false)
        .git_global(false)
        .follow_links(true)
        .sort_by_file_name(Ord::cmp);
    walk.add_custom_ignore_filename(".terraformignore").filter_entry(|it| !is_private(it.path()));
    for entry in walk.build() {
        let path = entry.doing("read", dir)?.into_path();
        if !path.canonicalize().doing("read", &path)?.starts_with(&top) {
            return Err(Problem::invalid(format!(
                "{} leads out of {}",
                path.display(),
                top.display()
            )));
        }
        if path.is_file() {
            let mut file = File::open(&path).doing("read", &path)?;
            total += file.metadata().doing("read", &path)?.len();
            limits::check("the module", total, limits::CHECKED_ARCHIVE_BYTES)?;
            archive
                .append_file(path.strip_prefix(dir).unwrap_or(&path), &mut file)
                .doing("pack", &path)?;
        }
    }
    archive.into_inner().and_then(GzEncoder::finish).doing("pack", dir)
}
