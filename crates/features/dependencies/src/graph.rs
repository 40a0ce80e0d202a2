//! Walking the graph from one workspace, so that no query grows with the number of workspaces.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use tfleet_control::Result;
use tfleet_control::feature::Db;
use tfleet_types::{StateAddress, Workspace, WorkspaceKey};

use crate::records::{Edge, Link, Reader, Source, links_from, sources_at};

const MOST_ANCESTORS: usize = 200;
/// More than two functions' clocks differ.
const CLOCK_TOLERANCE: Duration = Duration::from_secs(30);

/// An edge, with the workspace at its other end.
#[derive(Clone)]
pub(crate) struct Upstream {
    pub(crate) edge: Edge,
    pub(crate) source: Source,
    pub(crate) workspace: Workspace,
}

impl Upstream {
    /// Whether outputs that the reader uses have changed since it took them in.
    pub(crate) fn has_news(&self) -> bool {
        let Self { edge, source, .. } = self;
        source.changes > edge.triggered_by
            && source.changed_at + CLOCK_TOLERANCE > edge.read_at
            && source.outputs.hash_of(&edge.outputs) != edge.hash
    }
}

/// Credentials for a backend are no grant: without one, another team learns nothing here.
pub(crate) fn may_follow(reader: &WorkspaceKey, source: &Workspace) -> bool {
    source.key() != *reader && (source.team == reader.team || source.grants(reader))
}

pub(crate) async fn upstream_of(db: &Db, reader: &Reader) -> Result<Vec<Upstream>> {
    let mut all = Vec::new();
    for edge in &reader.edges {
        for source in db.follow(db.entries::<Source>(&sources_at(&edge.from)).await?).await? {
            let workspace = db.workspace(&source.at).await?.filter(|it| may_follow(&reader.at, it));
            all.extend(workspace.map(|workspace| Upstream {
                edge: edge.clone(),
                source: source.record,
                workspace,
            }));
        }
    }
    Ok(all)
}

/// The workspaces that may read `source`. Their own records say whether they still do.
pub(crate) async fn linked_to(db: &Db, source: &Workspace) -> Result<BTreeSet<WorkspaceKey>> {
    let mut all = BTreeSet::new();
    for address in StateAddress::all_of(source) {
        all.extend(
            db.list::<Link>(&links_from(&address)).await?.into_iter().map(|it| it.record.reader),
        );
    }
    all.retain(|reader| may_follow(reader, source));
    Ok(all)
}

/// A workspace, with what it reads.
pub(crate) struct Node {
    pub(crate) workspace: Workspace,
    pub(crate) reader: Reader,
    pub(crate) upstream: Vec<Upstream>,
}

impl Node {
    pub(crate) async fn read(db: &Db, workspace: Workspace) -> Result<Self> {
        let stored = db.get::<Reader>(&workspace.key()).await?;
        let reader = stored.map_or_else(|| Reader::new(workspace.key()), |it| it.record);
        Ok(Self { upstream: upstream_of(db, &reader).await?, reader, workspace })
    }

    /// Everything that it reads, directly or not, nearest first. In a cycle, that includes itself.
    pub(crate) async fn ancestors(&self, db: &Db) -> Result<Vec<Self>> {
        let sources = |node: &Self| {
            node.upstream.iter().map(|it| it.workspace.clone()).collect::<VecDeque<_>>()
        };
        let (mut found, mut seen, mut queue) = (Vec::new(), BTreeSet::new(), sources(self));
        while let Some(workspace) = queue.pop_front().filter(|_| found.len() < MOST_ANCESTORS) {
            if seen.insert(workspace.key()) {
                let node = Self::read(db, workspace).await?;
                queue.extend(sources(&node));
                found.push(node);
            }
        }
        Ok(found)
    }
}

/// The members of the cycles that `member` is in, given pairs of a reader and its source.
pub(crate) fn cycle_of<T: Ord + Clone>(member: &T, edges: &[(T, T)]) -> BTreeSet<T> {
    let reach = |forwards: bool| {
        let (mut found, mut queue) = (BTreeSet::new(), vec![member]);
        while let Some(from) = queue.pop() {
            let steps = edges.iter().map(|(a, b)| if forwards { (a, b) } else { (b, a) });
            queue.extend(steps.filter(|(a, b)| *a == from && found.insert(*b)).map(|(_, b)| b));
        }
        found
    };
    reach(true).intersection(&reach(false)).map(|it| (*it).clone()).collect()
}
