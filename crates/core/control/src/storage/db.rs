//! Typed records over the [`Store`] port, with their indexes kept in step.

use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tfleet_ports::{
    Commit, Expect, Function, Item, Key, MAX_WRITES, Ports, Query, StoreError, Version, Write,
};
use tfleet_types::{Job, JobRef, Workspace, WorkspaceKey};

use crate::storage::records::is_due;
use crate::{Error, Result};
use tfleet_ports::Changes;

/// The version of the record format. A record in a newer format is refused and left unchanged.
pub(crate) const FORMAT: u32 = 2;
/// The most attempts after conflicts. Each conflict means that another writer made progress, so
/// only extreme contention reaches this limit.
const MAX_CONFLICT_ATTEMPTS: u32 = 100;
const MAX_COMMIT_RETRIES: u32 = 3;
pub(crate) const PARALLEL_READS: usize = 16;

/// Marks the records that the control plane owns: jobs, workspaces, runners and tokens.
pub enum Core {}

/// Marks the records that features own. Each feature's record types are private to it.
pub enum Features {}

pub trait Record: Serialize + DeserializeOwned + Clone + PartialEq + Send + Sync {
    /// [`Core`] or [`Features`]. A [`Db`] or a [`Tx`] takes only one owner's records.
    type Owner;
    type Id: Serialize + DeserializeOwned + Send + Sync;

    fn id(&self) -> Self::Id;

    fn key(id: &Self::Id) -> Key;

    /// The index keys that should point to this record, given its current contents.
    fn indexes(&self) -> Vec<Key> {
        Vec::new()
    }

    /// The background functions to wake when the record changes from `before` to `after`.
    fn wakes(_before: Option<&Self>, _after: Option<&Self>) -> Vec<Function> {
        Vec::new()
    }
}

/// A record with the version at which it was read.
#[derive(Debug, Clone)]
pub struct Stored<R> {
    pub record: R,
    pub version: Version,
}

impl<R> Deref for Stored<R> {
    type Target = R;

    fn deref(&self) -> &R {
        &self.record
    }
}

/// An index entry: its sort key, and the id of the record it stands for.
pub struct Entry<R: Record> {
    pub sort: String,
    pub id: R::Id,
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format: u32,
    value: T,
}

fn encode(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(&Envelope { format: FORMAT, value })?)
}

fn decode<T: DeserializeOwned>(item: &Item) -> Result<T> {
    let Envelope::<&RawValue> { format, value } = serde_json::from_str(&item.body)?;
    if format > FORMAT {
        let key = &item.key.partition;
        return Err(Error::Internal(format!("`{key}` was stored by a newer tfleet; upgrade")));
    }
    Ok(serde_json::from_str(value.get())?)
}

/// Decodes the `items` whose partition starts with `prefix`, skipping any that cannot be read.
pub(crate) fn records_in<R: Record>(items: &[Item], prefix: &str) -> impl Iterator<Item = R> {
    let wanted = items.iter().filter(move |item| item.key.partition.starts_with(prefix));
    wanted.filter_map(|item| decode(item).ok())
}

/// A transaction: writes that are committed together or not at all.
pub struct Tx<Owner = Core> {
    writes: Vec<Write>,
    wakes: BTreeSet<Function>,
    owner: PhantomData<Owner>,
}

impl<Owner> Default for Tx<Owner> {
    fn default() -> Self {
        Self { writes: Vec::new(), wakes: BTreeSet::new(), owner: PhantomData }
    }
}

impl<Owner> Tx<Owner> {
    /// Merges another owner's writes, so that a feature and the core can share one commit.
    pub(crate) fn append<Other>(&mut self, other: Tx<Other>) {
        self.writes.extend(other.writes);
        self.wakes.extend(other.wakes);
    }

    /// A record costs one write, plus one for each index entry that is added or removed.
    pub fn has_room_for(&self, writes: usize) -> bool {
        self.writes.len() + writes <= MAX_WRITES
    }

    pub fn create<R: Record<Owner = Owner>>(&mut self, record: &R) -> Result<()> {
        self.change(None, Some(record))
    }

    /// Makes the commit conditional on `record` being unchanged since it was read.
    pub fn require<R: Record<Owner = Owner>>(&mut self, record: &Stored<R>) -> Result<()> {
        let (key, body) = (R::key(&record.id()), Some(encode(&record.record)?));
        self.writes.push(Write { key, expect: Expect::Version(record.version), body });
        Ok(())
    }

    /// Makes the commit conditional on no record having this id.
    pub fn require_absent<R: Record<Owner = Owner>>(&mut self, id: &R::Id) {
        self.writes.push(Write { key: R::key(id), expect: Expect::Absent, body: None });
    }

    /// Replaces `before` with `after`, where `None` means no record. Writes nothing if they are
    /// equal.
    pub fn change<R: Record<Owner = Owner>>(
        &mut self,
        before: Option<&Stored<R>>,
        after: Option<&R>,
    ) -> Result<()> {
        let old = before.map(|stored| &stored.record);
        let Some(id) = old.or(after).filter(|_| old != after).map(R::id) else { return Ok(()) };
        let expect = before.map_or(Expect::Absent, |stored| Expect::Version(stored.version));
        let body = after.map(encode).transpose()?;
        self.writes.push(Write { key: R::key(&id), expect, body });

        let indexes = |record: Option<&R>| record.into_iter().flat_map(R::indexes).collect();
        let (had, has): (BTreeSet<_>, BTreeSet<_>) = (indexes(old), indexes(after));
        // A record that is older than an index has no entry in it.
        for key in had.difference(&has).cloned() {
            self.writes.push(Write { key, expect: Expect::Any, body: None });
        }
        for key in has.difference(&had).cloned() {
            self.writes.push(Write { key, expect: Expect::Absent, body: Some(encode(&id)?) });
        }
        self.wakes.extend(R::wakes(old, after));
        Ok(())
    }
}

pub struct Db<Owner = Core> {
    ports: Ports,
    pub(crate) changes: Arc<Changes>,
    owner: PhantomData<Owner>,
}

impl Db<Features> {
    pub fn new(ports: &Ports) -> Self {
        Self { ports: ports.clone(), changes: ports.store.changes(), owner: PhantomData }
    }

    pub(crate) fn core(&self) -> Db {
        Db { ports: self.ports.clone(), changes: Arc::clone(&self.changes), owner: PhantomData }
    }

    /// A feature may read a job, and changes it only through [`Control`](crate::Control).
    pub async fn job(&self, job: &JobRef) -> Result<Option<Job>> {
        Ok(self.read::<Job>(job).await?.map(|it| it.record))
    }

    pub async fn workspace(&self, workspace: &WorkspaceKey) -> Result<Option<Workspace>> {
        Ok(self.read::<Workspace>(workspace).await?.map(|it| it.record))
    }
}

impl<Owner: Send + Sync> Db<Owner> {
    async fn read<R: Record>(&self, id: &R::Id) -> Result<Option<Stored<R>>> {
        self.ports.store.get(&R::key(id)).await?.as_ref().map(stored).transpose()
    }

    pub async fn get<R: Record<Owner = Owner>>(&self, id: &R::Id) -> Result<Option<Stored<R>>> {
        self.read(id).await
    }

    /// Lists a partition of records. For a partition of index entries, use [`Self::entries`].
    pub async fn list<R: Record<Owner = Owner>>(&self, query: &Query) -> Result<Vec<Stored<R>>> {
        self.ports.store.list(query).await?.iter().map(stored).collect()
    }

    pub async fn entries<R: Record<Owner = Owner>>(&self, query: &Query) -> Result<Vec<Entry<R>>> {
        let items = self.ports.store.list(query).await?;
        items
            .into_iter()
            .map(|item| Ok(Entry { id: decode(&item)?, sort: item.key.sort }))
            .collect()
    }

    /// Reads the records that `entries` point to, skipping any deleted since.
    pub async fn follow<R: Record<Owner = Owner>>(
        &self,
        entries: Vec<Entry<R>>,
    ) -> Result<Vec<Stored<R>>> {
        let reads = stream::iter(entries).map(|entry| async move { self.get(&entry.id).await });
        let found: Vec<_> = reads.buffered(PARALLEL_READS).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    /// Visits the due entries of an index of [`timed`](crate::timed) keys. If one visit fails, the
    /// rest still run.
    pub async fn visit_due<R: Record<Owner = Owner>, F: Future<Output = Result<()>>>(
        &self,
        partition: &str,
        visit: impl Fn(R::Id) -> F,
    ) -> Result<()> {
        const PAGE: usize = 50;
        const SIDE_BY_SIDE: usize = 4;
        let (mut query, now, mut outcome) =
            (Query::new(partition, PAGE), self.ports.clock.now(), Ok(()));
        loop {
            let mut due = self.entries::<R>(&query).await?;
            due.retain(|entry| is_due(&entry.sort, now));
            query.after = due.get(PAGE - 1).map(|last| last.sort.clone());
            let visits: Vec<_> = due.into_iter().map(|entry| visit(entry.id)).collect();
            let outcomes: Vec<_> =
                stream::iter(visits).buffer_unordered(SIDE_BY_SIDE).collect().await;
            outcome = outcome.and(outcomes.into_iter().collect());
            if query.after.is_none() {
                return outcome;
            }
        }
    }

    /// Commits, then wakes the background functions that the changes give work to.
    pub async fn commit(&self, tx: Tx<Owner>) -> Result<()> {
        if tx.writes.is_empty() {
            return Ok(());
        }
        let commit = Commit { id: Version(self.ports.entropy.draw()), writes: tx.writes };
        let mut result = self.ports.store.commit(&commit).await;
        for attempt in 1..=MAX_COMMIT_RETRIES {
            if !matches!(result, Err(StoreError::Unavailable(_))) {
                break;
            }
            self.ports.clock.sleep(Duration::from_millis(20) * attempt).await;
            result = self.ports.store.commit(&commit).await;
        }
        result?;

        for write in &commit.writes {
            self.changes.announce(Changes::channel_of(&write.key));
        }
        for function in tx.wakes {
            if let Err(error) = self.ports.queue.wake(function).await {
                tracing::warn!(function = function.as_str(), %error, "left to its timer");
            }
        }
        Ok(())
    }

    /// Commits one change.
    pub async fn change<R: Record<Owner = Owner>>(
        &self,
        before: Option<&Stored<R>>,
        after: Option<&R>,
    ) -> Result<()> {
        let mut tx = Tx::default();
        tx.change(before, after)?;
        self.commit(tx).await
    }

    /// Runs `attempt`, which reads, decides and commits, until it does not lose a race.
    pub async fn retrying<T, F>(&self, attempt: impl Fn() -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        for race in 0..MAX_CONFLICT_ATTEMPTS {
            // Boxed, or the callers' nested futures would overflow a thread's stack.
            match Box::pin(attempt()).await {
                Err(Error::Raced) if race == 0 => {}
                Err(Error::Raced) => {
                    let pause = self.ports.entropy.draw() as u64 % (2 << race.min(6));
                    self.ports.clock.sleep(Duration::from_millis(pause)).await;
                }
                result => return result,
            }
        }
        Err(Error::Raced)
    }

    /// Lets `edit` create, change or remove one record, and retries on conflict.
    pub async fn edit<R: Record<Owner = Owner>, T>(
        &self,
        id: &R::Id,
        edit: impl Fn(&mut Option<R>) -> Result<T> + Sync,
    ) -> Result<T> {
        self.retrying(|| async {
            let before = self.get::<R>(id).await?;
            let mut after = before.as_ref().map(|stored| stored.record.clone());
            let answer = edit(&mut after)?;
            self.change(before.as_ref(), after.as_ref()).await?;
            Ok(answer)
        })
        .await
    }
}

fn stored<R: Record>(item: &Item) -> Result<Stored<R>> {
    Ok(Stored { record: decode(item)?, version: item.version })
}

/// Maps a lost race to `Ok(false)`. In a background pass, losing a race means that the work is
/// already done or no longer needed.
pub(crate) fn committed_unless_raced(result: Result<()>) -> Result<bool> {
    match result {
        Err(Error::Raced) => Ok(false),
        other => other.map(|()| true),
    }
}
