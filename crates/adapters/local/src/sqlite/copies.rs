//! Copies of the records that link each state to its workspace, stored as files beside the states.
//!
//! They are read only once the database is lost, so they are not flushed, and failing to write one
//! fails no commit.

use std::path::PathBuf;
use std::{fs, io};

use rusqlite::{Connection, TransactionBehavior};
use tfleet_ports::{Expect, Item, Key, Version, Write};
use tfleet_types::Digest;

use super::schema::checked_item;
use crate::durable::{create_private_dir, if_found, names_in, stage};

/// The file that counts how many of the copied records were ever created. The database keeps the
/// same count, so a lower count there means that an older database was put back.
const CREATIONS: &str = "creations";

#[derive(Debug, Clone)]
pub struct RecordCopies {
    pub(crate) dir: PathBuf,
    /// The partition prefixes of the records to copy.
    pub(crate) prefixes: &'static [&'static str],
}

pub(super) fn creations_in(database: &Connection) -> rusqlite::Result<i64> {
    database.query_row("SELECT creations FROM copied", [], |row| row.get(0))
}

impl RecordCopies {
    /// Returns the copies that can be read, sorted by key.
    pub fn read(&self) -> io::Result<Vec<Item>> {
        let read = |name: Digest| {
            let copy = fs::read_to_string(self.dir.join(name.as_str())).ok()?;
            let (partition, sort, body): (String, String, _) = serde_json::from_str(&copy).ok()?;
            Some(Item { key: Key::new(partition, sort), version: Version(0), body })
        };
        let mut items: Vec<_> = names_in(&self.dir, "")?.into_iter().filter_map(read).collect();
        items.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(items)
    }

    pub(super) fn creations(&self) -> Option<i64> {
        fs::read_to_string(self.dir.join(CREATIONS)).ok()?.parse().ok()
    }

    fn covers(&self, key: &Key) -> bool {
        self.prefixes.iter().any(|prefix| key.partition.starts_with(prefix))
    }

    fn save(&self, name: &str, text: &str) -> io::Result<()> {
        stage(&self.dir, text.as_bytes())?.persist(self.dir.join(name))?;
        Ok(())
    }

    fn copy(&self, Key { partition, sort }: &Key, body: Option<&str>) -> io::Result<()> {
        let name = Digest::of(format!("{partition}\0{sort}"));
        match body {
            Some(body) => {
                self.save(name.as_str(), &serde_json::to_string(&(partition, sort, body))?)
            }
            None => if_found(fs::remove_file(self.dir.join(name.as_str()))).map(drop),
        }
    }

    /// Rebuilds all copies, unless they already match this database.
    pub(super) fn renew(
        &self,
        database: &mut Connection,
    ) -> Result<(), Box<dyn std::error::Error>> {
        let copied = self.creations();
        if copied.is_some() && copied <= Some(creations_in(database)?) {
            return Ok(());
        }
        let tx = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if_found(fs::remove_dir_all(&self.dir))?;
        create_private_dir(&self.dir)?;
        let mut all = tx.prepare("SELECT * FROM items")?;
        for item in all.query_map([], |row| Ok(checked_item(row)))? {
            if let Some(item) = item?.ok().filter(|item| self.covers(&item.key)) {
                self.copy(&item.key, Some(&item.body))?;
            }
        }
        Ok(self.save(CREATIONS, &creations_in(&tx)?.to_string())?)
    }

    /// Commits `tx`, which contains `writes`, and updates their copies.
    pub(super) fn commit(
        &self,
        tx: rusqlite::Transaction<'_>,
        writes: &[Write],
    ) -> rusqlite::Result<()> {
        let warn = |error| tracing::warn!(%error, "could not write in {}", self.dir.display());
        let mut creations = None;
        // Under the database's lock, so that the last copy is of the last commit.
        for write in writes.iter().filter(|write| self.covers(&write.key)) {
            self.copy(&write.key, write.body.as_deref()).unwrap_or_else(warn);
            if matches!(write.expect, Expect::Absent) {
                tx.execute("UPDATE copied SET creations = creations + 1", [])?;
                creations = Some(creations_in(&tx)?);
            }
        }
        tx.commit()?;
        // After the commit, so that a crash cannot leave the file's count above the database's.
        if let Some(creations) = creations {
            self.save(CREATIONS, &creations.to_string()).unwrap_or_else(warn);
        }
        Ok(())
    }
}
