//! Long polling: holding a request open until a record changes.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::pin::pin;
use std::time::Duration;

use futures_util::future::select;
use tfleet_ports::Key;
use tokio::sync::watch;

use crate::{Result, Storage};

/// Keys are hashed onto this many channels. A collision costs only an extra read, and no per-key
/// bookkeeping is needed.
const CHANNELS: usize = 512;
/// Waiters also poll this often, since writes by other processes are not announced.
const POLL: Duration = Duration::from_millis(250);

/// Notifies waiters in this process that a record was written.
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
