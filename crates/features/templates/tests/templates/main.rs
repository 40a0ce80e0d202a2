//! The feature on the ports in memory, with a clock that the tests move and an agent that they play.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod budgets;
mod builds;
mod prebuilds;
mod schedules;
mod versions;
mod world;
