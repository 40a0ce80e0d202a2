//! Inspects a database without creating or migrating it.

use std::path::Path;

use rusqlite::{Connection, OpenFlags};
use tfleet_ports::{Item, StoreError};

use super::copies::{RecordCopies, creations_in};
use super::schema::{FORMAT, checked_item, format_of, item};
use super::{BUSY_TIMEOUT, failed};

/// How a database was lost, in a home that may still hold states.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DatabaseLoss {
    Missing,
    Empty,
    /// The database was replaced by an older copy.
    Outdated,
}

pub(crate) struct Database {
    connection: Connection,
    pub(crate) format: u32,
}

impl Database {
    /// Returns `None` if the file is missing or empty. Opening such a file would delete its
    /// write-ahead log.
    pub(crate) fn open(path: &Path) -> Result<Option<Self>, StoreError> {
        if !path.metadata().is_ok_and(|file| file.len() > 0) {
            return Ok(None);
        }
        let open = || {
            let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
            connection.busy_timeout(BUSY_TIMEOUT)?;
            Ok(Some(Self { format: format_of(&connection)?, connection }))
        };
        open().map_err(failed)
    }

    pub(crate) fn loss(&self, copies: &RecordCopies) -> Result<Option<DatabaseLoss>, StoreError> {
        if self.format > FORMAT {
            return Ok(None);
        }
        let find = || {
            let has_any = |rows: &str| {
                let sql = format!("SELECT EXISTS (SELECT 1 FROM {rows})");
                self.connection.query_row(&sql, [], |row| row.get::<_, bool>(0))
            };
            if !has_any("sqlite_schema WHERE name = 'items'")? || !has_any("items")? {
                return Ok(Some(DatabaseLoss::Empty));
            }
            // Read the copies' count first, so that a concurrent commit cannot look like a loss.
            let copied = copies.creations().unwrap_or(0);
            let known = if self.format < 2 { 0 } else { creations_in(&self.connection)? };
            Ok((known < copied).then_some(DatabaseLoss::Outdated))
        };
        find().map_err(failed)
    }

    /// Checks the whole database, and returns the items in partitions with one of `prefixes`.
    pub(crate) fn read_checked(&self, prefixes: &[&str]) -> Result<Vec<Item>, StoreError> {
        let verdict = self.connection.query_row("PRAGMA integrity_check(1)", [], |row| row.get(0));
        let (verdict, mut items): (String, _) = (verdict.map_err(failed)?, Vec::new());
        if verdict != "ok" {
            return Err(StoreError::Damaged(verdict.replace('\n', " ")));
        }
        if !(1..=FORMAT).contains(&self.format) {
            return Ok(items);
        }
        let mut all = self.connection.prepare("SELECT * FROM items").map_err(failed)?;
        let mut rows = all.query([]).map_err(failed)?;
        while let Some(row) = rows.next().map_err(failed)? {
            let item = match self.format {
                1 => item(row).map_err(|error| StoreError::Damaged(error.to_string())),
                _ => checked_item(row),
            }?;
            if prefixes.iter().any(|prefix| item.key.partition.starts_with(prefix)) {
                items.push(item);
            }
        }
        Ok(items)
    }

    /// Writes a consistent snapshot of the database to an empty file.
    pub(crate) fn snapshot(&self, to: &Path) -> Result<(), StoreError> {
        self.connection.execute("VACUUM INTO ?", [to.to_string_lossy()]).map(drop).map_err(failed)
    }
}
