//! Holding a call open until its record changes.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::pin::pin;
use std::time::Duration;

use futures_util::future::select;
use tfleet_ports::Key;
use tokio::sync::watch;

use crate::{Result, Storage};

/// Keys share this many channels, which costs a rare needless read and no bookkeeping.
const CHANNELS: usize = 512;
/// Another process on the same store announces nothing to us.
const POLL: Duration = Duration::from_millis(250);

/// Tells waiters in this process that a record was written.
pub(crate) struct Changes([watch::Sender<()>; CHANNELS]);

impl Default for Changes {
    fn default() -> Self {
        Self(std::array::from_fn(|_| watch::Sender::new(())))
    }
}

impl Changes {
    fn channel(&self, key: &Key) -> &watch::Sender<()> {
        let mut hasher = DefaultHasher::new();
        (&key.partition, &key.sort).hash(&mut hasher);
        &self.0[hasher.finish() as usize % CHANNELS]
    }

    pub(crate) fn announce(&self, key: &Key) {
        self.channel(key).send_replace(());
    }
}

pub(crate) struct LongPoll<T> {
    pub(crate) seen: T,
    /// Seconds that the caller should wait before it asks again.
    pub(crate) retry_after: f64,
}

impl Storage {
    /// Looks until there is news, or for as long as this deployment holds a call. A caller should
    /// ask about once an `interval`, and be held for at most `longest`.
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
        let mut changes = self.db.changes.channel(key).subscribe();
        loop {
            let seen = look().await?;
            let left = deadline.since(self.now());
            if is_news(&seen) || left.is_zero() {
                let retry_after = if hold.is_zero() { interval.as_secs_f64() } else { 0.0 };
                return Ok(LongPoll { seen, retry_after });
            }
            select(pin!(changes.changed()), self.ports.clock.sleep(left.min(POLL))).await;
        }
    }
}
