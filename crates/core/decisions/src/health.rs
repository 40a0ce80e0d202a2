//! Backoff for a pool whose launches keep failing.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tfleet_config::Pool;
use tfleet_types::{PoolName, Problem, Runner, Timestamp, format_duration};

use crate::{Slot, backoff};

/// Fewer consecutive failures than this are normal bad luck.
const FAILURES_TO_BACK_OFF: u32 = 3;

/// A pool's consecutive launch failures. A successful launch clears the record.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LaunchFailures {
    pub pool: PoolName,
    pub since: Timestamp,
    pub latest: Timestamp,
    pub failures: u32,
    pub cause: String,
    /// Machines launch but their agents never register, so a successful launch call proves nothing.
    pub at_boot: bool,
}

impl LaunchFailures {
    /// `before` with one more failure.
    pub fn after_failure(
        before: Option<&Self>,
        pool: &Pool,
        cause: &str,
        at_boot: bool,
        now: Timestamp,
    ) -> Self {
        let before = before.filter(|before| before.is_current(pool, now));
        Self {
            pool: pool.name.clone(),
            since: before.map_or(now, |before| before.since),
            latest: now,
            failures: before.map_or(0, |before| before.failures).saturating_add(1),
            cause: cause.to_owned(),
            at_boot,
        }
    }

    /// Failures are forgotten when the pool has had none for a long time.
    fn is_current(&self, pool: &Pool, now: Timestamp) -> bool {
        now.since(self.latest) <= pool.boot_timeout.saturating_mul(2).max(Duration::from_secs(600))
    }

    pub fn is_serious(&self, pool: &Pool, now: Timestamp) -> bool {
        self.failures >= FAILURES_TO_BACK_OFF && self.is_current(pool, now)
    }

    /// Limits `slots` to the idle runners, plus one new runner at a time once the backoff has
    /// passed.
    pub fn narrow(&self, slots: &mut Vec<Slot>, runners: &[Runner], now: Timestamp) {
        let is_trial = |runner: &Runner| runner.registration.is_none() && !runner.is_ending();
        let mut may_try =
            !runners.iter().any(is_trial) && now >= self.latest + backoff(self.failures);
        slots.retain(|opening| matches!(opening, Slot::Idle(_)) || std::mem::take(&mut may_try));
    }

    /// The error for a job accepted at `accepted`, once launches have failed for `failure_timeout`
    /// while it waited. A pool with a working runner counts as full, not as failing.
    pub fn verdict(&self, pool: &Pool, runners: &[Runner], accepted: Timestamp) -> Option<Problem> {
        let works =
            runners.iter().any(|runner| runner.registration.is_some() && !runner.is_ending());
        (!works && self.latest.since(self.since.max(accepted)) >= pool.failure_timeout).then(|| {
            let (name, waited) = (&pool.name, format_duration(pool.failure_timeout));
            Problem::failed(format!(
                "pool `{name}` could not start a runner for {waited}: {}",
                self.cause
            ))
        })
    }
}
