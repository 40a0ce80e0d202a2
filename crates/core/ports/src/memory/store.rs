//! An in-memory record store.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::{Commit, Item, Key, Query, Store, StoreError, Unavailable, Version};

#[derive(Default)]
pub struct MemoryStore {
    contents: Mutex<Contents>,
    calls: AtomicU64,
}

#[derive(Default)]
struct Contents {
    partitions: BTreeMap<String, BTreeMap<String, Item>>,
    commits: BTreeSet<Version>,
    answers_to_lose: u32,
}

impl Contents {
    fn get(&self, key: &Key) -> Option<&Item> {
        self.partitions.get(&key.partition)?.get(&key.sort)
    }
}

impl MemoryStore {
    /// How many calls the store has received.
    pub fn calls(&self) -> u64 {
        self.calls.load(Ordering::Relaxed)
    }

    pub fn items(&self) -> Vec<Item> {
        self.contents.lock().partitions.values().flat_map(BTreeMap::values).cloned().collect()
    }

    /// Makes the next `count` commits take effect but return an error.
    pub fn lose_answers(&self, count: u32) {
        self.contents.lock().answers_to_lose = count;
    }

    fn call(&self) -> parking_lot::MutexGuard<'_, Contents> {
        self.calls.fetch_add(1, Ordering::Relaxed);
        self.contents.lock()
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn snapshot(&self) -> Result<Vec<Item>, StoreError> {
        Ok(self.items())
    }

    async fn get(&self, key: &Key) -> Result<Option<Item>, StoreError> {
        Ok(self.call().get(key).cloned())
    }

    async fn list(&self, query: &Query) -> Result<Vec<Item>, StoreError> {
        let contents = self.call();
        let wanted = |item: &&Item| query.matches(&item.key);
        let partition = contents.partitions.get(&query.partition);
        let items = partition.into_iter().flat_map(BTreeMap::values).filter(wanted);
        Ok(match query.descending {
            true => items.rev().take(query.limit).cloned().collect(),
            false => items.take(query.limit).cloned().collect(),
        })
    }

    async fn commit(&self, commit: &Commit) -> Result<(), StoreError> {
        commit.validate()?;
        let mut contents = self.call();
        if !contents.commits.contains(&commit.id) {
            let version = |key| contents.get(key).map(|item| item.version);
            if !commit.writes.iter().all(|write| write.expect.holds(version(&write.key))) {
                return Err(StoreError::Conflict);
            }
            for write in &commit.writes {
                let key = write.key.clone();
                let partition = contents.partitions.entry(key.partition.clone()).or_default();
                match write.body.clone() {
                    Some(body) => {
                        partition.insert(key.sort.clone(), Item { key, version: commit.id, body })
                    }
                    None => partition.remove(&key.sort),
                };
            }
            contents.commits.insert(commit.id);
        }
        if contents.answers_to_lose > 0 {
            contents.answers_to_lose -= 1;
            return Err(Unavailable("the answer was lost".into()).into());
        }
        Ok(())
    }
}
