//! Keeping under GitHub's limit of 80 writes a minute, past which it may ban an integration.

use std::sync::Arc;
use std::time::Duration;

use tfleet_ports::RateLimiter;

/// With 40 more in the next minute, no minute has over 80.
const BURST: u32 = 40;
const INTERVAL: Duration = Duration::from_millis(1500);
/// Writes that can wait leave this many, so that comments and required statuses have room.
pub(super) const RESERVED_WRITES: u32 = 10;

/// Writes by API address. The limit is on an account, which several repositories may share.
#[derive(Clone)]
pub struct WritePace(pub(super) Arc<RateLimiter<String>>);

impl Default for WritePace {
    fn default() -> Self {
        Self(Arc::new(RateLimiter::new(INTERVAL, BURST)))
    }
}
