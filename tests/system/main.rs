//! Whole-system tests: the real binary, real engines and providers, git and SQLite.
//! `make test` installs what they need.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

#[macro_use]
mod support;

mod access;
mod api;
mod backends;
mod bad_day;
mod cache;
mod changed_files;
mod cloud;
mod console;
mod crashes;
mod declarations;
mod drift;
mod encryption;
mod engines;
mod errors;
mod external;
mod guardrails;
mod habits;
mod hooks;
mod isolation;
mod layers;
mod lifecycle;
mod manual;
mod masking;
mod members;
mod migrate;
mod notifications;
mod operations;
mod private_modules;
mod pulls;
mod remote_state;
mod review;
mod secrets;
mod server;
mod sources;
mod speed_ups;
mod state;
mod stopping;
mod storage;
mod stored_data;
mod templates;
mod terragrunt;
mod unsaved_state;
mod variables;
mod workspaces;
