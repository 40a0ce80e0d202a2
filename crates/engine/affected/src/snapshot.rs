//! A repository's files and roots at one point in its history.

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

    /// The snapshot with the old file `versions` restored. An invalid old config counts as no
    /// config, so that it cannot block the change that fixes it.
    pub(crate) fn earlier(&self, versions: &Versions) -> Self {
        let tree = self.tree.with(versions);
        let root_scan =
            self.root_scan.again(&tree, &versions.keys().cloned().collect::<BTreeSet<_>>());
        let layout = Manifest::read(&tree).and_then(|manifest| manifest.layout(&tree, &root_scan));
        let layout = layout.unwrap_or_else(|_| Layout::found(&tree, &root_scan));
        Self { tree, root_scan, layout }
    }

    /// Applies the config in `other` to this snapshot's directories. Returns `None` if it is
    /// invalid.
    pub(crate) fn layout_by(&self, other: &Tree) -> Option<Layout> {
        Manifest::read(other).ok()?.layout(&self.tree, &self.root_scan).ok()
    }
}
