//! The providers that init installed and verified against the lock file.

use std::fs;
use std::path::{Path, PathBuf};

use tfleet_hcl::lock_file::Pin;
use tfleet_hcl::{TERRAFORM_SUFFIXES, TOFU_SUFFIXES, file_name, files_in, lock_file};
use walkdir::WalkDir;

use crate::stamp;

/// A snapshot of the installed providers. An engine does not verify a provider that is started for
/// it, so the proxy is used only while the snapshot equals the one taken right after init.
#[derive(Debug, PartialEq)]
pub struct InstalledProviders {
    pub(crate) programs: Vec<Program>,
    /// The [`stamp`] of the lock file, the root's configuration files and each provider's files.
    stamps: Vec<(PathBuf, String)>,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Program {
    pub(crate) address: String,
    pub(crate) path: PathBuf,
    /// The provider's entry in the lock file. Init has checked the files against its hashes.
    pub(crate) identity: String,
}

impl InstalledProviders {
    /// Returns `None` if the root has no providers, or a provider's program cannot be identified.
    pub fn find(root: &Path) -> Option<Self> {
        let mut files = files_in(root, &[TERRAFORM_SUFFIXES, TOFU_SUFFIXES].concat()).ok()?;
        files.push(root.join(lock_file::NAME));
        let mut programs = Vec::new();
        for Pin { address, package, mut hashes, .. } in lock_file::pins(root) {
            hashes.sort();
            let identity = (!hashes.is_empty()).then(|| format!("{package} {hashes:?}"))?;
            let package = root.join(".terraform/providers").join(&package);
            for entry in WalkDir::new(&package).follow_links(true).sort_by_file_name() {
                files.push(entry.ok()?.into_path());
            }
            let path = program_in(&package, address.rsplit('/').next()?)?;
            programs.push(Program { address, path, identity });
        }
        let stamped = |file: PathBuf| stamp(&file).ok().map(|stamp| (file, stamp));
        let stamps = files.into_iter().map(stamped).collect::<Option<_>>()?;
        (!programs.is_empty()).then_some(Self { programs, stamps })
    }

    pub fn count(&self) -> usize {
        self.programs.len()
    }
}

fn program_in(package: &Path, kind: &str) -> Option<PathBuf> {
    let prefix = format!("terraform-provider-{kind}");
    let files = fs::read_dir(package).ok()?.flatten().map(|entry| entry.path());
    let named: Vec<_> = files.filter(|path| file_name(path).starts_with(&prefix)).collect();
    <[PathBuf; 1]>::try_from(named).ok().map(|[program]| program)
}
