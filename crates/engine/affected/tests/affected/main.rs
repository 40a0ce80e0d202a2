//! The roots that a change affects, in real git repositories.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod atlantis;
mod config;
mod config_faults;
mod history;
mod reach;
mod support;
mod unusual;
