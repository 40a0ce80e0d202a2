//! The control plane over in-memory ports, with the tests playing users and agents.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod access;
mod cache;
mod crowds;
mod external;
mod fleet;
mod leases;
mod machines;
mod order;
mod pools;
mod review;
mod roles;
mod shapes;
mod state;
mod upkeep;
mod variables;
mod workspaces;
mod world;
