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

use crate::storage::long_poll::Changes;
use crate::storage::records::is_due;
use crate::{Error, Result};

/// The format of stored records. A record from a later one is refused and left as it is.
pub(crate) const FORMAT: u32 = 2;
/// Each lost race means that someone else made progress, so only a stampede runs out of these.
const RACES: u32 = 100;
const LOST_ANSWERS: u32 = 3;
pub(crate) const PARALLEL_READS: usize = 16;

/// Owns the records of jobs, workspaces, runners and tokens.
pub enum Core {}

/// Owns the records that a feature keeps. Each feature's record types are private to it.
pub enum Features {}

pub trait Record: Serialize + DeserializeOwned + Clone + PartialEq + Send + Sync {
    /// [`Core`] or [`Features`]. A [`Db`] or a [`Tx`] takes only one owner's records.
    type Owner;
    type Id: Serialize + DeserializeOwned + Send + Sync;

    fn id(&self) -> Self::Id;

    fn key(id: &Self::Id) -> Key;

    /// Where an entry that holds the record's id should be, given what the record says now.
    fn indexes(&self) -> Vec<Key> {
        Vec::new()
    }

    /// The functions that have work once the record has changed so.
    fn wakes(_before: Option<&Self>, _after: Option<&Self>) -> Vec<Function> {
        Vec::new()
    }
}

/// A record as it was read.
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

/// The records among `items` whose partitions start with `prefix`, less any that cannot be read.
pub(crate) fn records_in<R: Record>(items: &[Item], prefix: &str) -> impl Iterator<Item = R> {
    let wanted = items.iter().filter(move |item| item.key.partition.starts_with(prefix));
    wanted.filter_map(|item| decode(item).ok())
}

/// Writes that are made together or not at all.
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
    /// Joins a feature's writes and the core's in one commit.
    pub(crate) fn append<Other>(&mut self, other: Tx<Other>) {
        self.writes.extend(other.writes);
        self.wakes.extend(other.wakes);
    }

    /// A record takes one write, and one more for each index entry that comes or goes.
    pub fn has_room_for(&self, writes: usize) -> bool {
        self.writes.len() + writes <= MAX_WRITES
    }

    pub fn create<R: Record<Owner = Owner>>(&mut self, record: &R) -> Result<()> {
        self.change(None, Some(record))
    }

    /// Commits only if `record` is still as it was read, and leaves it so.
    pub fn require<R: Record<Owner = Owner>>(&mut self, record: &Stored<R>) -> Result<()> {
        let (key, body) = (R::key(&record.id()), Some(encode(&record.record)?));
        self.writes.push(Write { key, expect: Expect::Version(record.version), body });
        Ok(())
    }

    /// Commits only if there is still no such record.
    pub fn require_absent<R: Record<Owner = Owner>>(&mut self, id: &R::Id) {
        self.writes.push(Write { key: R::key(id), expect: Expect::Absent, body: None });
    }

    /// Turns `before` into `after`, where none means no record. Equal ones write nothing.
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
        for key in had.difference(&has).cloned() {
            self.writes.push(Write { key, expect: Expect::Present, body: None });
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
        Self { ports: ports.clone(), changes: Arc::default(), owner: PhantomData }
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

    /// The records of a partition that holds them directly.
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

    /// The records that `entries` stand for, less any deleted since.
    pub async fn follow<R: Record<Owner = Owner>>(
        &self,
        entries: Vec<Entry<R>>,
    ) -> Result<Vec<Stored<R>>> {
        let reads = stream::iter(entries).map(|entry| async move { self.get(&entry.id).await });
        let found: Vec<_> = reads.buffered(PARALLEL_READS).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    /// Visits what is due in an index of [`timed`](crate::timed) entries. One that fails keeps no
    /// other waiting.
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

    /// Commits, then wakes whoever has work because of it.
    pub async fn commit(&self, tx: Tx<Owner>) -> Result<()> {
        if tx.writes.is_empty() {
            return Ok(());
        }
        let commit = Commit { id: Version(self.ports.entropy.draw()), writes: tx.writes };
        let mut result = self.ports.store.commit(&commit).await;
        for attempt in 1..=LOST_ANSWERS {
            if !matches!(result, Err(StoreError::Unavailable(_))) {
                break;
            }
            self.ports.clock.sleep(Duration::from_millis(20) * attempt).await;
            result = self.ports.store.commit(&commit).await;
        }
        result?;

        for write in &commit.writes {
            self.changes.announce(&write.key);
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
        for race in 0..RACES {
            // On the heap, or the callers' futures would together outgrow a thread's stack.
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

    /// Lets `edit` make, change or remove one record.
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

/// Whether a commit was made. For passes, where losing a race means that the work is done or moot.
pub(crate) fn won(result: Result<()>) -> Result<bool> {
    match result {
        Err(Error::Raced) => Ok(false),
        other => other.map(|()| true),
    }
}
