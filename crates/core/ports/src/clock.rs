//! The ports for time and randomness.

use std::time::Duration;

use async_trait::async_trait;
use tfleet_types::Timestamp;

#[async_trait]
pub trait Clock: Send + Sync {
    fn now(&self) -> Timestamp;

    async fn sleep(&self, duration: Duration);
}

/// Randomness that is good enough for keys and tokens.
pub trait Entropy: Send + Sync {
    fn draw(&self) -> u128;
}
