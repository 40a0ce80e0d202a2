//! Who is calling: teams, members, tokens, sessions and runner keys.

mod engine_login;
mod groups;
mod members;
pub(crate) mod runner_keys;
pub(crate) mod sessions;
mod sign_on;
mod teams;
pub(crate) mod tokens;
