//! Orders the affected roots by group, by the states that they read, and by their `after` lists.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use tfleet_types::list_first_few;

use crate::manifest::{MAX_AFTER, Root};
use crate::pattern::Globs;
use crate::snapshot::Snapshot;
use crate::states::States;

/// The order in which to apply roots. Each root is identified by its index in the layout.
pub(crate) struct ApplyOrder {
    /// Every root in order, with the affected roots that must be applied before it.
    pub(crate) roots: Vec<(usize, Vec<usize>)>,
    pub(crate) warnings: Vec<String>,
}

/// Resolves the entries of `after` and `depends_on` to roots.
struct Names<'a> {
    by_name: HashMap<&'a str, usize>,
    by_dir: BTreeMap<&'a str, Vec<usize>>,
    dirs: BTreeSet<String>,
    globs: Globs,
}

impl<'a> Names<'a> {
    fn new(roots: &'a [Root]) -> Self {
        let (mut by_name, mut by_dir) = (HashMap::new(), BTreeMap::<_, Vec<_>>::new());
        for (place, root) in roots.iter().enumerate() {
            by_name.insert(root.name.as_str(), place);
            by_dir.entry(root.dir.as_str()).or_default().push(place);
        }
        let dirs = by_dir.keys().map(|&dir| dir.to_owned()).collect();
        Self { by_name, by_dir, dirs, globs: Globs::default() }
    }

    /// Returns the root named `text`, or else the roots in the directories that `text` matches.
    fn find(&mut self, text: &str) -> Vec<usize> {
        if let Some(&place) = self.by_name.get(text) {
            return vec![place];
        }
        let pattern = self.globs.pattern("", text);
        let dirs = pattern.map(|pattern| pattern.matching(&self.dirs)).unwrap_or_default();
        dirs.into_iter()
            .filter_map(|dir| self.by_dir.get(dir.as_str()))
            .flatten()
            .copied()
            .collect()
    }
}

/// Resolves each affected root's `after` list. Also returns the entries that match no root.
fn told<'a>(roots: &'a [Root], affected: &[bool]) -> (Vec<BTreeSet<usize>>, Vec<&'a str>) {
    let texts: BTreeSet<_> = roots.iter().flat_map(|root| &root.settings.after).collect();
    let (mut names, mut named, mut unknown) = (Names::new(roots), HashMap::new(), Vec::new());
    for text in texts {
        let mut found = names.find(text);
        unknown.extend(found.is_empty().then_some(text.as_str()));
        found.retain(|&place| affected[place]);
        named.insert(text, found);
    }
    let of_root = |(place, root): (usize, &Root)| {
        let mut told = BTreeSet::new();
        for text in root.settings.after.iter().filter(|_| affected[place]) {
            // A root waits for another state in its own directory only if it names that state.
            let is_meant = |other: &&usize| {
                **other != place && (roots[**other].dir != root.dir || roots[**other].name == *text)
            };
            told.extend(named[text].iter().filter(is_meant).take(MAX_AFTER + 1));
            if told.len() > MAX_AFTER {
                break;
            }
        }
        told
    };
    (roots.iter().enumerate().map(of_root).collect(), unknown)
}

pub(crate) fn in_order(now: &Snapshot, affected: &[bool]) -> ApplyOrder {
    let roots = &now.layout.roots;
    let (told, unknown) = told(roots, affected);
    let mut states = States::new(now, (0..roots.len()).filter(|&place| affected[place]));
    let group = |place: usize| roots[place].settings.group;
    let needs_of = |place: usize| {
        let mut needs = told[place].clone();
        if affected[place] {
            // An explicit `after` wins over an opposite order inferred from the configuration.
            let read = states.read_by(&roots[place], MAX_AFTER);
            needs.extend(read.into_iter().filter(|&other| !told[other].contains(&place)));
        }
        // Higher groups are applied later, so waiting for one would deadlock.
        needs.retain(|&other| other != place && group(other) <= group(place));
        needs
    };
    let needs: Vec<_> = (0..roots.len()).map(needs_of).collect();
    let mut starts: Vec<_> = (0..roots.len()).collect();
    starts.sort_by_key(|&place| group(place));
    let ordered = depth_first(&starts, &needs);

    let dropped = ordered.iter().flat_map(|(place, after)| {
        let dropped = told[*place].iter().filter(|other| after.binary_search(other).is_err());
        dropped.map(|&other| format!("{} after {}", roots[*place].name, roots[other].name))
    });
    let unknown = list_first_few(unknown).map(|texts| {
        format!("no root matches {texts} in `after` or `depends_on`, so it is ignored")
    });
    let dropped = list_first_few(dropped).map(|links| {
        format!("these dependencies contradict the group order or form a cycle, and are ignored: {links}")
    });
    ApplyOrder { roots: ordered, warnings: unknown.into_iter().chain(dropped).collect() }
}

/// Sorts topologically, and pairs each root with its sorted dependencies. A cycle is broken by
/// dropping one dependency.
fn depth_first(starts: &[usize], needs: &[BTreeSet<usize>]) -> Vec<(usize, Vec<usize>)> {
    let (mut seen, mut done) = (vec![false; needs.len()], vec![false; needs.len()]);
    let mut pending: Vec<_> = starts.iter().rev().map(|&place| (place, false)).collect();
    let mut ordered = Vec::new();
    while let Some((place, is_due)) = pending.pop() {
        if is_due {
            ordered.push((place, needs[place].iter().copied().filter(|&it| done[it]).collect()));
            done[place] = true;
        } else if !std::mem::replace(&mut seen[place], true) {
            pending.push((place, true));
            pending.extend(needs[place].iter().rev().map(|&need| (need, false)));
        }
    }
    ordered
}
