//! A rate limiter that reads no clock, so that the simulator and tests can drive it.

use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use parking_lot::Mutex;
use tfleet_types::Timestamp;

/// Above this many keys, the limiter forgets keys whose burst has fully refilled.
const REMEMBERED_KEYS: usize = 10_000;

/// For each key, lets `burst` calls through at once, and then one each `interval`.
pub struct RateLimiter<K> {
    interval: Duration,
    burst: u32,
    /// When each key's burst will have fully refilled.
    full_at: Mutex<HashMap<K, Timestamp>>,
}

impl<K: Hash + Eq> RateLimiter<K> {
    pub fn new(interval: Duration, burst: u32) -> Self {
        Self { interval, burst, full_at: Mutex::default() }
    }

    /// Counts a call that can proceed within `patience`, and returns how long it must wait first. A
    /// longer wait is returned as the error, and the call is not counted.
    pub fn acquire(
        &self,
        key: K,
        now: Timestamp,
        patience: Duration,
    ) -> Result<Duration, Duration> {
        let mut keys = self.full_at.lock();
        if keys.len() > REMEMBERED_KEYS {
            keys.retain(|_, full_at| *full_at > now);
        }
        let full_at = keys.entry(key).or_insert(now);
        let wait = self.wait(*full_at, 1, now);
        if wait > patience {
            return Err(wait);
        }
        *full_at = now.max(*full_at) + self.interval;
        Ok(wait)
    }

    /// How long until `calls` calls could proceed at once.
    pub fn time_until(&self, key: &K, calls: u32, now: Timestamp) -> Duration {
        self.full_at
            .lock()
            .get(key)
            .map_or(Duration::ZERO, |&full_at| self.wait(full_at, calls, now))
    }

    fn wait(&self, full_at: Timestamp, calls: u32, now: Timestamp) -> Duration {
        (full_at.since(now) + self.interval * calls).saturating_sub(self.interval * self.burst)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn burst_goes_at_once_the_rest_in_turn_and_a_long_wait_is_refused() {
        let limiter = RateLimiter::new(Duration::from_secs(5), 2);
        let waits = |key, at: u64, count| {
            let acquire = |_| {
                limiter.acquire(key, Timestamp::from_millis(at * 1000), Duration::from_secs(10))
            };
            (0..count).map(acquire).map(|it| Some(it.ok()?.as_secs())).collect::<Vec<_>>()
        };
        assert_eq!(waits("a", 0, 6), [Some(0), Some(0), Some(5), Some(10), None, None]);
        assert_eq!(waits("b", 0, 1), [Some(0)]);
        assert_eq!(waits("a", 60, 3), [Some(0), Some(0), Some(5)]);
    }
}
