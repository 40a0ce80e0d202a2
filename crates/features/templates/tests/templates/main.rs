//! Tests the feature on in-memory ports, with a manual clock and a simulated agent.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod budgets;
mod builds;
mod prebuilds;
mod schedules;
mod versions;
mod world;
