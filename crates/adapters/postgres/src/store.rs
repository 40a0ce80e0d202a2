//! The record store.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tfleet_ports::{
    Changes, Commit, Expect, Item, Key, Query, Queue, REPEAT_WINDOW, Store, StoreError, Version,
};
use tokio_postgres::Row;

use crate::peers::Peers;
use crate::{Database, SharedQueue};

const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(50);
/// One commit in this many also deletes the ids of old commits.
const PRUNE_EVERY: u128 = 1000;

pub struct PostgresStore {
    database: Database,
    peers: Peers,
}

impl PostgresStore {
    /// `own` wakes this server's functions. The returned queue also reaches those of other servers.
    pub fn new(database: Database, own: Arc<dyn Queue>) -> (Self, SharedQueue) {
        let (peers, queue) = Peers::join(database.clone(), own);
        (Self { database, peers }, queue)
    }
}

fn item(row: &Row) -> Result<Item, StoreError> {
    let read = || {
        let text = |column| String::from_utf8(row.try_get(column).ok()?).ok();
        let version =
            Version(u128::from_be_bytes(row.try_get::<_, &[u8]>("version").ok()?.try_into().ok()?));
        Some(Item {
            key: Key::new(text("part")?, text("sort")?),
            version,
            body: row.try_get("body").ok()?,
        })
    };
    read().ok_or_else(|| StoreError::Damaged("a record cannot be read".into()))
}

#[async_trait]
impl Store for PostgresStore {
    async fn get(&self, Key { partition, sort }: &Key) -> Result<Option<Item>, StoreError> {
        let sql = "SELECT * FROM tfleet_items WHERE part = $1 AND sort = $2";
        self.database
            .query(sql, &[&partition.as_bytes(), &sort.as_bytes()])
            .await?
            .first()
            .map(item)
            .transpose()
    }

    async fn list(&self, query: &Query) -> Result<Vec<Item>, StoreError> {
        let ((from, below), direction) =
            (query.bounds(), if query.descending { "DESC" } else { "ASC" });
        let sql = format!(
            "SELECT * FROM tfleet_items WHERE part = $1 AND sort >= $2 AND sort < $3 ORDER BY sort {direction} LIMIT $4"
        );
        let limit = i64::try_from(query.limit).unwrap_or(i64::MAX);
        let rows = self
            .database
            .query(
                &sql,
                &[&query.partition.as_bytes(), &from.as_bytes(), &below.as_bytes(), &limit],
            )
            .await?;
        rows.iter().map(item).collect()
    }

    async fn commit(&self, commit: &Commit) -> Result<(), StoreError> {
        commit.validate()?;
        // Every commit locks its rows in the same order, so none can deadlock.
        let mut writes = Vec::from_iter(&commit.writes);
        writes.sort_by_key(|it| &it.key);
        let expected = Vec::from_iter(writes.iter().map(|it| match it.expect {
            Expect::Absent => None,
            Expect::Any => Some(Vec::new()),
            Expect::Version(version) => Some(version.0.to_be_bytes().to_vec()),
        }));
        let (parts, sorts): (Vec<_>, Vec<_>) =
            writes.iter().map(|it| (it.key.partition.as_bytes(), it.key.sort.as_bytes())).unzip();
        let (id, bodies) =
            (commit.id.0.to_be_bytes(), Vec::from_iter(writes.iter().map(|it| it.body.as_deref())));
        if commit.id.0.is_multiple_of(PRUNE_EVERY) {
            let sql = "DELETE FROM tfleet_commits WHERE id IN \
                (SELECT id FROM tfleet_commits WHERE at < now() - make_interval(secs => $1) FOR UPDATE SKIP LOCKED)";
            self.database.query(sql, &[&REPEAT_WINDOW.as_secs_f64()]).await?;
        }
        let sql = "SELECT WHERE tfleet_commit($1, $2, $3, $4, $5)";
        if self
            .database
            .query(sql, &[&&id[..], &parts, &sorts, &expected, &bodies])
            .await?
            .is_empty()
        {
            return Err(StoreError::Conflict);
        }
        self.peers.tell(writes.iter().map(|it| Changes::channel_of(&it.key)));
        Ok(())
    }

    async fn snapshot(&self) -> Result<Vec<Item>, StoreError> {
        self.database
            .query_within(SNAPSHOT_TIMEOUT, "SELECT * FROM tfleet_items", &[])
            .await?
            .iter()
            .map(item)
            .collect()
    }

    fn changes(&self) -> Arc<Changes> {
        self.peers.changes()
    }
}
