//! Whole-system tests: the real binary, real engines and providers, git and SQLite.
//! `make test` installs what they need.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

#[macro_use]
mod support;

mod access;
mod api;
mod backends;
mod bad_day;
mod crashes;
mod engines;
mod errors;
mod lifecycle;
mod review;
mod secrets;
mod server;
mod sources;
mod state;
mod stopping;
mod stored_data;
