//! Long polling: holding a request open until a record changes.

use crate::storage::records::partition;
use std::pin::pin;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::select;
use tfleet_ports::Key;

use crate::{Result, Storage};

/// How often to look, where another process may write without a word.
const POLL: Duration = Duration::from_millis(250);
/// How often to look otherwise, in case an announcement was lost.
const SLOW_POLL: Duration = Duration::from_secs(10);

pub(crate) struct LongPoll<T> {
    pub(crate) seen: T,
    /// Seconds that the caller should wait before it asks again.
    pub(crate) retry_after: f64,
}

impl Storage {
    /// Answers the calls that are held, and holds no more.
    pub fn stop_holding(&self) {
        self.is_closing.store(true, Ordering::Relaxed);
        self.db.changes.announce_all();
    }

    /// Repeats `look` until `is_news` accepts the result, for at most `longest` or the deployment's
    /// limit. If that limit is zero, the caller is told to retry after `interval`.
    pub(crate) async fn hold<T, F>(
        &self,
        key: &Key,
        (interval, longest): (Duration, Duration),
        look: impl Fn() -> F,
        is_news: impl Fn(&T) -> bool,
    ) -> Result<LongPoll<T>>
    where
        F: Future<Output = Result<T>>,
    {
        let hold = self.settings.hold.min(longest);
        let deadline = self.now() + hold;
        let mut changes = self.db.changes.subscribe(key);
        // A one-shot command writes no runner of a server's.
        let is_announced = self.db.changes.is_shared || key.partition == partition::RUNNERS;
        let poll = if is_announced { SLOW_POLL } else { POLL };
        loop {
            let seen = look().await?;
            let left = deadline.since(self.now());
            let is_brief = hold.is_zero() || self.is_closing.load(Ordering::Relaxed);
            if is_news(&seen) || left.is_zero() || is_brief {
                let retry_after = if is_brief { interval.as_secs_f64() } else { 0.0 };
                return Ok(LongPoll { seen, retry_after });
            }
            select(pin!(changes.changed()), self.ports.clock.sleep(left.min(poll))).await;
        }
    }
}
