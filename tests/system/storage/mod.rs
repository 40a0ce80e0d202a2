//! A home whose database, keys or files are lost or damaged, and the disk space that states take.

mod damage;
mod keys;
mod lost_database;
mod size;

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::support::*;

impl Sandbox {
    /// The files below `dir` of the home.
    fn stored(&self, dir: &str) -> Vec<PathBuf> {
        let all = WalkDir::new(self.path(&format!("../home/{dir}"))).sort_by_file_name();
        all.into_iter().flatten().map(|it| it.into_path()).filter(|it| it.is_file()).collect()
    }

    fn stored_states(&self) -> Vec<PathBuf> {
        self.stored("blobs/states")
            .into_iter()
            .filter(|it| !it.ends_with("masked-values"))
            .collect()
    }

    /// Pushes an empty state, which it leaves in `state.json`.
    fn push(&self, workspace: &str, serial: u64) -> Value {
        let state = json!({"version": 4, "lineage": workspace, "serial": serial, "resources": []});
        self.write("state.json", state.to_string());
        self.json(&format!("state push state.json --workspace {workspace}"))
    }

    fn edit_database(&self, sql: &str) {
        let database = rusqlite::Connection::open(self.path("../home/tfleet.db")).unwrap();
        database.execute_batch(sql).unwrap();
    }

    /// Checkpoints the write-ahead log, and returns the path of the database file.
    fn whole_database(&self) -> PathBuf {
        self.edit_database("PRAGMA wal_checkpoint(TRUNCATE)");
        self.path("../home/tfleet.db")
    }

    /// Unpacks a home in storage format 1, without running any command that would migrate it.
    fn unpack_format_1(&self, backup: &[u8]) {
        let mut archive = tar::Archive::new(zstd::Decoder::new(backup).unwrap());
        archive.unpack(self.path("../home")).unwrap();
    }
}

const FORMAT_1: &[u8] = include_bytes!("../../fixtures/format-1.tfleet");

fn flip_a_bit(file: &PathBuf) {
    let mut bytes = fs::read(file).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(file, bytes).unwrap();
}
