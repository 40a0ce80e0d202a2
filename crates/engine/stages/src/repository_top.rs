//! Recreates the repository's top directory for Terragrunt's `get_repo_root()` and similar
//! functions, which ask git. The result often goes into a state key, so it must match the user's.

use std::path::{Path, PathBuf};

use tfleet_sources::{is_stub, write_stub};
use tfleet_types::Result;

/// The top of the repository or submodule that `unit` came from.
pub(crate) fn top_around(unit: &Path, tree: &Path) -> PathBuf {
    let mut dirs = unit.ancestors().take_while(|dir| dir.starts_with(tree));
    dirs.find(|dir| dir.join(".git").exists()).unwrap_or(tree).to_owned()
}

/// Makes `top` a stub git repository, unless it already is such a stub.
pub(crate) fn make(top: &Path) -> Result<()> {
    if is_stub(&top.join(".git")) { Ok(()) } else { write_stub(top, None) }
}
