//! The `Forge` port's contract, on a real Gitea and on fakes of GitHub and GitLab.

#![allow(clippy::unwrap_used, reason = "a failure here is a failed test")]

mod access;
mod answers;
mod contract;
mod faults;
mod hasty_merges;
mod payloads;
mod rules;
mod support;
mod webhooks;
