//! In-memory adapters for tests. They pass the same contract suites as the real ones.

mod blobs;
mod compute;
mod roles;
mod store;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
pub use blobs::MemoryBlobs;
pub use compute::MemoryCompute;
use parking_lot::Mutex;
pub use roles::MemoryRoles;
pub use store::MemoryStore;
use tfleet_types::{Digest, Secret, SecretName, Timestamp};

use crate::{
    Clock, Entropy, Function, Queue, SecretError, Secrets, Unavailable, check_secret_size,
};

/// A clock that moves only on `advance` or `sleep`.
pub struct ManualClock(Mutex<Timestamp>);

impl Default for ManualClock {
    fn default() -> Self {
        Self(Mutex::new(Timestamp::from_millis(1_800_000_000_000)))
    }
}

impl ManualClock {
    pub fn advance(&self, duration: Duration) {
        let mut now = self.0.lock();
        *now = *now + duration;
    }
}

#[async_trait]
impl Clock for ManualClock {
    fn now(&self) -> Timestamp {
        *self.0.lock()
    }

    async fn sleep(&self, duration: Duration) {
        self.advance(duration);
    }
}

/// Deterministic randomness: the same seed gives the same values.
#[derive(Default)]
pub struct SeededEntropy {
    seed: u64,
    draws: AtomicU64,
}

impl SeededEntropy {
    pub fn new(seed: u64) -> Self {
        Self { seed, draws: AtomicU64::new(0) }
    }
}

impl Entropy for SeededEntropy {
    fn draw(&self) -> u128 {
        let draw = self.draws.fetch_add(1, Ordering::Relaxed);
        let hash = Digest::of(format!("{}/{draw}", self.seed));
        u128::from_str_radix(&hash.as_str()[..32], 16).unwrap_or_default()
    }
}

#[derive(Default)]
pub struct MemoryQueue(Mutex<BTreeSet<Function>>);

impl MemoryQueue {
    /// The functions woken since the last call.
    pub fn take(&self) -> BTreeSet<Function> {
        std::mem::take(&mut self.0.lock())
    }
}

#[async_trait]
impl Queue for MemoryQueue {
    async fn wake(&self, function: Function) -> Result<(), Unavailable> {
        self.0.lock().insert(function);
        Ok(())
    }
}

#[derive(Default)]
pub struct MemorySecrets(Mutex<BTreeMap<SecretName, Secret>>);

#[async_trait]
impl Secrets for MemorySecrets {
    async fn get(&self, name: &SecretName) -> Result<Option<Secret>, SecretError> {
        Ok(self.0.lock().get(name).cloned())
    }

    async fn get_or_create(&self, name: &SecretName, value: Secret) -> Result<Secret, SecretError> {
        check_secret_size(name, &value)?;
        Ok(self.0.lock().entry(name.clone()).or_insert(value).clone())
    }

    async fn delete(&self, name: &SecretName) -> Result<(), SecretError> {
        self.0.lock().remove(name);
        Ok(())
    }
}
