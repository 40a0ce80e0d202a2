//! Keeping under GitHub's secondary rate limit, past which it may ban an integration.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tfleet_model::Timestamp;

const WINDOW: Duration = Duration::from_secs(60);
pub(super) const MOST_WRITES: usize = 80;
/// Writes that can wait stop here, so that comments and required statuses still have room.
pub(super) const MOST_SPARE_WRITES: usize = 60;

/// When each of the last minute's writes was made, by API. The limit is on an account, which
/// several repositories may share.
#[derive(Clone, Default)]
pub struct WritePace(Arc<Mutex<HashMap<String, VecDeque<Timestamp>>>>);

impl WritePace {
    /// How long until the last minute holds fewer than `most` writes.
    pub(super) fn delay(&self, api: &str, most: usize, now: Timestamp) -> Option<Duration> {
        delay(self.0.lock().get(api)?, most, now)
    }

    /// Counts a write, or says how long it must wait.
    pub(super) fn admit(&self, api: &str, now: Timestamp) -> Result<(), Duration> {
        let mut all = self.0.lock();
        let writes = all.entry(api.into()).or_default();
        delay(writes, MOST_WRITES, now).map_or(Ok(()), Err)?;
        writes.push_front(now);
        writes.truncate(MOST_WRITES);
        Ok(())
    }
}

fn delay(newest_first: &VecDeque<Timestamp>, most: usize, now: Timestamp) -> Option<Duration> {
    let free_at = *newest_first.get(most - 1)? + WINDOW;
    (free_at > now).then(|| free_at.since(now))
}
