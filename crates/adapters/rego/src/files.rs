//! Reads a directory of policies.

use std::io::Read;
use std::path::Path;

use tfleet_types::{PolicyFiles, Problem, Result, decode_text, limits};
use walkdir::WalkDir;

/// HCP Terraform's list of a set's policies.
pub(crate) const MANIFEST: &str = "policies.hcl";
/// Mock plans can be large.
const WITH_TESTS_BYTES: u64 = limits::POLICY_INPUT_BYTES;

/// The policies and data below `dir`, without tests and their mocks.
pub fn read_set(dir: &Path) -> Result<PolicyFiles> {
    let files = read(dir, limits::POLICY_SET_BYTES, |path| !is_for_tests(path))?;
    limits::check_json("the policy set", &files, limits::POLICY_SET_BYTES).map(|()| files)
}

pub fn read_with_tests(dir: &Path) -> Result<PolicyFiles> {
    read(dir, WITH_TESTS_BYTES, |_| true)
}

/// A directory's name does not count, since `test` may be an environment with policies of its own.
pub(crate) fn is_for_tests(path: &str) -> bool {
    let stem = path.rsplit_once('.').unwrap_or_default().0;
    ["_test", ".test", "_mock", ".mock"].iter().any(|end| stem.ends_with(end))
}

fn read(dir: &Path, limit: u64, is_wanted: impl Fn(&str) -> bool) -> Result<PolicyFiles> {
    let unreadable = |path: &Path, error: &dyn std::fmt::Display| {
        Problem::invalid(format!("could not read {}: {error}", path.display()))
    };
    let is_hidden = |it: &walkdir::DirEntry| {
        it.depth() > 0 && it.file_name().as_encoded_bytes().starts_with(b".")
    };
    let (mut files, mut size) = (PolicyFiles::new(), 0);
    for entry in WalkDir::new(dir).follow_links(true).into_iter().filter_entry(|it| !is_hidden(it))
    {
        let entry = entry.map_err(|error| unreadable(dir, &error))?;
        let path = entry.path();
        let name = match entry.depth() {
            0 => entry.file_name().to_string_lossy(),
            _ => path.strip_prefix(dir).unwrap_or(path).to_string_lossy(),
        };
        let is_known = name == MANIFEST
            || [".rego", ".json", ".yaml", ".yml"].iter().any(|end| name.ends_with(end));
        if entry.file_type().is_file() && is_known && is_wanted(&name) {
            let mut bytes = Vec::new();
            let file = std::fs::File::open(path)
                .and_then(|file| file.take(limit + 1).read_to_end(&mut bytes));
            size += file.map_err(|error| unreadable(path, &error))? as u64;
            limits::check(&dir.display().to_string(), size, limit)?;
            let text =
                decode_text(&bytes).ok_or_else(|| unreadable(path, &"it is not UTF-8 text"))?;
            files.insert(name.into_owned(), text);
        }
    }
    Ok(files)
}
