//! This feature's records.

use serde::{Deserialize, Serialize};
use tfleet_control::feature::{Db, Features, Record};
use tfleet_control::{Result, timed};
use tfleet_ports::{Function, Key, Query};
use tfleet_types::{
    JobId, OutputHashes, OutputNames, StateAddress, TeamName, Timestamp, WorkspaceKey,
};

pub(crate) const DUE: &str = "due-triggers";

/// A workspace that reads others.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reader {
    pub(crate) at: WorkspaceKey,
    pub(crate) edges: Vec<Edge>,
    /// The job whose reads the edges are.
    pub(crate) learned_from: Option<JobId>,
    pub(crate) trigger: Option<Trigger>,
    pub(crate) waits_for: Option<Wait>,
    pub(crate) due: Option<Timestamp>,
    /// Rises whenever the record is marked as due, so that a pass which began earlier starts again.
    pub(crate) marks: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Edge {
    pub(crate) from: StateAddress,
    pub(crate) outputs: OutputNames,
    /// The hash of `outputs` as they were last read, or last caused a trigger.
    pub(crate) hash: String,
    pub(crate) read_at: Timestamp,
    /// The source's count of changes at the last trigger. A hash that never comes to match, as with a
    /// data source's `defaults`, so causes one plan and not a loop.
    pub(crate) triggered_by: u64,
    pub(crate) is_manual: bool,
}

/// The latest trigger, until the workspace is applied some other way.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Trigger {
    pub(crate) cause: String,
    /// There is no such job if the plan was refused, but the id still tells the time.
    pub(crate) plan: JobId,
    pub(crate) apply: Option<JobId>,
    /// Why the plan, or the automatic apply, could not be started.
    pub(crate) refusal: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Wait {
    pub(crate) workspace: WorkspaceKey,
    pub(crate) reason: String,
}

/// Says that `reader` may read a state. It is written before the edge, and deleted after it. Index
/// entries would do, but a commit has no room for one for each edge.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Link {
    pub(crate) from: StateAddress,
    pub(crate) reader: WorkspaceKey,
}

/// A workspace's outputs, and the addresses by which readers find them.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Source {
    pub(crate) at: WorkspaceKey,
    pub(crate) revision: u64,
    pub(crate) addresses: Vec<StateAddress>,
    pub(crate) outputs: OutputHashes,
    /// How often the outputs have changed, with the last such change.
    pub(crate) changes: u64,
    pub(crate) changed: OutputNames,
    pub(crate) changed_at: Timestamp,
    pub(crate) changed_by: Option<JobId>,
}

fn sort_key(WorkspaceKey { team, id }: &WorkspaceKey) -> String {
    format!("{team}#{id}")
}

pub(crate) fn readers_in(team: &TeamName) -> Query {
    Query::new(format!("readers#{team}"), usize::MAX)
}

pub(crate) fn links_from(address: &StateAddress) -> Query {
    Query::new(format!("links#{}", address.as_str()), usize::MAX)
}

pub(crate) fn sources_at(address: &StateAddress) -> Query {
    Query::new(format!("sources#{}", address.as_str()), usize::MAX)
}

fn waiters_for(workspace: &WorkspaceKey) -> Query {
    Query::new(format!("waiters#{}", sort_key(workspace)), usize::MAX)
}

impl Reader {
    pub(crate) fn new(at: WorkspaceKey) -> Self {
        Self {
            at,
            edges: Vec::new(),
            learned_from: None,
            trigger: None,
            waits_for: None,
            due: None,
            marks: 0,
        }
    }
}

impl Record for Reader {
    type Owner = Features;
    type Id = WorkspaceKey;

    fn id(&self) -> WorkspaceKey {
        self.at.clone()
    }

    fn key(at: &WorkspaceKey) -> Key {
        Key::new(readers_in(&at.team).partition, at.id.as_str())
    }

    fn indexes(&self) -> Vec<Key> {
        let due = self.due.map(|due| timed(DUE, due, &self.at.team, self.at.id.as_str()));
        let waits = self
            .waits_for
            .as_ref()
            .map(|it| Key::new(waiters_for(&it.workspace).partition, sort_key(&self.at)));
        due.into_iter().chain(waits).collect()
    }

    fn wakes(before: Option<&Self>, after: Option<&Self>) -> Vec<Function> {
        let marks = |it: Option<&Self>| it.map_or(0, |it| it.marks);
        Vec::from_iter((marks(after) > marks(before)).then_some(Function::Reporter))
    }
}

impl Record for Link {
    type Owner = Features;
    type Id = Self;

    fn id(&self) -> Self {
        self.clone()
    }

    fn key(link: &Self) -> Key {
        Key::new(links_from(&link.from).partition, sort_key(&link.reader))
    }
}

impl Record for Source {
    type Owner = Features;
    type Id = WorkspaceKey;

    fn id(&self) -> WorkspaceKey {
        self.at.clone()
    }

    fn key(at: &WorkspaceKey) -> Key {
        Key::new(format!("source#{}", sort_key(at)), "source")
    }

    fn indexes(&self) -> Vec<Key> {
        self.addresses
            .iter()
            .map(|it| Key::new(sources_at(it).partition, sort_key(&self.at)))
            .collect()
    }
}

/// Has the reporter look at the workspace's trigger, if it reads anything.
pub(crate) async fn mark_due(db: &Db, at: &WorkspaceKey) -> Result<()> {
    let mark = |reader: &mut Option<Reader>| {
        // The earliest time, since another function's clock may be behind this one's.
        reader
            .iter_mut()
            .for_each(|it| (it.due, it.marks) = (Some(Timestamp::from_millis(0)), it.marks + 1));
        Ok(())
    };
    db.edit(at, mark).await
}

pub(crate) async fn wake_waiters(db: &Db, workspace: &WorkspaceKey) -> Result<()> {
    for waiter in db.entries::<Reader>(&waiters_for(workspace)).await? {
        mark_due(db, &waiter.id).await?;
    }
    Ok(())
}
