//! Typed records and blobs over the storage ports, with integrity checks and repair.

mod backups;
pub(crate) mod blob_keys;
mod bundles;
pub(crate) mod db;
pub(crate) mod idempotency;
pub(crate) mod inventory;
pub(crate) mod long_poll;
pub(crate) mod lost_records;
pub(crate) mod records;
mod stored_files;
mod uploads;
