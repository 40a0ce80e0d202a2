//! Tells the calls that wait for a record that it was written.

use tokio::sync::watch;

use crate::Key;

/// Keys are hashed onto channels. A collision costs only an extra read, and no key needs bookkeeping.
pub struct Changes {
    channels: [watch::Sender<()>; Self::CHANNELS],
    /// The commits of other processes are announced too.
    pub is_shared: bool,
}

impl Changes {
    pub const CHANNELS: usize = 512;

    pub fn new(is_shared: bool) -> Self {
        Self { channels: std::array::from_fn(|_| watch::Sender::new(())), is_shared }
    }

    /// The same in every version, since servers tell each other channels.
    pub fn channel_of(Key { partition, sort }: &Key) -> usize {
        partition
            .bytes()
            .chain(sort.bytes())
            .fold(0, |hash, byte| (hash * 31 + usize::from(byte)) % Self::CHANNELS)
    }

    pub fn subscribe(&self, key: &Key) -> watch::Receiver<()> {
        self.channels[Self::channel_of(key)].subscribe()
    }

    pub fn announce(&self, channel: usize) {
        self.channels[channel % Self::CHANNELS].send_replace(());
    }

    pub fn announce_all(&self) {
        (0..Self::CHANNELS).for_each(|channel| self.announce(channel));
    }
}
