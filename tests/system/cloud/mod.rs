//! The `cloud` protocol, with unmodified engines.

mod bad_input;
mod go_client;
mod outputs;
mod registry;
mod roots;
mod rules;
mod runs;
mod state;
mod team;
mod tls;
mod workspaces;
