//! Record storage in SQLite.

mod copies;
mod inspect;
mod schema;

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use tfleet_ports::Changes;

use async_trait::async_trait;
use parking_lot::Mutex;
use rusqlite::{Connection, ErrorCode, OptionalExtension, TransactionBehavior, params};
use tfleet_ports::{Commit, Item, Key, Query, REPEAT_WINDOW, Store, StoreError, Unavailable};

pub use self::copies::RecordCopies;
pub(crate) use self::inspect::Database;
pub use self::inspect::DatabaseLoss;
pub(crate) use self::schema::FORMAT;
use self::schema::{checked_item, checksum, format_of, migrate, version};
use crate::blocking;

const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

/// A [`Store`] that several processes may share. A commit is on disk before it returns.
pub struct SqliteStore {
    writer: Arc<Mutex<Connection>>,
    /// A separate connection, so that reads do not wait for a commit's flush.
    reader: Arc<Mutex<Connection>>,
    copies: Option<RecordCopies>,
    changes: Arc<Changes>,
}

impl SqliteStore {
    pub fn open(path: &Path) -> Result<Self, Unavailable> {
        let open = || -> Result<Self, Box<dyn std::error::Error>> {
            // SQLite does not wait for a busy database while it turns WAL on.
            let turn = File::create(path.with_extension("lock"))?;
            turn.lock()?;
            // Create the file with mode 0600, which its journals inherit. Never open an existing
            // one here: closing the descriptor would drop SQLite's locks on the file.
            if !path.exists() {
                File::options().write(true).create_new(true).mode(0o600).open(path)?;
            }
            let mut writer = connect(path)?;
            let found = format_of(&writer)?;
            if found > FORMAT {
                return Err("a newer tfleet made it; upgrade".into());
            }
            writer.execute_batch(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;",
            )?;
            if found < FORMAT {
                migrate(&mut writer, found)?;
            }
            let reader = connect(path)?;
            Ok(Self {
                writer: Arc::new(writer.into()),
                reader: Arc::new(reader.into()),
                copies: None,
                changes: Changes::new(false).into(),
            })
        };
        open().map_err(|error| Unavailable::because(format!("open {}", path.display()), error))
    }

    /// From now on, each commit keeps `copies` up to date.
    #[must_use]
    pub fn keeping(self, copies: RecordCopies) -> Self {
        if let Err(error) = copies.renew(&mut self.writer.lock()) {
            tracing::warn!(%error, "could not write in {}", copies.dir.display());
        }
        Self { copies: Some(copies), ..self }
    }
}

fn failed(error: rusqlite::Error) -> StoreError {
    match error.sqlite_error_code() {
        Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => {
            StoreError::Damaged(error.to_string())
        }
        _ => Unavailable::because("use the database", error).into(),
    }
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    Ok(connection)
}

async fn using<T: Send + 'static>(
    connection: &Arc<Mutex<Connection>>,
    work: impl FnOnce(&mut Connection) -> rusqlite::Result<T> + Send + 'static,
) -> Result<T, StoreError> {
    let connection = Arc::clone(connection);
    blocking(move || work(&mut connection.lock()).map_err(failed)).await
}

fn list(connection: &Connection, query: Query) -> rusqlite::Result<Result<Vec<Item>, StoreError>> {
    let (from, below) = query.bounds();
    let direction = if query.descending { "DESC" } else { "ASC" };
    let sql = format!(
        "SELECT * FROM items WHERE part = ? AND sort >= ? AND sort < ? ORDER BY sort {direction} LIMIT ?"
    );
    let limit = i64::try_from(query.limit).unwrap_or(i64::MAX);
    let mut statement = connection.prepare_cached(&sql)?;
    let bounds = params![query.partition, from, below, limit];
    statement.query_map(bounds, |row| Ok(checked_item(row)))?.collect()
}

/// Returns false if a write's condition fails.
fn commit(
    connection: &mut Connection,
    commit: &Commit,
    copies: Option<&RecordCopies>,
) -> rusqlite::Result<bool> {
    let id = commit.id.0.to_be_bytes();
    let tx = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let remember = "INSERT OR IGNORE INTO recent_commits VALUES (?, unixepoch())";
    if tx.prepare_cached(remember)?.execute([id])? == 0 {
        return Ok(true);
    }
    for write in &commit.writes {
        let Key { partition, sort } = &write.key;
        let found = tx
            .prepare_cached("SELECT version FROM items WHERE part = ? AND sort = ?")?
            .query_row([partition, sort], version)
            .optional()?;
        if !write.expect.holds(found) {
            return Ok(false);
        }
        match &write.body {
            Some(body) => tx
                .prepare_cached("INSERT OR REPLACE INTO items VALUES (?, ?, ?, ?, ?)")?
                .execute(params![partition, sort, id, body, checksum(&write.key, body)])?,
            None => tx
                .prepare_cached("DELETE FROM items WHERE part = ? AND sort = ?")?
                .execute([partition, sort])?,
        };
    }
    tx.prepare_cached("DELETE FROM recent_commits WHERE at < unixepoch() - ?")?
        .execute([REPEAT_WINDOW.as_secs().cast_signed()])?;
    match copies {
        Some(copies) => copies.commit(tx, &commit.writes)?,
        None => tx.commit()?,
    }
    Ok(true)
}

#[async_trait]
impl Store for SqliteStore {
    async fn snapshot(&self) -> Result<Vec<Item>, StoreError> {
        let all = |connection: &mut Connection| {
            connection
                .prepare("SELECT * FROM items")?
                .query_map([], |row| Ok(checked_item(row)))?
                .collect()
        };
        using(&self.reader, all).await?
    }

    fn changes(&self) -> Arc<Changes> {
        Arc::clone(&self.changes)
    }

    async fn get(&self, key: &Key) -> Result<Option<Item>, StoreError> {
        let Key { partition, sort } = key.clone();
        let found = using(&self.reader, move |connection| {
            let sql = "SELECT * FROM items WHERE part = ? AND sort = ?";
            connection
                .prepare_cached(sql)?
                .query_row([partition, sort], |row| Ok(checked_item(row)))
                .optional()
        });
        found.await?.transpose()
    }

    async fn list(&self, query: &Query) -> Result<Vec<Item>, StoreError> {
        let query = query.clone();
        using(&self.reader, move |connection| list(connection, query)).await?
    }

    async fn commit(&self, writes: &Commit) -> Result<(), StoreError> {
        writes.validate()?;
        let (writes, copies) = (writes.clone(), self.copies.clone());
        let made = move |connection: &mut Connection| commit(connection, &writes, copies.as_ref());
        let made = using(&self.writer, made).await?;
        if made { Ok(()) } else { Err(StoreError::Conflict) }
    }
}
