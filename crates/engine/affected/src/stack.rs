//! Finds the source directories of a Terragrunt stack's units.

use std::collections::BTreeSet;

use tfleet_hcl::Body;

use crate::tree::{Tree, join, upwards};

/// Returns the local source directories of the `unit` and `stack` blocks, or `None` if a source
/// cannot be evaluated.
pub(crate) fn templates(
    tree: &Tree,
    dir: &str,
    body: &Body,
    links: &mut Vec<String>,
) -> Option<BTreeSet<String>> {
    let mut templates = BTreeSet::new();
    for block in body.blocks("unit").chain(body.blocks("stack")) {
        let source = block.body.attributes.get("source")?.source.trim();
        let source = source.strip_prefix('"')?.strip_suffix('"')?;
        if !is_remote(source) {
            let (from, way) =
                split_start(tree, dir, source).filter(|(_, way)| !way.contains("${"))?;
            templates.extend(tree.resolve(&from, way, links));
        }
    }
    Some(templates)
}

fn is_remote(source: &str) -> bool {
    ["::", "://", "git@", "github.com/"].iter().any(|mark| source.contains(mark))
}

/// Splits `source` into its starting directory and the path from there.
fn split_start<'a>(tree: &Tree, dir: &str, source: &'a str) -> Option<(String, &'a str)> {
    let Some(computed) = source.strip_prefix("${") else { return Some((dir.into(), source)) };
    let (call, way) = computed.split_once('}')?;
    let from = match call.trim() {
        "get_repo_root()" | "get_path_to_repo_root()" => String::new(),
        "get_terragrunt_dir()" => dir.into(),
        call => {
            let name = call.strip_prefix("find_in_parent_folders(\"")?.strip_suffix("\")")?;
            upwards(dir).skip(1).map(|dir| join(dir, name)).find(|path| tree.has_dir(path))?
        }
    };
    Some((from, way))
}
