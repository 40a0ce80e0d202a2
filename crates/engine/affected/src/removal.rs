//! Orders the destroy plans of the roots that a change deletes.

use std::collections::{BTreeMap, BTreeSet};

use tfleet_files::paths::parent;
use tfleet_types::FoundRoot;

use crate::dir::is_config;
use crate::manifest::MAX_AFTER;
use crate::order::in_order;
use crate::snapshot::Snapshot;

/// The contents of the configuration files in `dir`.
fn configuration(snapshot: &Snapshot, dir: &str) -> BTreeSet<Option<String>> {
    let below =
        snapshot.tree.files.range(dir.to_owned()..).take_while(|file| file.starts_with(dir));
    below
        .filter(|file| parent(file) == dir && is_config(file))
        .map(|file| snapshot.tree.read(file))
        .collect()
}

/// `removed` has the names of the deleted roots, by their index in `earlier`. A reader is destroyed
/// before the root that it reads, and all of them after every root that stays.
pub(crate) fn to_destroy(
    removed: &BTreeMap<usize, String>,
    now: &Snapshot,
    earlier: &Snapshot,
) -> Vec<FoundRoot> {
    if removed.is_empty() {
        return Vec::new();
    }
    let added = now.layout.roots.iter().filter(|root| !earlier.root_scan.has(&root.dir));
    let added: BTreeSet<_> =
        added.map(|root| configuration(now, &root.dir)).filter(|it| !it.is_empty()).collect();
    let roots = &earlier.layout.roots;
    let is_gone = |place| {
        removed.contains_key(&place) && !added.contains(&configuration(earlier, &roots[place].dir))
    };
    let is_gone: Vec<_> = (0..roots.len()).map(is_gone).collect();
    let mut order = in_order(earlier, &is_gone).roots;
    order.retain(|(place, _)| is_gone[*place]);

    let found = |place: &usize| {
        let root = &roots[*place];
        let follows = |(other, after): &&(usize, Vec<usize>)| {
            after.contains(place) || roots[*other].settings.group > root.settings.group
        };
        FoundRoot {
            name: removed[place].clone(),
            after: order
                .iter()
                .filter(follows)
                .take(MAX_AFTER)
                .map(|(it, _)| removed[it].clone())
                .collect(),
            because: vec![root.found().dir.to_string()],
            group: i32::MAX,
            is_removed: true,
            has_backend: earlier
                .root_scan
                .dirs
                .get(&root.dir)
                .is_some_and(|it| it.backend.is_some() || it.is_terragrunt()),
            ..root.found()
        }
    };
    order.iter().rev().map(|(place, _)| found(place)).collect()
}
