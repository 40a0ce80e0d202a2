//! The modules, the Lambda programs and the agent together on an emulator. `make test-aws` deploys
//! them with `localstack/run.sh`, and runs these tests in its namespace.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod credentials;
mod deployment;
mod ec2;
mod fleet;
mod microvm;
#[allow(dead_code, unused_imports, unused_macros, reason = "the system tests use the rest")]
#[path = "../system/support/mod.rs"]
mod support;
