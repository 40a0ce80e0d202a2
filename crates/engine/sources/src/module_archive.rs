//! Packs a module for the registry, as the `.tar.gz` that the engines unpack.

use std::collections::BTreeMap;
use std::path::Path;

use ::ignore::WalkBuilder;
use flate2::Compression;
use flate2::write::GzEncoder;
use serde::de::IgnoredAny;
use tar::{Builder, HeaderMode};
use tfleet_files::{Context, read_bytes, read_lossy};
use tfleet_hcl::{Module, file_name, likely_engine};
use tfleet_types::{Problem, Result, limits};

use crate::ignore::IgnoreRules;

/// Every member of the team can read a module, and these may hold secrets.
fn is_private(path: &Path) -> bool {
    let name = file_name(path);
    matches!(name.as_str(), ".git" | ".terraform" | ".terragrunt-cache")
        || name.starts_with(".env")
        || [".tfstate", ".tfvars", ".tfplan"].iter().any(|kind| name.contains(kind))
}

/// People give states and plans any name. A saved plan is a zip whose first entry is `tfplan`.
fn is_state_or_plan(file: &Path) -> Result<bool> {
    let text = read_lossy(file, limits::CHECKED_ARCHIVE_BYTES)?;
    let keys: BTreeMap<String, IgnoredAny> = serde_json::from_str(&text).unwrap_or_default();
    let bytes = read_bytes(file, limits::CHECKED_ARCHIVE_BYTES)?;
    Ok(["lineage", "planned_values"].iter().any(|key| keys.contains_key(*key))
        || bytes.starts_with(b"PK") && bytes.get(30..36) == Some(b"tfplan"))
}

/// The engines refuse a local source that leaves the package, and a version cannot be deleted.
fn check_is_whole(dir: &Path) -> Result<()> {
    let engine = likely_engine(dir);
    let reached = Module::load_root(dir, engine)?.reached(dir, engine)?;
    let is_linked = |path: &Path| {
        walkdir::WalkDir::new(dir)
            .into_iter()
            .flatten()
            .any(|it| it.path().canonicalize().is_ok_and(|it| path.starts_with(it)))
    };
    match reached.iter().find(|(path, _)| !is_linked(path)) {
        Some((path, _)) => Err(Problem::invalid(format!(
            "the module calls {}, which is outside it",
            path.display()
        ))
        .hint("publish that module too, and call it from the registry")),
        None => Ok(()),
    }
}

/// The same files give the same bytes. Links are followed, since the engines unpack none, but must
/// stay within `top`.
pub fn pack_module(dir: &Path, top: &Path) -> Result<Vec<u8>> {
    check_is_whole(dir)?;
    let dir = &dir.canonicalize().doing("read", dir)?;
    let (top, mut total) = (top.canonicalize().doing("read", top)?, 0);
    let rules = IgnoreRules::read(dir, &top)?;
    let mut archive = Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    archive.mode(HeaderMode::Deterministic);
    let mut walk = WalkBuilder::new(dir);
    walk.hidden(false)
        .ignore(false)
        .git_global(false)
        .follow_links(true)
        .sort_by_file_name(Ord::cmp);
    walk.filter_entry(move |it| {
        !is_private(it.path()) && !rules.exclude(it.path(), it.path().is_dir())
    });
    for entry in walk.build() {
        let path = entry.doing("read", dir)?.into_path();
        if !path.canonicalize().doing("read", &path)?.starts_with(&top) {
            return Err(Problem::invalid(format!(
                "{} leads out of {}",
                path.display(),
                top.display()
            )));
        }
        if path.is_file() && !is_state_or_plan(&path)? {
            total += path.metadata().doing("read", &path)?.len();
            limits::check("the module", total, limits::CHECKED_ARCHIVE_BYTES)?;
            let name = path.strip_prefix(dir).unwrap_or(&path);
            archive.append_path_with_name(&path, name).doing("pack", &path)?;
        }
    }
    archive.into_inner().and_then(GzEncoder::finish).doing("pack", dir)
}
