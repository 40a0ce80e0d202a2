//! Gives each root a unique name, and finds roots that share a state or a name.

use std::collections::{BTreeMap, BTreeSet};
use tfleet_hcl::backend::is_named_like_a_credential;

use tfleet_types::quoted;

use super::Root;
use crate::tree::{join, shown};

/// A root that shares a state or a name with another. `place` is its index.
pub(super) struct Clash {
    pub(super) place: usize,
    pub(super) cause: String,
    pub(super) way_out: &'static str,
}

impl Root {
    fn stem(&self) -> &str {
        self.settings.stem.as_deref().unwrap_or(shown(&self.dir))
    }

    /// A name that distinguishes this root from the other states of its directory.
    pub(crate) fn full_name(&self) -> String {
        let inside = join(&self.dir, "");
        let files =
            self.backend_files.iter().map(|file| file.strip_prefix(&inside).unwrap_or(file));
        // A credential does not tell states apart, and must not be in a name.
        let settings =
            self.backend_settings.iter().filter(|(key, _)| !is_named_like_a_credential(key));
        let files = files.chain(settings.map(|(_, value)| value.as_str()));
        let has_workspace = !self.workspace.is_default() || files.clone().next().is_none();
        let workspace = has_workspace.then(|| self.workspace.as_str());
        [self.stem()].into_iter().chain(workspace).chain(files).collect::<Vec<_>>().join(":")
    }
}

fn count<T: Ord>(items: impl Iterator<Item = T>) -> BTreeMap<T, usize> {
    let mut counts = BTreeMap::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    counts
}

/// Sorts `roots` by directory and names them. No two get the same name, even if they clash.
pub(super) fn settle(roots: &mut [Root]) -> Vec<Clash> {
    roots.sort_by(|a, b| a.dir.cmp(&b.dir));
    let (wanted, clashes) = (wanted_names(roots), clashes(roots));
    let all: BTreeSet<_> = wanted.iter().collect();
    let mut uses = BTreeMap::<_, usize>::new();
    for (root, name) in roots.iter_mut().zip(&wanted) {
        let number = uses.entry(name).or_default();
        root.name = loop {
            *number += 1;
            match format!("{name}#{number}") {
                _ if *number == 1 => break name.clone(),
                numbered if !all.contains(&numbered) => break numbered,
                _ => {}
            }
        };
    }
    clashes
}

fn wanted_names(roots: &[Root]) -> Vec<String> {
    let given: BTreeSet<_> = roots.iter().filter_map(|root| root.settings.name.as_ref()).collect();
    let in_dir = count(roots.iter().map(|root| &root.dir));
    let in_workspace = count(roots.iter().map(|root| (&root.dir, &root.workspace)));
    let wanted = |root: &Root| {
        let alone = (in_dir[&root.dir] == 1).then(|| root.stem().to_owned());
        let by_workspace = (in_workspace[&(&root.dir, &root.workspace)] == 1)
            .then(|| format!("{}:{}", root.stem(), root.workspace));
        let derived = alone.into_iter().chain(by_workspace).find(|name| !given.contains(name));
        root.settings.name.clone().or(derived).unwrap_or_else(|| root.full_name())
    };
    roots.iter().map(wanted).collect()
}

fn clashes(roots: &[Root]) -> Vec<Clash> {
    let states = count(roots.iter().map(Root::state));
    let names = count(roots.iter().filter_map(|root| root.settings.name.as_ref()));
    let clash = |(place, root): (usize, &Root)| {
        let (cause, way_out) = if states[&root.state()] > 1 {
            let dir = quoted(shown(&root.dir));
            let cause = format!("two roots in {dir} would share a state");
            (cause, "give each its own CLI workspace or backend file")
        } else {
            let name = root.settings.name.as_ref().filter(|name| names[name] > 1)?;
            (format!("two roots are named {}", quoted(name)), "rename one of them")
        };
        Some(Clash { place, cause, way_out })
    };
    roots.iter().enumerate().filter_map(clash).collect()
}
