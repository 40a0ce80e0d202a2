//! The database's tables, and their migrations.

use rusqlite::{Connection, Row, params};
use sha2::{Digest, Sha256};
use tfleet_ports::{Item, Key, StoreError, Version};

/// The storage format of the whole home. Format 2 compresses blobs, which a program that knows only
/// format 1 would misread.
pub(crate) const FORMAT: u32 = 2;

const TO_FORMAT_1: &str = "
    CREATE TABLE items (
        part TEXT NOT NULL, sort TEXT NOT NULL, version BLOB NOT NULL, body TEXT NOT NULL,
        PRIMARY KEY (part, sort)
    ) WITHOUT ROWID;
    CREATE TABLE recent_commits (id BLOB PRIMARY KEY, at INTEGER NOT NULL) WITHOUT ROWID;
    CREATE INDEX recent_commits_by_age ON recent_commits (at);";
const TO_FORMAT_2: &str = "
    ALTER TABLE items ADD COLUMN checksum INTEGER;
    CREATE TABLE copied (creations INTEGER NOT NULL);
    INSERT INTO copied VALUES (0);";

pub(super) fn format_of(connection: &Connection) -> rusqlite::Result<u32> {
    connection.query_row("PRAGMA user_version", [], |row| row.get(0))
}

/// Migrates a database from format `from` to the current format, in one transaction.
pub(super) fn migrate(connection: &mut Connection, from: u32) -> rusqlite::Result<()> {
    let tx = connection.transaction()?;
    if from < 1 {
        tx.execute_batch(TO_FORMAT_1)?;
    }
    if from < 2 {
        tx.execute_batch(TO_FORMAT_2)?;
        let sum = |row: &Row<'_>| item(row).map(|item| (checksum(&item.key, &item.body), item.key));
        let sums: rusqlite::Result<Vec<_>> =
            tx.prepare("SELECT * FROM items")?.query_map([], sum)?.collect();
        for (checksum, Key { partition, sort }) in sums? {
            tx.prepare_cached("UPDATE items SET checksum = ? WHERE part = ? AND sort = ?")?
                .execute(params![checksum, partition, sort])?;
        }
    }
    tx.pragma_update(None, "user_version", FORMAT)?;
    tx.commit()
}

/// SQLite notices damage to its own structures, but not to the text in them.
pub(super) fn checksum(Key { partition, sort }: &Key, body: &str) -> i64 {
    let hash = Sha256::digest([partition, sort, body].join("\0"));
    i64::from_le_bytes(std::array::from_fn(|index| hash[index]))
}

pub(super) fn version(row: &Row<'_>) -> rusqlite::Result<Version> {
    Ok(Version(u128::from_be_bytes(row.get("version")?)))
}

pub(super) fn item(row: &Row<'_>) -> rusqlite::Result<Item> {
    let key = Key { partition: row.get("part")?, sort: row.get("sort")? };
    Ok(Item { key, version: version(row)?, body: row.get("body")? })
}

/// The row's item, or what is wrong with it.
pub(super) fn checked_item(row: &Row<'_>) -> Result<Item, StoreError> {
    let item = item(row).map_err(|_| StoreError::Damaged("a record cannot be read".into()))?;
    if row.get::<_, i64>("checksum").ok() != Some(checksum(&item.key, &item.body)) {
        let Key { partition, sort } = item.key;
        return Err(StoreError::Damaged(format!(
            "record {sort:?} of {partition:?} fails its checksum"
        )));
    }
    Ok(item)
}
