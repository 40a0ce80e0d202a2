//! Saves the lock file and modules from an import's init, which every later job starts from.

use std::fs;
use std::path::Path;

use tfleet_files::{Context, WorkDir, remove_tree};
use tfleet_hcl::lock_file::NAME as LOCK_FILE;
use tfleet_hcl::module_list;
use tfleet_hcl::module_list::InstalledModule;
use tfleet_sources::{pack_directory, unpack};
use tfleet_stages::Root;
use tfleet_types::{PinnedModule, Result};

pub(crate) fn remote_modules(root: &Root) -> Result<Vec<PinnedModule>> {
    let pinned = |InstalledModule { key, source, version, .. }| PinnedModule {
        key,
        source: root.log.clean(&without_login(&source)),
        version,
    };
    Ok(module_list::remote(&root.dir)?.into_iter().map(pinned).collect())
}

/// Strips credentials from a module source: a password in the URL, or a key in the query.
fn without_login(source: &str) -> String {
    let (address, query) = source.split_once('?').unwrap_or((source, ""));
    let address = match address.split_once("://") {
        Some((scheme, rest)) => {
            let authority = rest.split('/').next().unwrap_or_default();
            format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
        }
        None => address.to_owned(),
    };
    let reference = query.split('&').find(|pair| pair.starts_with("ref="));
    reference.map_or_else(|| address.clone(), |reference| format!("{address}?{reference}"))
}

/// Packs the lock file and remote modules into `to`. Returns false if there is nothing to pin.
pub fn pack_pins(root: &Root, to: &Path) -> Result<bool> {
    let lock_file = root.dir.join(LOCK_FILE);
    let modules = (!remote_modules(root)?.is_empty()).then(|| root.dir.join(module_list::DIR));
    if modules.is_none() && !lock_file.is_file() {
        return Ok(false);
    }
    let is_wanted = |path: &Path| {
        let of_modules = |modules: &Path| modules.starts_with(path) || path.starts_with(modules);
        lock_file.starts_with(path)
            || modules.as_deref().is_some_and(of_modules) && !path.ends_with(".git")
    };
    pack_directory(&root.dir, is_wanted, to).map(|()| true)
}

/// Unpacks the pins into the root, so that init finds each module installed and fetches none.
pub fn place_pins(bundle: &Path, work: &WorkDir) -> Result<()> {
    let (root, unpacked) = (work.find_root()?, work.scratch().join("pins"));
    unpack(bundle, &unpacked)?;
    // Skip a symlink: it points to the source's own lock file, elsewhere in the source.
    for name in
        [LOCK_FILE, ".terraform"].into_iter().filter(|name| !unpacked.join(name).is_symlink())
    {
        let (from, to) = (unpacked.join(name), root.join(name));
        if from.exists() {
            remove_tree(&to)?;
            fs::rename(from, &to).doing("write", &to)?;
        }
    }
    remove_tree(bundle)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn source_is_shown_without_its_password_or_key() {
        for (source, shown) in [
            (
                "git::https://me:pw@git.test/m.git//a@b?sshkey=k&ref=v1",
                "git::https://git.test/m.git//a@b?ref=v1",
            ),
            ("registry.test/acme/vm/aws", "registry.test/acme/vm/aws"),
        ] {
            assert_eq!(without_login(source), shown);
        }
    }
}
