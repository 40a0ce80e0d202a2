//! The control plane over in-memory ports, with the tests playing users and agents.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod access;
mod crowds;
mod fleet;
mod leases;
mod machines;
mod order;
mod review;
mod roles;
mod state;
mod upkeep;
mod world;
