//! The port for the record store.

use crate::Changes;
use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::Unavailable;

pub const MAX_WRITES: usize = 25;
pub const MAX_RECORD_BYTES: usize = 64 * 1024;
pub const MAX_KEY_BYTES: usize = 1024;
/// How long a store remembers a commit, to recognise a repeat of it.
pub const REPEAT_WINDOW: Duration = Duration::from_secs(600);

/// Small records, read consistently and changed by conditional commits.
#[async_trait]
pub trait Store: Send + Sync {
    async fn get(&self, key: &Key) -> Result<Option<Item>, StoreError>;

    /// Items of one partition, in byte order of their sort keys. Fewer than the limit means that
    /// there are no more. A commit that is still in progress may show only in part, even after
    /// `get` has returned one of its writes.
    async fn list(&self, query: &Query) -> Result<Vec<Item>, StoreError>;

    /// Makes all of the writes or none. Repeating a commit that was made, within
    /// [`REPEAT_WINDOW`], succeeds and changes nothing.
    async fn commit(&self, commit: &Commit) -> Result<(), StoreError>;

    /// Every item, as of one moment.
    async fn snapshot(&self) -> Result<Vec<Item>, StoreError>;

    /// Where commits are announced. Users of one store may share it.
    fn changes(&self) -> Arc<Changes> {
        Arc::new(Changes::new(false))
    }
}

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum StoreError {
    #[error("another request changed the record first")]
    Conflict,
    #[error("the store refuses {0}")]
    Invalid(String),
    #[error("the database is damaged: {0}")]
    Damaged(String),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub partition: String,
    pub sort: String,
}

impl Key {
    pub fn new(partition: impl Into<String>, sort: impl Into<String>) -> Self {
        Self { partition: partition.into(), sort: sort.into() }
    }
}

/// The id of the commit that last wrote an item. It is random, so an item that is deleted and
/// made again never has a version it had before.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u128);

#[derive(Debug, Clone, PartialEq)]
pub struct Item {
    pub key: Key,
    pub version: Version,
    pub body: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Query {
    pub partition: String,
    pub prefix: String,
    /// Start past this sort key, in the direction of the query.
    pub after: Option<String>,
    pub descending: bool,
    pub limit: usize,
}

impl Query {
    pub fn new(partition: impl Into<String>, limit: usize) -> Self {
        let partition = partition.into();
        Self { partition, prefix: String::new(), after: None, descending: false, limit }
    }

    #[must_use]
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    #[must_use]
    pub fn after(self, after: Option<String>) -> Self {
        Self { after, ..self }
    }

    #[must_use]
    pub fn descending(self) -> Self {
        Self { descending: true, ..self }
    }

    /// The lowest sort key that can match, and the lowest above all that can. So a database can seek.
    pub fn bounds(&self) -> (String, String) {
        let (from, below) = (self.prefix.clone(), format!("{}{}", self.prefix, char::MAX));
        match self.after.clone() {
            Some(after) if self.descending => (from, below.min(after)),
            Some(after) => (from.max(after + "\0"), below),
            None => (from, below),
        }
    }

    pub fn matches(&self, Key { partition, sort }: &Key) -> bool {
        let is_past = |after: &String| if self.descending { sort < after } else { sort > after };
        *partition == self.partition
            && sort.starts_with(&self.prefix)
            && self.after.as_ref().is_none_or(is_past)
    }
}

/// The condition that an item must meet for a write to succeed.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Expect {
    Absent,
    /// No condition. For index entries, which their record's version guards.
    Any,
    Version(Version),
}

impl Expect {
    pub fn holds(self, found: Option<Version>) -> bool {
        match self {
            Self::Absent => found.is_none(),
            Self::Any => true,
            Self::Version(version) => found == Some(version),
        }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Write {
    pub key: Key,
    pub expect: Expect,
    /// None deletes the item.
    pub body: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Commit {
    /// Becomes the version of each item that the commit writes.
    pub id: Version,
    pub writes: Vec<Write>,
}

impl Commit {
    /// The limits that every adapter enforces.
    pub fn validate(&self) -> Result<(), StoreError> {
        let refuse = |what: String| Err(StoreError::Invalid(what));
        if !(1..=MAX_WRITES).contains(&self.writes.len()) {
            return refuse(format!("a commit of {} writes", self.writes.len()));
        }
        let mut seen = BTreeSet::new();
        for Write { key, body, .. } in &self.writes {
            let fits = |part: &str| (1..=MAX_KEY_BYTES).contains(&part.len());
            if !fits(&key.partition) || !fits(&key.sort) {
                return refuse(format!("a key that is empty or over {MAX_KEY_BYTES} bytes"));
            }
            if !seen.insert(key) {
                return refuse(format!("two writes to {key:?} in one commit"));
            }
            if body.as_ref().is_some_and(|body| body.len() > MAX_RECORD_BYTES) {
                return refuse(format!("a record of over {MAX_RECORD_BYTES} bytes at {key:?}"));
            }
        }
        Ok(())
    }
}
