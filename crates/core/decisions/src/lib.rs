//! Decisions: pure functions from a snapshot to what should change.

mod admission;
mod approval;
mod authority;
mod binding;
mod client_lock;
mod cloud_block;
mod external;
mod fleet;
mod guardrails;
mod health;
mod lifecycle;
mod loss;
mod ownership;
mod push;
mod summaries;

pub use admission::{AdmissionRequest, admit};
pub use authority::Authority;
pub use binding::is_misplaced;
pub use client_lock::{release_lock, save_client_state, take_lock};
pub use cloud_block::check_may_claim;
pub use external::enrolled_runner;
pub use fleet::{
    LAUNCH_WINDOW, LIST_LAG, RunnerExt, Slot, UNKNOWN_MACHINE_GRACE, backoff, new_runner,
    runners_to_end, slots, strays, unknown_machines, warm_places,
};
pub use guardrails::{Bypass, Guardrails, PolicyVersion, recorded_review};
pub use health::LaunchFailures;
pub use lifecycle::{JobSnapshot, ParsedState, renew_lease, stop_request};
pub use loss::{MAX_ATTEMPTS, Salvage};
pub use push::import_state;
pub use push::{push_state, roll_back};
