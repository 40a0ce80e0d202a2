//! The modules, the Lambda programs and the agent together on an emulator. `make test-aws` deploys
//! them with `localstack/run.sh`, and runs these tests in its namespace.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

#[allow(dead_code, reason = "the system tests use the rest")]
#[path = "../system/console/browser.rs"]
mod browser;
mod cloud;
mod console;
mod credentials;
mod deployment;
mod drift;
mod ec2;
mod external;
mod fleet;
mod layers;
#[path = "../system/console/main_path.rs"]
mod main_path;
mod microvm;
#[allow(dead_code, reason = "the system tests use the rest")]
#[path = "../system/console/plain.rs"]
mod plain;
#[allow(dead_code, reason = "the system tests use the rest")]
#[path = "../system/pulls/project.rs"]
mod project;
mod pulls;
#[path = "../system/pulls/scenario.rs"]
mod scenario;
#[allow(dead_code, unused_imports, unused_macros, reason = "the system tests use the rest")]
#[path = "../system/support/mod.rs"]
mod support;
mod templates;
