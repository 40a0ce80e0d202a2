//! Rate limiting of launches.

use std::sync::Arc;
use std::time::Duration;

use tfleet_ports::{Clock, RateLimiter};
use tfleet_types::LaunchError;

/// A launch that would wait longer is left to a later pass, so that the function does not time out.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Spaces launches out, since a burst would use up the whole AWS account's rate limit.
pub struct LaunchRateLimiter {
    limiter: RateLimiter<()>,
    clock: Arc<dyn Clock>,
}

impl LaunchRateLimiter {
    /// Lets `burst` launches go at once, and then one each `interval`.
    pub fn new(interval: Duration, burst: u32, clock: Arc<dyn Clock>) -> Self {
        Self { limiter: RateLimiter::new(interval, burst), clock }
    }

    pub async fn wait(&self) -> Result<(), LaunchError> {
        let wait = self.limiter.acquire((), self.clock.now(), LONGEST_WAIT);
        let busy = |_| LaunchError::Throttled("many runners are being launched".into());
        self.clock.sleep(wait.map_err(busy)?).await;
        Ok(())
    }
}
