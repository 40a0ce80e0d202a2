//! Keeping under GitHub's limit of 80 writes a minute, past which it may ban an integration.

use std::sync::Arc;
use std::time::Duration;

use tfleet_ports::RateLimiter;

/// A burst of 40, plus 40 refilled per minute, keeps every minute within 80.
const BURST: u32 = 40;
const INTERVAL: Duration = Duration::from_millis(1500);
/// Low-priority writes leave this many unused, for comments and required statuses.
pub(super) const RESERVED_WRITES: u32 = 10;

/// Rate-limits writes per API URL. GitHub's limit is per account, and several repositories may
/// share an account.
#[derive(Clone)]
pub struct WriteRateLimiter(pub(super) Arc<RateLimiter<String>>);

impl Default for WriteRateLimiter {
    fn default() -> Self {
        Self(Arc::new(RateLimiter::new(INTERVAL, BURST)))
    }
}
