//! The conversion of plans and states with Coder's resources.
#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]

mod goldens;
mod rules;
