//! Several servers on PostgreSQL and S3, with pods as runners. `make test-cluster` runs these.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod adapters;
mod backups;
mod faults;
mod kubelet;
mod pods;
mod relay;
mod servers;
mod site;
#[allow(dead_code, unused_imports, unused_macros, reason = "the system tests use the rest")]
#[path = "../system/support/mod.rs"]
mod support;
