//! A repository's roots at one time.

use std::collections::BTreeSet;

use tfleet_types::Result;

use crate::manifest::{Layout, Manifest};
use crate::root_scan::RootScan;
use crate::tree::{Tree, Versions};

pub(crate) struct Snapshot {
    pub(crate) tree: Tree,
    pub(crate) root_scan: RootScan,
    pub(crate) layout: Layout,
}

impl Snapshot {
    pub(crate) fn of(tree: Tree) -> Result<Self> {
        let (manifest, root_scan) = (Manifest::read(&tree)?, RootScan::of(&tree));
        Ok(Self { layout: manifest.layout(&tree, &root_scan)?, tree, root_scan })
    }

    /// As it was with `versions`. A config that was broken then must not stop the change that
    /// mends it, so it counts as none.
    pub(crate) fn earlier(&self, versions: &Versions) -> Self {
        let tree = self.tree.with(versions);
        let root_scan =
            self.root_scan.again(&tree, &versions.keys().cloned().collect::<BTreeSet<_>>());
        let layout = Manifest::read(&tree).and_then(|manifest| manifest.layout(&tree, &root_scan));
        let layout = layout.unwrap_or_else(|_| Layout::found(&tree, &root_scan));
        Self { tree, root_scan, layout }
    }

    /// What the config in `other` makes of this snapshot's directories. None if it is broken.
    pub(crate) fn layout_by(&self, other: &Tree) -> Option<Layout> {
        Manifest::read(other).ok()?.layout(&self.tree, &self.root_scan).ok()
    }
}
