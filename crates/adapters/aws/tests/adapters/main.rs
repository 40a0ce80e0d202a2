//! The AWS adapters: the contract suites on MiniStack, and scripted answers for what no emulator
//! does. `make test-aws` installs what they need.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod emulated;
mod identity;
mod microvm;
mod scripted;
#[path = "../services/mod.rs"]
mod services;
