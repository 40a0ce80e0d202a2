//! A unit's `.terragrunt-cache`, where Terragrunt assembles the unit's module.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use tfleet_files::{Context, read_bytes, remove_tree};
use tfleet_hcl::backend::{Initialized, STATE_FILE, shell_quote_path};
use tfleet_types::{Digest, Problem, Result, StateHeader, WorkspaceName, limits};
use walkdir::WalkDir;

use crate::CACHE_DIR;

/// Terragrunt leaves this file in each directory where it runs the engine.
const WORKING_DIR_MARK: &str = ".terragrunt-module-manifest";

/// The files below `dir`, except those in `.terraform` and `.git`.
fn files_below(dir: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let walk = WalkDir::new(dir).sort_by_file_name().into_iter();
    let walk = walk.filter_entry(|it| it.file_name() != ".terraform" && it.file_name() != ".git");
    walk.flatten().filter(|it| it.file_type().is_file()).map(walkdir::DirEntry::into_path)
}

/// The directories where earlier Terragrunt runs by hand have run the engine for `unit`.
fn working_dirs(unit: &Path) -> impl Iterator<Item = PathBuf> {
    let marks = files_below(&unit.join(CACHE_DIR)).filter(|it| it.ends_with(WORKING_DIR_MARK));
    marks.filter_map(|mark| mark.parent().map(Path::to_owned))
}

/// The CLI workspace that was chosen with `terragrunt run -- workspace select`.
pub fn selected_cli_workspace(unit: &Path) -> Option<String> {
    working_dirs(unit)
        .find_map(|dir| Initialized::read(&dir.join(".terraform")).ok()?.cli_workspace)
}

/// Fails if Terragrunt has left a state file in the unit or its cache, unless that state is `known`
/// to `workspace`. `shown_as` is the unit's path for the error message.
pub fn check_no_stray_state(
    (unit, shown_as): (&Path, &Path),
    workspace: &WorkspaceName,
    known: &[Digest],
) -> Result<()> {
    let files = working_dirs(unit).flat_map(|dir| files_below(&dir));
    let files = Some(unit.join(STATE_FILE)).filter(|it| it.is_file()).into_iter().chain(files);
    for file in files.filter(|file| file.extension().is_some_and(|it| it == "tfstate")) {
        let state = read_bytes(&file, limits::STATE_BYTES)?;
        if StateHeader::parse(&state).is_ok_and(|it| it.may_hold_resources())
            && !known.contains(&Digest::of(&state))
        {
            let file = shown_as.join(file.strip_prefix(unit).unwrap_or(&file));
            return Err(Problem::conflict(format!(
                "there is a state in {}, which was not pushed to workspace `{workspace}`",
                file.display()
            ))
            .hint(format!(
                "hand it over with `tfleet state push {} --workspace {workspace}`, or remove it \
                 if it is an old copy",
                shell_quote_path(&file)
            )));
        }
    }
    Ok(())
}

/// A copy of the cache's files as a plan left them. Each Terragrunt run regenerates those files.
pub struct Snapshot {
    cache: PathBuf,
    copy: TempDir,
}

impl Snapshot {
    pub fn take(unit: &Path, scratch: &Path) -> Result<Self> {
        let copy = TempDir::new_in(scratch).doing("write in", scratch)?;
        let cache = unit.join(CACHE_DIR);
        copy_files(&cache, copy.path())?;
        Ok(Self { cache, copy })
    }

    /// Copies the files back. Files added since the snapshot stay.
    pub fn restore(&self) -> Result<()> {
        copy_files(self.copy.path(), &self.cache)
    }
}

fn copy_files(from: &Path, to: &Path) -> Result<()> {
    for file in files_below(from) {
        let copy = to.join(file.strip_prefix(from).doing("copy", &file)?);
        // The existing file may be read-only, or may have become a symlink.
        remove_tree(&copy)?;
        let made = fs::create_dir_all(copy.parent().unwrap_or(to));
        made.and_then(|()| fs::copy(&file, &copy)).doing("copy", &file)?;
    }
    Ok(())
}
